"""Independent jobs that do nothing: the cost of the queue itself."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import aiojobs

from tplqueue import JobRoot, JobStatus, ParallelQueue

from .checks import WrongWork, each_ran_once
from .harness import JOBS_PER_SECOND, SLOTS, Comparison, timed

# Each attempt has a task of its own, and Python 3.11 cannot start one eagerly.
BESIDE_AIOJOBS = 1 if sys.version_info >= (3, 12) else 0.8


def rate(runner, jobs, *, plain=False, suspends=False, **options):
    ran = []

    def function(index):
        ran.append(index)

    async def coroutine(index):
        ran.append(index)

    async def suspending(index):
        await asyncio.sleep(0)
        ran.append(index)

    seconds = timed(partial(runner, function if plain else suspending if suspends else coroutine, jobs, **options))
    each_ran_once(ran, jobs)
    return jobs / seconds


async def on_tplqueue(body, jobs, observer=None):
    async with ParallelQueue("bench", SLOTS) as queue:
        if observer:
            queue.subscribe(observer)
        for index in range(jobs):
            await queue.enqueue(JobRoot(body, index))


async def on_observed_tplqueue(body, jobs):
    succeeded, success = 0, JobStatus.SUCCEEDED

    def observer(event):
        nonlocal succeeded
        succeeded += event.status is success

    await on_tplqueue(body, jobs, observer)
    if succeeded != jobs:
        raise WrongWork(f"the observer saw {succeeded} of {jobs} jobs succeed")


async def on_aiojobs(body, jobs, pending_limit):
    async with aiojobs.Scheduler(limit=SLOTS, pending_limit=pending_limit) as scheduler:
        for index in range(jobs):
            last = await scheduler.spawn(body(index))
        # Leaving at once would make aiojobs start a waiting task for every pending job.
        await last.wait()


async def on_bare_queue(body, jobs):
    """The floor: workers on an `asyncio.Queue`, a future per job, and no guarantees."""
    loop = asyncio.get_running_loop()
    queue = asyncio.Queue(10_000)

    async def work():
        while True:
            index, future = await queue.get()
            future.set_result(await body(index))
            queue.task_done()

    async with asyncio.TaskGroup() as group:
        workers = [group.create_task(work()) for _ in range(SLOTS)]
        for index in range(jobs):
            await queue.put((index, loop.create_future()))
        await queue.join()
        for worker in workers:
            worker.cancel()


async def on_executor(body, jobs):
    loop = asyncio.get_running_loop()
    indexes = iter(range(jobs))

    async def work(pool):
        for index in indexes:
            await loop.run_in_executor(pool, body, index)

    with ThreadPoolExecutor(SLOTS) as pool:
        await asyncio.gather(*(work(pool) for _ in range(SLOTS)))


def aiojobs_rates(jobs, **options):
    # The backlog decides how much the garbage collector costs aiojobs; 10,000 is its default.
    return {
        f"aiojobs, pending_limit={limit}": partial(rate, on_aiojobs, jobs, pending_limit=limit, **options)
        for limit in (100, 10_000)
    }


def coroutines(settings):
    jobs = settings.size(100_000)
    yield Comparison(
        title=f"{jobs:,} no-op coroutines, {SLOTS} slots",
        unit=JOBS_PER_SECOND,
        ours=partial(rate, on_tplqueue, jobs),
        peers=aiojobs_rates(jobs),
        references={"bare asyncio.Queue": partial(rate, on_bare_queue, jobs)},
        goal=BESIDE_AIOJOBS,
    )


def suspending(settings):
    """A job that suspends costs a turn of the loop, as one that does I/O would."""
    jobs = settings.size(100_000)
    yield Comparison(
        title=f"{jobs:,} coroutines that suspend once, {SLOTS} slots",
        unit=JOBS_PER_SECOND,
        ours=partial(rate, on_tplqueue, jobs, suspends=True),
        peers=aiojobs_rates(jobs, suspends=True),
        goal=BESIDE_AIOJOBS,
    )


def observed(settings):
    jobs = settings.size(100_000)
    yield Comparison(
        title=f"{jobs:,} no-op coroutines, one observer",
        unit=JOBS_PER_SECOND,
        ours=partial(rate, on_observed_tplqueue, jobs),
        peers={"tplqueue with no observer": partial(rate, on_tplqueue, jobs)},
        goal=None,
    )


def functions(settings):
    jobs = settings.size(30_000)
    yield Comparison(
        title=f"{jobs:,} no-op plain functions, {SLOTS} threads",
        unit=JOBS_PER_SECOND,
        ours=partial(rate, on_tplqueue, jobs, plain=True),
        peers={"run_in_executor": partial(rate, on_executor, jobs, plain=True)},
        goal=None,
    )
