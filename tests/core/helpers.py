"""Hand-made parts shared by the tests of core, which run with no adapter installed."""

import asyncio
import threading
import time
from dataclasses import dataclass

from tplqueue import Retry, current_job

PATIENCE = 10  # seconds; only a failing test waits this long
NEVER = 3600  # a delay that no test outlives


class BoomError(Exception):
    pass


def noop(*_):
    return None


async def echo(value=None):
    return value


async def boom(*_):
    raise BoomError("boom")


async def fail_until(attempt):
    if current_job().attempt < attempt:
        raise BoomError("not yet")
    return current_job().attempt


@dataclass(frozen=True)
class Tries:
    """A retry policy with a fixed pause."""

    max_attempts: int
    delay: float = 0
    immediate: bool = False

    def decide(self, attempt, error):
        return Retry(self.delay, immediate=self.immediate) if attempt < self.max_attempts else None


class Gate:
    """`hold` is a job body that stays running until the test opens the gate."""

    def __init__(self):
        self.entered = asyncio.Event()
        self.opened = asyncio.Event()
        self.calls = 0
        self.interrupted = False

    async def hold(self, value=None):
        self.calls += 1
        self.entered.set()
        try:
            await self.opened.wait()
        except asyncio.CancelledError:
            self.interrupted = True
            raise
        return value

    async def reached(self):
        await asyncio.wait_for(self.entered.wait(), PATIENCE)

    def open(self):
        self.opened.set()


class ThreadGate:
    """The same for a plain function, which also notes whether it was asked to stop."""

    def __init__(self):
        self.entered = threading.Event()
        self.opened = threading.Event()
        self.saw_cancelled = None
        self.thread = None

    def hold(self, value=None):
        self.thread = threading.current_thread()
        self.entered.set()
        self.opened.wait(PATIENCE)
        self.saw_cancelled = current_job().cancelled
        return value

    async def reached(self):
        await until(self.entered.is_set)

    def open(self):
        self.opened.set()


class Recorder:
    """An observer that keeps every event. The list is complete once the queue has closed."""

    def __init__(self):
        self.events = []

    def on_event(self, event):
        self.events.append(event)

    def of(self, job):
        return [event for event in self.events if event.job_id == job.id]

    def statuses(self, job):
        return [event.status for event in self.of(job)]


async def settle():
    """Give the loop enough turns to start anything that is ready."""
    for _ in range(20):
        await asyncio.sleep(0)


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not condition():
            await asyncio.sleep(0.001)


async def crunch_until(condition):
    """Keep the loop busy, but never blocked."""
    deadline = time.monotonic() + PATIENCE
    while not condition() and (now := time.monotonic()) < deadline:
        while time.monotonic() < now + 0.0005:
            pass
        await asyncio.sleep(0)


async def outcome(run):
    """The run's result, or the exception that awaiting it raises."""
    try:
        return await run
    except Exception as error:
        return error
