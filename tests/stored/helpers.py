"""A small application, and a wrapper that brings trouble to a real cache."""

import asyncio
import contextlib
from collections import defaultdict
from typing import ClassVar

import attrs

from tests.core.helpers import PATIENCE, BoomError, Gate
from tplqueue import (
    CacheQueue,
    CacheUnavailable,
    DataJob,
    DataJobRoot,
    Failure,
    Kernel,
    ParallelQueue,
    current_job,
    handler,
)
from tplqueue.contracts import Cache

PULSE = 0.02


@attrs.frozen
class Step:
    payload_id: ClassVar[str] = "test.step/v1"

    label: str
    fails: int = 0
    """How many of its first attempts fail."""


@attrs.frozen
class Orphan:
    """No handler takes this, unless a test adds one."""

    payload_id: ClassVar[str] = "test.orphan/v1"


def job(label, fails=0, **options):
    return DataJob(Step(label, fails), name=label, **options)


def root(label, fails=0, **options):
    return DataJobRoot(Step(label, fails), name=label, **options)


def tries(max_attempts, delay=0):
    """A policy that can be stored, and whose retries go back to the cache."""
    return {"kind": "linear", "max_attempts": max_attempts, "delay": delay}


class App:
    """Handles `Step`s. A step's result is its label, followed by its inputs if it has any."""

    def __init__(self):
        self.calls = []
        self.attempts = defaultdict(list)
        self.inputs = defaultdict(list)
        self.broken = set()
        self.gates = {}
        self.returns = {}
        """By label, a function that gives the step's result instead."""

    def gate(self, label):
        """Make the step wait, each time that it runs, until the test opens the gate."""
        self.gates[label] = Gate()
        return self.gates[label]

    @handler
    async def step(self, payload: Step, inputs: list):
        label, attempt = payload.label, current_job().attempt
        self.calls.append(label)
        self.attempts[label].append(attempt)
        self.inputs[label].append(inputs)
        if label in self.gates:
            await self.gates[label].hold()
        if attempt <= payload.fails or label in self.broken:
            raise BoomError(label)
        if label in self.returns:
            return self.returns[label]()
        given = [f"!{item.name}" if isinstance(item, Failure) else item for item in inputs]
        return f"{label}({','.join(given)})" if given else label


def worker_on(cache, *plugins, slots=4, name="default", retry=None, config=None, **options):
    """A cache queue that knows only these handlers and plugins."""
    options = {"pulse": PULSE, "grace": 0} | options
    return CacheQueue(cache, ParallelQueue(name, slots, retry=retry), kernel=Kernel(plugins, config=config), **options)


class Troubled(Cache):
    """A real cache behind a line that a test can cut."""

    def __init__(self, url):
        self.real = Kernel().cache(url)
        self.error = None
        """Raised in place of every call."""
        self.on_call = lambda: None
        self.before_read = lambda keys: None
        self.refusals = 0
        self.commits = 0
        self.ahead = self.clock_step = 0
        """Seconds by which its clock is ahead, and by which it gains with each transaction."""
        self.before_commit = self.after_commit = lambda rows: None
        """Called with the rows that a transaction has added or changed, if there are any."""

    def cut(self):
        self.error = CacheUnavailable("the line is cut")

    def mend(self):
        self.error = None

    def _check(self):
        self.on_call()
        if (error := self.error) is not None:
            self.refusals += 1
            raise type(error)(*error.args)

    def open(self, *, create):
        self._check()
        self.real.open(create=create)

    def close(self):
        self.real.close()

    @contextlib.contextmanager
    def transaction(self):
        self._check()
        self.ahead += self.clock_step
        with self.real.transaction() as transaction:
            watched = _Watched(transaction, self.ahead, self.before_read)
            yield watched
            if watched.rows:
                self.before_commit(watched.rows)
        if watched.rows:
            self.commits += 1
            self.after_commit(watched.rows)


class _Watched:
    def __init__(self, transaction, ahead, before_read):
        self._before_read = before_read
        self.rows = []
        self._transaction = transaction
        self._ahead = ahead

    def now(self):
        return self._transaction.now() + self._ahead

    def add(self, rows):
        self.rows += rows
        self._transaction.add(rows)

    def save(self, rows):
        self.rows += rows
        self._transaction.save(rows)

    def save_fields(self, rows, fields):
        self.rows += rows
        self._transaction.save_fields(rows, fields)

    def save_unread(self, roots, fields):
        self.rows += roots
        return self._transaction.save_unread(roots, fields)

    def read(self, keys):
        self._before_read(keys)
        return self._transaction.read(keys)

    def read_some(self, keys, most_bytes):
        self._before_read(keys)
        return self._transaction.read_some(keys, most_bytes)

    def __getattr__(self, name):
        return getattr(self._transaction, name)


def fail_once(when=lambda row: True):
    """A hook for `Troubled` that raises at the first transaction to write a row like that."""

    def hook(rows):
        if not hook.fired and any(map(when, rows)):
            hook.fired = True
            raise CacheUnavailable("the connection broke")

    hook.fired = False
    return hook


async def eventually(condition):
    """Wait for something that only the cache can tell."""
    async with asyncio.timeout(PATIENCE):
        while not condition():
            await asyncio.sleep(0.005)


async def ended(run):
    """The run's result, or the exception that awaiting it raises. A run that never ends fails the test."""
    async with asyncio.timeout(PATIENCE):
        try:
            return await run
        except Exception as error:
            return error


def statuses(client, run_id):
    return {info.name: info.status for info in client.jobs(run_id)}


async def let_leases_run_out(cache, client):
    """Run a worker that has no handlers and a racing clock, until it has reclaimed every lease."""
    cache.clock_step = 2
    async with worker_on(cache, pulse=0.002):
        await eventually(lambda: not client.statistics().running)


@contextlib.asynccontextmanager
async def dying_worker(line, client, *handlers):
    """A worker that is not heard from after the block, until it has lost its leases."""
    cache = line()
    async with worker_on(cache, *handlers) as queue:
        try:
            yield
            cache.cut()
            queue.pause()
            await let_leases_run_out(line(), client)
        finally:
            cache.mend()
