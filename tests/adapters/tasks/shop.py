"""Tasks that the tests share."""

from __future__ import annotations

import os
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import ClassVar

from tplqueue import DataJob, Failure, Job, Snooze, current_job, handler
from tplqueue_adapters.tasks import App, provided


@dataclass
class Double:
    payload_id: ClassVar[str] = "shop.double/v1"
    number: int


@handler
def double(payload: Double, inputs: list[int]) -> int:
    return 2 * (payload.number + sum(inputs))


app = App(plugins=[double])
alerts = []


@app.task
def bill(order: int, due: date = date(2030, 1, 1)) -> Receipt:
    return Receipt(order, Decimal("9.50"), due)


@dataclass
class Receipt:
    order: int
    amount: Decimal
    due: date


@app.task(priority=2)
async def count(text: str) -> int:
    return len(text)


@app.task
def total(counts: list[int], extra: int = 0) -> int:
    return sum(counts) + extra


@app.task
def takings(receipts: tuple[Receipt, ...]) -> Decimal:
    return sum(receipt.amount for receipt in receipts)


@app.task
def read(text: str) -> Job[int]:
    return total.job([count.job(word) for word in text.split()], DataJob(Double(50)))


@app.task
def fail(why: str) -> int:
    raise ValueError(why)


@app.task
def describe(outcomes: list[int | Failure]) -> list[str]:
    return [each.name if isinstance(each, Failure) else str(each) for each in outcomes]


@app.task
def alert(about: int, failure: Failure = provided()) -> None:
    alerts.append((about, str(failure.error)))


@app.task
def echo(first, /, second=2, *rest: int, payload_id: str = "none", inputs: int = 0, **more: int):
    return [first, second, list(rest), payload_id, inputs, more]


@app.task
def doze() -> int:
    if not current_job().snoozes:
        raise Snooze(3600)
    return os.getpid()
