"""How long one job waits: under an open snapshot, among idle queues, and behind due jobs of lower priority."""

import asyncio
import contextlib
import random
import statistics
import time
from functools import partial

import psycopg

from tplqueue import Client

from .checks import WrongWork
from .children import answer, running, within
from .harness import Comparison, Unit
from .stored import Noop, in_batches, produce, work_off, worker


async def echo(payload: Noop) -> int:
    return payload.index


def serve(pipe, url, queues):
    """Work on a number of queues, and answer each request with the processor time used so far."""

    async def main():
        async with contextlib.AsyncExitStack() as stack:
            for number in range(queues):
                await stack.enter_async_context(worker(url, echo, name=f"queue{number}" if number else "default"))
            pipe.send("ready")
            while await asyncio.to_thread(pipe.recv):
                pipe.send(time.process_time())

    asyncio.run(main())


def median_seconds_to_result(url, jobs):
    gaps, waits = random.Random(0), []  # uneven, so that enqueues do not fall into step with the worker's polling
    with Client(url) as client:
        client.now()
        for index in range(jobs):
            time.sleep(gaps.uniform(0.03, 0.07))
            start = time.perf_counter()
            if client.result(client.enqueue(Noop(index))) != index:
                raise WrongWork(f"job {index} has another's result")
            waits.append(time.perf_counter() - start)
    return statistics.median(waits)


def seconds_to_result(url, queues, jobs):
    with running(serve, url, queues) as pipe:
        answer(pipe, 20)
        return within(20, median_seconds_to_result, url, jobs)


def run_jobs(url, jobs):
    produce(url, in_batches, jobs)
    if len(work_off(url, plain=False)[1]) != jobs:
        raise WrongWork(f"not all of {jobs} jobs ran once")


def milliseconds_when_fresh(database, jobs):
    with database.empty_store() as url:
        return 1000 * seconds_to_result(url, 1, jobs)


def milliseconds_under_a_snapshot(database, earlier, jobs):
    with database.empty_store() as url, psycopg.connect(url) as report:
        produce(url, in_batches, 0)
        report.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        report.execute("SELECT 1")
        within(120, run_jobs, url, earlier)
        return 1000 * seconds_to_result(url, 1, jobs)


def snapshot(settings):
    earlier, jobs = settings.size(100_000), settings.size(41)
    for database in settings.on("PostgreSQL"):
        yield Comparison(
            title="PostgreSQL, enqueue to result under an open snapshot",
            unit=Unit("ms"),
            label=f"after {earlier:,} jobs",
            ours=partial(milliseconds_under_a_snapshot, database, earlier, jobs),
            peers={"a fresh store": partial(milliseconds_when_fresh, database, jobs)},
            goal=3,
            aim=1.2,
        )


def seconds_among_idle_queues(database, queues, jobs):
    with database.empty_store() as url:
        return seconds_to_result(url, queues, jobs)


def percent_of_a_core(database, queues, seconds):
    def processor_time():
        pipe.send(True)
        return answer(pipe, 20)

    with database.empty_store() as url, running(serve, url, queues) as pipe:
        answer(pipe, 20)
        time.sleep(seconds / 5)  # for the last queues to finish starting
        start, used = time.monotonic(), processor_time()
        time.sleep(seconds)
        return 100 * (processor_time() - used) / (time.monotonic() - start)


def idle_queues(settings):
    queues = settings.size(200)
    for database in settings.on("SQLite"):
        yield Comparison(
            title=f"SQLite, enqueue to result among {queues:,} idle queues",
            unit=Unit("s"),
            ours=partial(seconds_among_idle_queues, database, queues, settings.size(21)),
            goal=0.2,
        )
        yield Comparison(
            title=f"SQLite, {queues:,} idle queues",
            unit=Unit("% of a core"),
            ours=partial(percent_of_a_core, database, queues, 5 * settings.scale),
            goal=None,
            aim=5,
        )


def overtake(pipe, url, jobs, delay):
    """Report when the jobs are all due, and then the seconds from resuming a worker to the urgent job's start."""
    with Client(url) as client:
        in_batches(client, range(jobs), delay=delay)
        client.enqueue(Noop(jobs), delay=delay, priority=1)
    time.sleep(delay)
    pipe.send("due")

    async def main():
        async def note(payload: Noop):
            if payload.index == jobs:
                pipe.send(time.perf_counter() - start)

        async with worker(url, note, paused=True) as queue:
            start = time.perf_counter()
            queue.resume()
            await queue.join()

    asyncio.run(main())


def seconds_to_overtake(database, jobs, delay):
    with database.empty_store() as url, running(overtake, url, jobs, delay) as pipe:
        answer(pipe, 60)
        return answer(pipe, 30)


def priority(settings):
    jobs = settings.size(100_000)
    for database in settings.databases:
        yield Comparison(
            title=f"{database.name}, a due job's wait behind {jobs:,} due jobs of lower priority",
            unit=Unit("s"),
            ours=partial(seconds_to_overtake, database, jobs, max(0.05, settings.scale)),
            goal=None,
        )
