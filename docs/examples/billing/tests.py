import hmac
import json
from decimal import Decimal

from django.conf import settings
from django.core import mail
from django.db import transaction
from django.test import TestCase
from django.utils import timezone

from billing.models import Charge
from billing.tasks import close_day
from billing.views import accept
from tplqueue_adapters.django import run_tasks


class BillingTests(TestCase):
    def post(self, event_id: str, amount: float) -> None:
        body = json.dumps({"event_id": event_id, "customer": "zoe@example.com", "amount": amount}).encode()
        signature = hmac.new(settings.WEBHOOK_SECRET.encode(), body, "sha256").hexdigest()
        response = self.client.post("/webhook", body, "application/json", headers={"Signature": signature})
        assert response.status_code == 202

    def test_a_replayed_webhook_is_charged_once(self) -> None:
        self.post("a", 19.99)
        self.post("a", 19.99)
        run_tasks()
        assert Charge.objects.get().amount == Decimal("19.99")

    def test_a_rollback_leaves_no_charge(self) -> None:
        with transaction.atomic():
            accept("a", "zoe@example.com", Decimal(1))
            transaction.set_rollback(True)
        run_tasks()
        assert not Charge.objects.exists()

    def test_a_day_that_is_closed_twice_is_invoiced_once(self) -> None:
        self.post("a", 0.10)
        self.post("b", 0.20)
        run_tasks()
        for _ in range(2):
            close_day.enqueue(str(timezone.localdate()))
        run_tasks()
        assert [(message.to, message.body) for message in mail.outbox] == [(["zoe@example.com"], "Total: 0.30")]
