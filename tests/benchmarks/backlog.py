"""Whether a stored job costs more when many others wait behind it, are delayed, or have finished."""

import asyncio
import contextlib
import time
from functools import partial

import attrs

from tplqueue import Client

from .checks import WrongWork, each_ran_once
from .growth import FAR_OFF, compared
from .harness import PATIENCE
from .stored import Noop, in_batches, produce, work_off, worker


@attrs.define
class Turns:
    """Timed jobs on a store that is filled once, since that takes long.

    Every store has a `cushion` of ready jobs behind the timed ones. A worker that ran dry would lease less while the
    clock runs, and look cheaper for it.
    """

    url: str
    timed_jobs: int
    cushion: int
    other_handlers: list = attrs.field(factory=list)
    client_options: dict = attrs.field(factory=dict)
    enqueued: int = 0
    ran: list = attrs.field(factory=list)

    def __call__(self):
        with Client(self.url, **self.client_options) as client:
            self.enqueue(client, len(self.ran) + self.cushion - self.enqueued)
            start = time.perf_counter()
            self.enqueue(client, self.timed_jobs)
            enqueueing = time.perf_counter() - start
        starts = asyncio.run(self.work())
        each_ran_once(self.ran, len(self.ran))
        return (enqueueing + starts[self.timed_jobs - 1] - starts[0]) / self.timed_jobs

    def enqueue(self, client, jobs):
        in_batches(client, range(self.enqueued, self.enqueued + jobs))
        self.enqueued += jobs

    async def work(self):
        starts, enough = [], asyncio.Event()

        async def note(payload: Noop):
            starts.append(time.perf_counter())
            self.ran.append(payload.index)
            if len(starts) == self.timed_jobs:
                enough.set()

        async with worker(self.url, note, *self.other_handlers), asyncio.timeout(PATIENCE):
            await enough.wait()
        return starts


def waiting(url, others, timed_jobs):
    return Turns(url, timed_jobs, cushion=others)


def delayed(url, others, timed_jobs):
    produce(url, partial(in_batches, delay=FAR_OFF), others)
    with Client(url) as client:
        if (found := client.statistics().waiting) != others:
            raise WrongWork(f"{others} jobs should be delayed, but {found} are")
    return Turns(url, timed_jobs, cushion=timed_jobs)


def finished(url, others, timed_jobs):
    produce(url, in_batches, others)
    each_ran_once(work_off(url, plain=False)[1], others)
    return Turns(url, timed_jobs, cushion=timed_jobs)


def filled(stack, database, fill, timed_jobs, others):
    return fill(stack.enter_context(database.empty_store()), others, timed_jobs)


def backlog(settings):
    # Over ten times as many, since the turns leave finished jobs in both stores.
    jobs, few, many = settings.size(3_000), settings.size(5_000), settings.size(150_000)
    for database in settings.databases:
        for fill in (waiting, delayed, finished):
            with contextlib.ExitStack() as stack:
                noun, contender = fill.__name__, partial(filled, stack, database, fill, jobs)
                yield compared(f"{database.name}, {jobs:,} jobs among {noun} ones", few, many, noun, contender)
