"""Several worker processes on one store."""

import asyncio
import contextlib
import time
from functools import partial

from .checks import each_ran_once
from .children import answer, child
from .harness import JOBS_PER_SECOND, Comparison
from .stored import Noop, all_succeeded, drain_when_told, in_batches, produce

WAIT = 0.05


def serve(pipe, url, wait):
    """Empty the queue when told to, and report the jobs that ran here and when the last of them ended."""
    ran, last_end = [], 0.0

    async def note(payload: Noop):
        nonlocal last_end
        if wait:
            await asyncio.sleep(wait)
        ran.append(payload.index)
        last_end = time.monotonic()

    asyncio.run(drain_when_told(pipe, url, note))
    pipe.send((ran, last_end))


def rate(database, workers, jobs, wait=0):
    with database.empty_store() as url, contextlib.ExitStack() as stack:
        produce(url, in_batches, jobs)
        pipes = [stack.enter_context(child(serve, url, wait)) for _ in range(workers)]
        for pipe in pipes:
            answer(pipe)
        start = time.monotonic()
        for pipe in pipes:
            pipe.send("go")
        shares, ends = zip(*map(answer, pipes), strict=True)
        all_succeeded(url, jobs)
    each_ran_once([index for share in shares for index in share], jobs)
    return jobs / (max(ends) - start)


def fleet(settings):
    each, jobs = settings.size(500), settings.size(20_000)
    for database in settings.databases:
        if not database.serves_a_fleet:
            continue
        yield Comparison(
            title=f"{database.name}, jobs that wait {1000 * WAIT:g} ms, {each:,} for each worker",
            unit=JOBS_PER_SECOND,
            label="8 workers",
            ours=partial(rate, database, 8, 8 * each, WAIT),
            peers={"1 worker": partial(rate, database, 1, each, WAIT)},
            goal=7,
        )
        yield Comparison(
            title=f"{database.name}, workers share {jobs:,} no-op coroutines",
            unit=JOBS_PER_SECOND,
            label="4 workers",
            ours=partial(rate, database, 4, jobs),
            references={"2 workers": partial(rate, database, 2, jobs), "1 worker": partial(rate, database, 1, jobs)},
            goal=None,
        )
