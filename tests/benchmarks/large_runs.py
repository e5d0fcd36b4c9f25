"""What a very large run costs its neighbours: other jobs, producers, and the event loop."""

import asyncio
import contextlib
import gc
import itertools
import logging
import time
from functools import partial
from typing import ClassVar

import attrs

from tplqueue import CacheUnavailable, Client, DataJob, DataJobRoot, JobCancelled, JobFailed, PermanentError

from .checks import WrongWork
from .children import answer, running, within
from .harness import Comparison, Unit
from .latency import echo
from .slots import JOB_SECONDS
from .stored import Noop, worker

GAP = 0.05


@attrs.frozen
class Part:
    payload_id: ClassVar[str] = "bench.part/v1"
    index: int


@attrs.frozen
class Plan:
    payload_id: ClassVar[str] = "bench.plan/v1"
    parts: int


@attrs.frozen
class Gate:
    payload_id: ClassVar[str] = "bench.gate/v1"


@attrs.frozen
class Join:
    """No worker handles it, so a run of any size stays unfinished."""

    payload_id: ClassVar[str] = "bench.join/v1"


def fan_in(kind, parts, *before):
    return kind(Join()).after(*[DataJob(Part(index)).after(*before) for index in range(parts)])


def serve(pipe, url, with_parts):
    """Work until killed. A gate fails the first time, and after that never ends."""
    attempts = itertools.count()
    logging.getLogger("tplqueue").setLevel(logging.CRITICAL)  # or that failure would be printed among the figures

    async def part(payload: Part):
        await asyncio.sleep(JOB_SECONDS)

    def plan(payload: Plan):
        return fan_in(DataJob, payload.parts)

    async def gate(payload: Gate):
        if next(attempts):
            await asyncio.Event().wait()
        raise PermanentError("failed on purpose, to make a dead letter")

    async def main():
        async with worker(url, echo, plan, gate, *([part] if with_parts else [])) as queue:
            pipe.send("ready")
            await queue.wait_closed()

    asyncio.run(main())


def store_nothing(url, parts):
    return None


def store_ready(url, parts):
    with Client(url) as client:
        return client.enqueue(fan_in(DataJobRoot, parts))


def store_dead_letter(url, parts):
    with Client(url) as client:
        run = client.enqueue(fan_in(DataJobRoot, parts, DataJob(Gate())))
        with contextlib.suppress(JobFailed):
            client.result(run)
        while not client.dead_letters():
            time.sleep(GAP)
        return run


def has_fanned_out(info, parts):
    return sum(info.counts.values()) > parts


def fan_out(url, _run, parts):
    with Client(url) as client:
        run = client.enqueue(Plan(parts))
        while not has_fanned_out(client.info(run), parts):
            time.sleep(GAP)


def cancel(url, run, _parts):
    with Client(url) as client:
        if not client.cancel(run):
            raise WrongWork("the run had ended before it was cancelled")
        with contextlib.suppress(JobCancelled):
            client.result(run)


def retry(url, run, _parts):
    with Client(url) as client:
        client.retry(run)


def enqueue_one(client):
    while True:
        with contextlib.suppress(CacheUnavailable):  # A wait past the cache's timeout is still one wait.
            return client.enqueue(Noop(0), priority=1)


def run_one(client):
    client.result(enqueue_one(client))


def keep_probing(pipe, url, probe):
    """Repeat the probe until told to stop, and report the longest that it took."""
    waits = []
    with Client(url) as client:
        probe(client)
        pipe.send("ready")
        while not waits or not pipe.poll(GAP):
            start = time.perf_counter()
            probe(client)
            waits.append(time.perf_counter() - start)
    pipe.send(max(waits))


def longest_wait(database, parts, afterwards, store, act, probe, *, with_parts=False):
    with database.empty_store() as url, running(serve, url, with_parts) as working:
        answer(working, 30)
        run = within(240, store, url, parts)
        with running(keep_probing, url, probe) as probing:
            answer(probing, 60)
            within(120, act, url, run, parts)
            time.sleep(afterwards)  # for any work that the call left to the worker
            probing.send("stop")
            return answer(probing, 60)


def cancel_wait(settings):
    parts = settings.size(900_000)
    for database in settings.on("PostgreSQL"):
        work = database, parts, 3 * settings.scale, store_ready, cancel, run_one
        yield Comparison(
            title=f"PostgreSQL, an unrelated job's wait while a run of {parts:,} is cancelled",
            unit=Unit("s"),
            ours=partial(longest_wait, *work, with_parts=True),
            goal=3,
            aim=0.5,
            max_rounds=1,
        )


def producer_wait(settings):
    parts = settings.size(500_000)
    for database in settings.on("SQLite"):
        for what, store, act in (
            ("fans out", store_nothing, fan_out),
            ("is cancelled", store_ready, cancel),
            ("is retried", store_dead_letter, retry),
        ):
            yield Comparison(
                title=f"SQLite, a producer's wait while a run of {parts:,} {what}",
                unit=Unit("s"),
                ours=partial(longest_wait, database, parts, 3 * settings.scale, store, act, enqueue_one),
                goal=None,
                aim=2,
                max_rounds=1,
            )


async def longest_stall(work):
    task, longest = asyncio.ensure_future(work), 0.0
    while not task.done():
        start = time.perf_counter()
        await asyncio.sleep(0.001)
        longest = max(longest, time.perf_counter() - start)
    task.result()
    return longest


def stall(url, parts, returned):
    graph = fan_in(DataJob if returned else DataJobRoot, parts)  # Building it is the user's time, so it is left out.
    gc.collect()

    async def plan(payload: Plan):
        return graph

    async def store(queue):
        run = await queue.enqueue(Plan(parts) if returned else graph)
        while not has_fanned_out(await queue.info(run.id), parts):
            await asyncio.sleep(GAP)

    async def main():
        async with worker(url, plan) as queue:
            return await longest_stall(store(queue))

    return 1000 * asyncio.run(main())


def stall_milliseconds(database, parts, returned):
    with database.empty_store() as url:
        return within(60, stall, url, parts, returned)


def loop_stall(settings):
    parts = settings.size(100_000)
    for database in settings.databases:
        for what, returned in (("enqueued", False), ("returned by a handler", True)):
            yield Comparison(
                title=f"{database.name}, the loop's longest stall while a graph of {parts:,} is {what}",
                unit=Unit("ms"),
                ours=partial(stall_milliseconds, database, parts, returned),
                goal=None,
                max_rounds=1,
            )
