"""What a drill's workers load: handlers, which keep the journal, and a schedule."""

import contextlib
import ctypes
import functools
import os
import random
import resource
import subprocess
import time
import uuid
from pathlib import Path
from typing import ClassVar

import attrs

import tplqueue
from tests.drills.backups import Backups, store_path
from tests.system.journal import Journal
from tplqueue import Concurrency, DataJobRoot, Rate
from tplqueue_adapters.schedules import Every, Schedule, SchedulePass

SLOTS = 4
LEASE = 1
MAX_MEMORY = 150 * 2**20
SHORT = 0.005
"""The seconds under which the guarantees call a job short, and let a crash repeat more of them."""
AT_ONCE = Concurrency("drill.all", 2)
IN_A_GROUP = Concurrency("drill.group", 1, per_group=True)
RATE = Rate("drill.rate", 20)
INTERVAL = 0.25
CLOSED = "closed"
"""The file that ends the schedule, so that the queue can run empty."""

_BACKUP_CHANCE = 0.1
_DAY = 86_400
_running = set()
_leaked = []


@attrs.frozen
class Task:
    payload_id: ClassVar[str] = "drill.task"
    name: str
    seconds: float


@attrs.frozen
class Limited(Task):
    payload_id: ClassVar[str] = "drill.limited"
    group: str


def _payload(name):
    return attrs.frozen(type(name, (Task,), {"payload_id": f"drill.{name.lower()}", "__module__": __name__}))


Approval, Doomed, FollowUp = map(_payload, ["Approval", "Doomed", "FollowUp"])
Hang, GilHang, Segfault, GilHold, Leak = map(_payload, ["Hang", "GilHang", "Segfault", "GilHold", "Leak"])


@contextlib.contextmanager
def _execution(task, inputs=(), **details):
    """Yield a mark of this one execution, which shows later which of a job's executions was acknowledged."""
    journal, mark = Journal(), f"{os.getpid()}-{uuid.uuid4().hex[:8]}"
    _running.add(mark)
    try:
        alone = len(_running) == 1
        journal.note("start", task.name, mark=mark, inputs=inputs, alone=alone, seconds=task.seconds, **details)
        yield mark
        time.sleep(task.seconds)
        journal.note("end", task.name, mark=mark)
    finally:
        _running.remove(mark)


@tplqueue.handler
def work(task: Task, inputs: list[str]) -> str:
    with _execution(task, inputs) as mark:
        if random.random() < _BACKUP_CHANCE and (backups := _backups()):
            backups.feed()
        return mark


@tplqueue.handler(limits=[AT_ONCE, IN_A_GROUP, RATE])
def work_within_limits(task: Limited) -> str:
    with _execution(task, group=task.group) as mark:
        return mark


@tplqueue.handler
def await_approval(task: Approval) -> str:
    """Dawdle between the look and the snooze, so that the wake often falls between them."""
    with _execution(task) as mark:
        if not Path(f"{task.name}.approved").exists():
            Path(f"{task.name}.asked").touch()
            time.sleep(task.seconds)
            Journal().note("snooze", task.name, mark=mark, attempt=tplqueue.current_job().attempt)
            raise tplqueue.Snooze(_DAY)
        return mark


@tplqueue.handler
def fail(task: Doomed) -> None:
    with _execution(task):
        time.sleep(task.seconds)
        raise tplqueue.PermanentError("doomed")


@tplqueue.handler
def follow_up(task: FollowUp) -> None:
    with _execution(task):
        pass


def _start_subprocess():
    return subprocess.Popen(["sleep", "600"])


def _hold_the_gil(seconds):
    Journal().note("gil held", "", worker=os.getpid())
    until = time.monotonic() + seconds
    while (left := until - time.monotonic()) > 0:  # a signal ends the call early
        ctypes.PyDLL(None).poll(None, 0, int(1000 * left) + 1)


@tplqueue.handler(timeout=LEASE / 4)
def hang(task: Hang) -> None:
    with _execution(task, deadly=True):
        _start_subprocess().wait()


@tplqueue.handler(timeout=LEASE / 4)
def hang_with_the_gil(task: GilHang) -> None:
    with _execution(task, deadly=True):
        _hold_the_gil(_DAY)


@tplqueue.handler
def segfault(task: Segfault) -> None:
    with _execution(task, deadly=True), _start_subprocess():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        ctypes.string_at(0)


@tplqueue.handler
def hold_the_gil(task: GilHold) -> str:
    with _execution(task) as mark:
        _hold_the_gil(2 * LEASE)
        return mark


@tplqueue.handler
def leak(task: Leak) -> str:
    with _execution(task) as mark:
        _leaked.append(b"x" * MAX_MEMORY)
        Journal().note("leaked", task.name)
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
