"""What a drill's workers load: one handler, which keeps the journal, and a schedule."""

import functools
import os
import random
import time
import uuid
from pathlib import Path
from typing import ClassVar

import attrs

import tplqueue
from tests.drills.backups import Backups, store_path
from tests.system.journal import Journal
from tplqueue import DataJobRoot
from tplqueue_adapters.schedules import Every, Schedule, SchedulePass

INTERVAL = 0.25
CLOSED = "closed"
"""The file that ends the schedule, so that the queue can run empty."""

_BACKUP_CHANCE = 0.1
_running = set()


@attrs.frozen
class Task:
    payload_id: ClassVar[str] = "drill.task"
    name: str
    seconds: float


@tplqueue.handler
def work(task: Task, inputs: list[str]) -> str:
    """Return a mark of this one execution, which shows later which of a job's executions was acknowledged."""
    journal, mark = Journal(), f"{os.getpid()}-{uuid.uuid4().hex[:8]}"
    _running.add(mark)
    journal.note("start", task.name, mark=mark, inputs=inputs, alone=len(_running) == 1)
    if random.random() < _BACKUP_CHANCE and (backups := _backups()):
        backups.feed()
    time.sleep(task.seconds)
    journal.note("end", task.name, mark=mark)
    _running.remove(mark)
    return mark


@functools.cache
def _backups():
    path = store_path(os.environ["TPLQUEUE_CACHE"])
    return path and Backups(path, Journal(), "worker")


def number_of(moment):
    """Return how many occasions lie between the epoch and `moment`."""
    return int(moment.timestamp() // INTERVAL)


def _tick(occasion):
    name = f"occasion/{number_of(occasion)}"
    return DataJobRoot(Task(name, INTERVAL / 5), name=name, priority=3)


@functools.cache
def _schedules(queue):
    return SchedulePass([Schedule("drill", Every(INTERVAL), _tick, queue=queue)])


@tplqueue.hookimpl
def tplqueue_schedulers():
    return [lambda client, now: None if Path(CLOSED).exists() else _schedules(client.queue)(client, now)]
