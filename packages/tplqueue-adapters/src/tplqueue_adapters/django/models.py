"""The outbox's table."""

from datetime import datetime

from django.db import models


class OutboxRun(models.Model):
    """A run that was enqueued in a transaction, and has not yet been forwarded to its store. Ids give the order."""

    id: "models.BigAutoField[int, int]" = models.BigAutoField(primary_key=True)
    backend: "models.CharField[str, str]" = models.CharField(max_length=100)
    run_id: "models.CharField[str, str]" = models.CharField(max_length=64, db_index=True)
    key: "models.CharField[str, str]" = models.CharField(max_length=64, db_index=True)
    """A digest of its queue and key, which no collation can confuse with another. Empty if it has no key."""
    run: "models.TextField[str, str]" = models.TextField()
    created_at: "models.DateTimeField[datetime, datetime]" = models.DateTimeField(auto_now_add=True)

    class Meta:
        db_table = "tplqueue_outbox"
        default_permissions = ()
