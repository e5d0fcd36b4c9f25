from datetime import date, datetime, timedelta
from decimal import Decimal

from django.conf import settings
from django.core.mail import send_mail
from django.db import InterfaceError, OperationalError, transaction
from django.db.models import QuerySet, Sum

from billing.models import Charge, Invoice
from tplqueue import CacheUnavailable
from tplqueue_adapters.django import job, options, using
from tplqueue_adapters.retry import ExponentialBackoff
from tplqueue_adapters.schedules import Cron, Schedule

try:
    from django.tasks import task
except ImportError:  # Django 5.2
    from django_tasks import task  # type: ignore[no-redef]

# A run that gives up lets the next one of its lane go first, so an outage is waited out however long it lasts.
THROUGH_OUTAGES = ExponentialBackoff(
    max_attempts=None,
    max_delay=30,
    jitter=0.5,
    retry_on=(OperationalError, InterfaceError, CacheUnavailable, ConnectionError),
)


def unbilled(day: str) -> QuerySet[Charge]:
    """Return the charges up to the end of a day, in `TIME_ZONE`, that are on no invoice."""
    return Charge.objects.filter(invoice=None, event__received__date__lte=date.fromisoformat(day))


@task
@options(retry=THROUGH_OUTAGES)
def charge(event_id: str, customer: str, amount: str) -> None:
    # A task may run twice. The event is a unique column, so the second time adds nothing.
    Charge.objects.get_or_create(event_id=event_id, defaults={"customer": customer, "amount": Decimal(amount)})


@task
@options(retry=THROUGH_OUTAGES)
def close_day(day: str) -> None:
    # A run for each customer, so that one whose mail is stuck does not hold up the next night.
    for customer in unbilled(day).values_list("customer", flat=True).distinct():
        using(send_invoice, key=f"invoice:{day}:{customer}").enqueue(customer, day)


@task
@options(retry=THROUGH_OUTAGES)
def send_invoice(customer: str, day: str) -> None:
    with transaction.atomic():
        invoice, is_new = Invoice.objects.get_or_create(customer=customer, day=day)
        if is_new:
            unbilled(day).filter(customer=customer).update(invoice=invoice)
    total = Charge.objects.filter(invoice=invoice).aggregate(total=Sum("amount", default=0))["total"]
    send_mail(f"Invoice {invoice.pk} for {day}", f"Total: {total:.2f}", None, [customer])


def close_yesterday(night: datetime) -> object:
    return job(close_day, str(night.date() - timedelta(days=1)))


nightly = Schedule("invoices", Cron("30 2 * * *", settings.TIME_ZONE), close_yesterday)
