"""PgQueuer on asyncpg and uvloop, which its own command uses, with every table logged, which is its default."""

import asyncio
import contextlib
import time

import asyncpg
import uvloop
from pgqueuer import Queries, QueueManager

from .checks import WrongWork, each_ran_once
from .children import answer, child
from .harness import PATIENCE
from .slots import Slots

BATCH = 100


@contextlib.asynccontextmanager
async def connected(url, *, pooled=False):
    if pooled:
        async with asyncpg.create_pool(url, min_size=4, max_size=4) as pool:
            yield Queries.from_asyncpg_pool(pool)
    else:
        connection = await asyncpg.connect(url)
        try:
            yield Queries.from_asyncpg_connection(connection)
        finally:
            await connection.close()


async def install(url):
    async with connected(url) as queries:
        await queries.install()


async def one_at_a_time(queries, jobs):
    for index in range(jobs):
        await queries.enqueue("noop", b"%d" % index)


async def all_at_once(queries, jobs):
    await queries.enqueue(["noop"] * jobs, [b"%d" % index for index in range(jobs)], [0] * jobs)
    await queries.driver.execute("ANALYZE")  # so that its plans fit the backlog


async def produce(url, how, jobs):
    async with connected(url) as queries:
        start = time.perf_counter()
        await how(queries, jobs)
        return time.perf_counter() - start


async def work_off(url, jobs, *, pooled=False):
    """Return the seconds until every outcome is stored. It is told when to stop, since its drain mode waits."""
    ran = []
    async with connected(url, pooled=pooled) as queries:
        manager = QueueManager(queries)

        @manager.entrypoint("noop")
        async def noop(job):
            ran.append(int(job.payload))
            if len(ran) == jobs:
                manager.shutdown.set()

        start = time.perf_counter()
        async with asyncio.timeout(PATIENCE):
            await manager.run(batch_size=BATCH)
        seconds = time.perf_counter() - start
        if left := await queries.queue_size():
            raise WrongWork(f"PgQueuer left jobs in its queue: {left}")
    each_ran_once(ran, jobs)
    return seconds


def enqueue(url, jobs):
    uvloop.run(install(url))
    seconds = uvloop.run(produce(url, one_at_a_time, jobs))
    uvloop.run(work_off(url, jobs))
    return jobs / seconds


def drain(url, jobs, pooled):
    uvloop.run(install(url))
    uvloop.run(produce(url, all_at_once, jobs))
    return jobs / uvloop.run(work_off(url, jobs, pooled=pooled))


async def fill_slots(url, slots, jobs):
    """Its own bound counts the jobs that it holds. So it may hold two a slot, and a semaphore lets one of them run."""
    free = asyncio.Semaphore(slots.count)
    async with connected(url) as queries:
        manager = QueueManager(queries)

        @manager.entrypoint("noop")
        async def wait(job):
            async with free:
                await slots.job(int(job.payload))
            if len(slots.ran) == jobs:
                manager.shutdown.set()

        async with asyncio.timeout(PATIENCE):
            await manager.run(batch_size=slots.count, max_concurrent_tasks=2 * slots.count)


def share_in_jobs(url, far_url, count, jobs):
    slots = Slots(count)
    uvloop.run(install(url))
    uvloop.run(produce(url, all_at_once, jobs))
    uvloop.run(fill_slots(far_url, slots, jobs))
    return slots.share_in_jobs(jobs)


def enqueue_commits(url, jobs, counting):
    uvloop.run(install(url))
    with counting(url) as commits:
        uvloop.run(produce(url, one_at_a_time, jobs))
    uvloop.run(work_off(url, jobs))
    return len(commits) / jobs


def drain_commits(url, jobs, counting):
    uvloop.run(install(url))
    uvloop.run(produce(url, all_at_once, jobs))
    with counting(url) as commits:
        uvloop.run(work_off(url, jobs))
    return len(commits) / jobs


def serve(pipe, url):
    async def main():
        async with connected(url) as queries:
            manager = QueueManager(queries)

            @manager.entrypoint("noop")
            async def report(job):
                pipe.send((int(job.payload), time.monotonic()))

            asyncio.get_running_loop().add_reader(pipe, manager.shutdown.set)
            await manager.run(batch_size=BATCH)

    uvloop.run(main())


@contextlib.contextmanager
def idle_worker(url):
    """The counterpart of `idle.idle_worker`."""

    async def enqueue(index):
        before = time.monotonic()
        await queries.enqueue("noop", b"%d" % index)
        return before

    uvloop.run(install(url))
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner, child(serve, url) as pipe:
        connection = runner.run(asyncpg.connect(url))
        queries = Queries.from_asyncpg_connection(connection)
        runner.run(enqueue(-1))
        answer(pipe)
        yield lambda index: runner.run(enqueue(index)), pipe
        pipe.send(False)
        runner.run(connection.close())
