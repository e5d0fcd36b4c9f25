"""What groups and limits cost a stored job, and how long a new group waits for its turn."""

import asyncio
import contextlib
import time
from functools import partial
from typing import ClassVar

import attrs

from tplqueue import Client, Concurrency, DataJobRoot, Rate, handler

from .backlog import Turns, filled
from .checks import WrongWork, each_ran_once
from .durable import on_empty_store
from .growth import FAR_OFF, compared
from .harness import JOBS_PER_SECOND, PATIENCE, Comparison, Unit, timed
from .stored import BATCH, Noop, all_succeeded, in_batches, produce, worker

CROWDS = 4
NEWCOMERS = 5
JOB_TIME = 0.01


@attrs.frozen
class Held:
    payload_id: ClassVar[str] = "bench.held/v1"


def in_groups(groups, client, indexes):
    for start in range(0, len(indexes), BATCH):
        batch = indexes[start : start + BATCH]
        client.enqueue_many(DataJobRoot(Noop(index), group=f"tenant-{index % groups}") for index in batch)


async def newcomers_wait(url):
    """Return the seconds from enqueueing a new group's jobs on a busy worker until the last of them starts."""
    ran, busy, served = [], asyncio.Event(), asyncio.Event()

    async def note(payload: Noop):
        busy.set()
        if payload.index < 0:
            ran.append(~payload.index)
            if len(ran) == NEWCOMERS:
                served.set()
        await asyncio.sleep(JOB_TIME)

    with Client(url) as client:
        async with worker(url, note), asyncio.timeout(PATIENCE):
            await busy.wait()
            start = time.perf_counter()
            await asyncio.to_thread(client.enqueue_many, [Noop(~index) for index in range(NEWCOMERS)], group="new")
            await served.wait()
            seconds = time.perf_counter() - start
    each_ran_once(ran, NEWCOMERS)
    return seconds


def behind_crowds(url, each):
    produce(url, partial(in_groups, CROWDS), CROWDS * each)
    return asyncio.run(newcomers_wait(url))


def turns(settings):
    each = settings.size(50_000)
    for database in settings.databases:
        yield Comparison(
            title=f"{database.name}, {NEWCOMERS} jobs of a new group start, behind {CROWDS} groups of {each:,}",
            unit=Unit("s"),
            ours=partial(on_empty_store, database, behind_crowds, each),
            goal=2,
            max_rounds=1,
        )


def beside_held(url, others, timed_jobs):
    """With no others the worker has the same limit, and nothing that waits for it."""
    started = []

    @handler(limits=[Rate("daily", 1, per=FAR_OFF)])
    async def hold(payload: Held):
        started.append(payload)

    def seconds():
        cost = timing()
        if len(started) > 1:
            raise WrongWork(f"a limit of one a day let {len(started)} of {others} jobs start")
        return cost

    with Client(url, capacity=None) as client:
        for start in range(0, others, BATCH):
            client.enqueue_many([Held()] * min(BATCH, others - start))
    timing = Turns(url, timed_jobs, cushion=timed_jobs, other_handlers=[hold], client_options={"capacity": None})
    return seconds


def held_back(settings):
    jobs, many = settings.size(3_000), settings.size(1_000_000)
    for database in settings.databases:
        with contextlib.ExitStack() as stack:
            title = f"{database.name}, {jobs:,} jobs beside those that a limit holds back"
            yield compared(title, 0, many, "held back", partial(filled, stack, database, beside_held, jobs))


def drain(url, jobs, how=in_batches, limits=()):
    ran = []

    @handler(limits=limits)
    async def note(payload: Noop):
        ran.append(payload.index)

    async def work():
        async with worker(url, note) as queue:
            await queue.join()

    produce(url, how, jobs)
    seconds = timed(work)
    all_succeeded(url, jobs)
    each_ran_once(ran, jobs)
    return jobs / seconds


def flow_cost(settings):
    jobs, groups = settings.size(20_000), settings.size(10_000)
    variants = {
        f"in {groups:,} groups": partial(drain, how=partial(in_groups, groups)),
        "under a Concurrency that never binds": partial(drain, limits=[Concurrency("wide", 1_000_000)]),
        "under a Rate that never binds": partial(drain, limits=[Rate("fast", 1_000_000)]),
    }
    for database in settings.databases:
        for name, work in variants.items():
            yield Comparison(
                title=f"{database.name}, drain {jobs:,} no-op coroutines {name}",
                unit=JOBS_PER_SECOND,
                ours=partial(on_empty_store, database, work, jobs),
                peers={"tplqueue with no group or limit": partial(on_empty_store, database, drain, jobs)},
                goal=0.5,
            )
