import hmac
import json
from decimal import Decimal

from django import forms
from django.conf import settings
from django.db import transaction
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import path
from django.utils.crypto import constant_time_compare
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from billing.models import Event
from billing.tasks import charge
from tplqueue_adapters.django import using


class EventForm(forms.Form):
    event_id = forms.CharField(max_length=100)
    customer = forms.EmailField(max_length=254)
    amount = forms.DecimalField(max_digits=20, decimal_places=2)


@transaction.atomic
def accept(event_id: str, customer: str, amount: Decimal) -> None:
    """Store an event and its job, or neither. A replay stores nothing."""
    _, is_new = Event.objects.get_or_create(id=event_id)
    if is_new:
        using(charge, lane=f"customer:{customer}").enqueue(event_id, customer, str(amount))


@csrf_exempt
@require_POST
def webhook(request: HttpRequest) -> HttpResponse:
    signature = hmac.new(settings.WEBHOOK_SECRET.encode(), request.body, "sha256").hexdigest()
    if not constant_time_compare(request.headers.get("Signature", ""), signature):
        return JsonResponse({"error": "the Signature header is wrong"}, status=403)
    try:
        form = EventForm(dict(json.loads(request.body, parse_float=Decimal)))  # a float would round the amount
    except (TypeError, ValueError):
        return JsonResponse({"error": "the body is not a JSON object"}, status=400)
    if not form.is_valid():
        return JsonResponse({"error": form.errors}, status=400)
    accept(**form.cleaned_data)
    return HttpResponse(status=202)


urlpatterns = [path("webhook", webhook)]
