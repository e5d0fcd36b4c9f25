"""What Django's connections are doing, and which of them can hold an outbox."""

import sys

from django.apps import apps
from django.db import connections, router
from django.db.backends.base.base import BaseDatabaseWrapper


def in_tests() -> bool:
    """Whether Django's test environment is set up, as its runner and pytest-django both do.

    The public sign of it, `mail.outbox`, is also there wherever the locmem mail backend is in use.
    """
    return hasattr(getattr(sys.modules.get("django.test.utils"), "_TestState", None), "saved_data")


def in_transaction(connection: BaseDatabaseWrapper) -> bool:
    """Whether what is written now could still be rolled back."""
    if connection.connection is None:
        return connection.in_atomic_block or not connection.settings_dict["AUTOCOMMIT"]
    return connection.in_atomic_block or not connection.autocommit


def outbox_databases() -> list[str]:
    """Return the aliases of the databases to which `migrate` gives the outbox's table. A replica is not among them."""
    model = apps.get_model("tplqueue", "OutboxRun")
    return [
        alias
        for alias, settings in connections.settings.items()
        if settings["ENGINE"] != "django.db.backends.dummy"
        and not settings["TEST"]["MIRROR"]
        and router.allow_migrate_model(alias, model)
    ]
