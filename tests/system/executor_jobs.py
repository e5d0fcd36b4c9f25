"""Bodies for the tests of executors, in a module that other processes can import."""

import asyncio
import contextlib
import contextvars
import ctypes
import faulthandler
import os
import resource
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from tplqueue import CacheQueue, DataJob, Kernel, ParallelQueue, PermanentError, Snooze, current_job, hookimpl

TENANT = contextvars.ContextVar("tenant", default="nobody")
PATIENCE = 60
LEASE = 1.5


class Tenancy:
    """Middleware that carries `TENANT`, and the plugin that offers it."""

    @hookimpl
    def tplqueue_middleware(self):
        return [self]

    def headers(self):
        return {"tenant": TENANT.get()}

    @contextlib.contextmanager
    def around(self, job):
        TENANT.set(job.headers["tenant"])
        yield


@dataclass(frozen=True)
class Rate:
    factor: int


@dataclass(frozen=True)
class Scale:
    payload_id: ClassVar[str] = "executors.scale"
    number: int


@dataclass(frozen=True)
class Total:
    payload_id: ClassVar[str] = "executors.total"


@dataclass(frozen=True)
class Spread:
    payload_id: ClassVar[str] = "executors.spread"
    count: int


@dataclass(frozen=True)
class Hog:
    payload_id: ClassVar[str] = "executors.hog"
    journal: Path


def scale(payload: Scale, rate: Rate):
    return payload.number * rate.factor


async def total(payload: Total, inputs: list[int]):
    return {"total": sum(inputs), "pid": os.getpid(), "tenant": TENANT.get(), "run": current_job().root_id}


def spread(payload: Spread):
    return DataJob(Total()).after(*(DataJob(Scale(number)) for number in range(payload.count)))


def fresh_failure(payload: Total):
    raise PermanentError(os.urandom(8).hex())


def die(payload: Total):
    os._exit(1)


def segfault():
    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)


def fragile(payload: Scale):
    if payload.number < 0:
        segfault()
    return current_job().attempt


async def sturdy(payload: Scale):
    return current_job().attempt


def hog(payload: Hog):
    with payload.journal.open("a") as journal:
        journal.write("started\n")
    ctypes.PyDLL(None).usleep(int(2 * LEASE * 1e6))  # PyDLL keeps the GIL through the call


def rival(url, journal, ready, done):
    """Be a worker that would take over the `Hog` whose lease ran out."""

    async def work():
        async with CacheQueue(url, ParallelQueue("work", 1), kernel=Kernel([hog]), lease=LEASE, paused=True) as queue:
            ready.set()
            while not (journal.exists() or done.is_set()):  # the other worker is to get the job first
                await asyncio.sleep(0.01)
            queue.resume()
            await asyncio.to_thread(done.wait, PATIENCE)

    asyncio.run(work())


def describe_second_attempt():
    job = current_job()
    job.progress(1, 2)
    if job.attempt == 1:
        raise ConnectionError
    return (job.id, job.name, job.root_id, job.queue, job.attempt, job.cancelled)


def tenant():
    return TENANT.get()


def hold_first_attempt(folder):
    attempt = current_job().attempt
    (folder / f"began {attempt}").touch()
    deadline = time.monotonic() + PATIENCE
    while attempt == 1 and not (folder / "go").exists() and time.monotonic() < deadline:
        time.sleep(0.005)


class OneWay:
    """Pickles, and then does not unpickle."""

    def __reduce__(self):
        return (int, ("one way",))


class TwoPartError(Exception):
    """The commonest exception that does not unpickle."""

    def __init__(self, code, text):
        super().__init__(f"{code} {text}")


class FinalTwoPartError(TwoPartError, PermanentError):
    pass


class Signal(BaseException):
    pass


def fail(kind, *args):
    raise kind(*args)


def fail_holding_a_lock():
    raise ValueError("held", threading.Lock())


def make_lock():
    return threading.Lock()


class Throttled(Snooze):
    """Its own arguments are not its `args`, so unpickling cannot make it again."""

    def __init__(self, headers):
        super().__init__(float(headers["Retry-After"]))


def snooze_twice(grouped):
    job = current_job()
    if job.snoozes < 2:
        snooze = Throttled({"Retry-After": "0.01"}) if job.snoozes else Snooze(0.01)
        raise BaseExceptionGroup("tasks", [Snooze(3600), snooze]) if grouped else snooze
    return job.attempt, job.snoozes, job.enqueued_at.timestamp()


def snooze_and_fail():
    raise BaseExceptionGroup("tasks", [Snooze(0), ValueError("a real failure")])
