"""PostgreSQL across a network: the round trip that the proxy gives, and how many of them a step takes."""

import asyncio
import contextlib
import statistics
import time
from functools import partial
from urllib.parse import urlsplit

import psycopg

from tests.delay import Delay
from tests.servers import at_port
from tplqueue import Client, DataJob, DataJobRoot

from .checks import WrongWork, ran_in_order
from .children import answer, running, within
from .harness import Comparison, Unit
from .shapes import chain
from .stored import Noop, all_succeeded, worker

NEAR, FAR = 0.002, 0.02


@contextlib.contextmanager
def away(url, seconds):
    """Yield a URL that leads to the same store by a round trip of `seconds`, and the proxy."""
    with Delay(urlsplit(url).port, seconds) as proxy:
        yield at_port(url, proxy.port), proxy


def milliseconds_a_query(database, seconds, queries):
    times = []
    with (
        database.empty_store() as url,
        away(url, seconds) as (far, _),
        psycopg.connect(far, autocommit=True) as session,
    ):
        for _ in range(queries):
            start = time.perf_counter()
            session.execute("SELECT 1")
            times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def proxy(settings):
    for database in settings.on("PostgreSQL"):
        for seconds in (NEAR, FAR):
            yield Comparison(
                title=f"the proxy's real round trip, when set to {1000 * seconds:g} ms",
                unit=Unit("ms"),
                label="SELECT 1",
                ours=partial(milliseconds_a_query, database, seconds, settings.size(round(0.5 / seconds))),
                goal=None,
            )


def enqueue_chain(url, jobs):
    before = []
    for index in range(jobs - 1):
        before = [DataJob(Noop(index)).after(*before)]
    with Client(url) as client:
        client.enqueue(DataJobRoot(Noop(jobs - 1)).after(*before))


def enqueue_lane(url, jobs):
    with Client(url) as client:
        client.enqueue_many(DataJobRoot(Noop(index), lane="one") for index in range(jobs))


def serve(pipe, url, jobs, chained):
    """Stand still in the first and the last job, while the proxy's count is read. At the end, report what ran."""
    ran = []

    async def step(payload: Noop, inputs: list[int]) -> int:
        if inputs != (ran[-1:] if chained else []):
            raise WrongWork(f"job {payload.index} was given {inputs}")
        ran.append(payload.index)
        if payload.index in (0, jobs - 1):
            pipe.send("count")
            pipe.recv()
        return payload.index

    async def main():
        async with worker(url, step) as queue:
            await queue.join()

    asyncio.run(main())
    pipe.send(ran)


def trips_a_step(database, enqueue, jobs):
    counts = []
    with database.empty_store() as url, away(url, NEAR) as (far, proxy):
        within(30, enqueue, url, jobs)
        with running(serve, far, jobs, enqueue is enqueue_chain) as pipe:
            for _ in ("first", "last"):
                answer(pipe, 30)
                counts.append(proxy.round_trips())
                pipe.send("go on")
            ran_in_order(chain(jobs), answer(pipe, 30))
        all_succeeded(url, jobs)
    return (counts[1] - counts[0]) / (jobs - 1)


def round_trips(settings):
    for database in settings.on("PostgreSQL"):
        for what, enqueue in (("a step of a chain", enqueue_chain), ("the next run of a lane", enqueue_lane)):
            yield Comparison(
                title=f"PostgreSQL 2 ms away, {what}",
                unit=Unit("round trips"),
                ours=partial(trips_a_step, database, enqueue, settings.size(200)),
                goal=4,
                aim=1,
            )
