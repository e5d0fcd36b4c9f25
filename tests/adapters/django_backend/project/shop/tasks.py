import asyncio
import os
import sys
from pathlib import Path

from django.db import transaction
from django.dispatch import receiver

from shop.framework import signals, task
from shop.models import Note, notes
from tplqueue import Snooze, current_job
from tplqueue_adapters.django import options
from tplqueue_adapters.executors import ProcessPool
from tplqueue_adapters.retry import LinearBackoff
from tplqueue_adapters.tasks import App

app = App()
apart = App("sqlite:///apart.db")


@task
def write(text):
    return Note.objects.create(text=text).text


@task
def echo(*args, **kwargs):
    return [args, kwargs]


@task(queue_name="mail")
def read():
    return notes()


@task
async def aread():
    return [note.text async for note in Note.objects.order_by("id")]


@task(takes_context=True)
@options(retry=LinearBackoff(max_attempts=20, delay=0))
def flaky(context, failures):
    if context.attempt <= failures:
        raise KeyError(context.attempt)
    return [context.attempt, len(context.task_result.errors), context.task_result.id]


@task
@options(timeout=0.05)
async def hang():
    await asyncio.Event().wait()


@task
def unstorable():
    return object()


@task
@options(executor=ProcessPool(1))
def in_a_pool():
    return [os.getpid(), notes()]


@task
def write_after_commit(text):
    with transaction.atomic(durable=True):
        transaction.on_commit(lambda: write.enqueue(text))


@task
def break_the_transaction():
    Note.objects.create(text=None)


@task
async def wait_for_ever():
    await asyncio.Event().wait()


@task(queue_name="mail", priority=4)
@options(lane="alerts", headers={"a": "1"})
def alert():
    return dict(current_job().headers)


@app.task
def approve() -> None:
    if "approved" not in notes():
        raise Snooze(3600)


@app.task
def count() -> int:
    return Note.objects.count()


@app.task(executor=ProcessPool(1))
def count_in_a_pool() -> int:
    return Note.objects.count()


@apart.task
def count_apart() -> int:
    return Note.objects.count()


@receiver([signals.task_enqueued, signals.task_started, signals.task_finished])
def record(signal, task_result, **_):
    name = {signals.task_enqueued: "enqueued", signals.task_started: "started"}.get(signal, "finished")
    error = sys.exc_info()[0] if name == "finished" else None
    with Path("signals").open("a") as file:
        file.write(f"{task_result.id} {name} {task_result.status} {error and error.__name__}\n")
