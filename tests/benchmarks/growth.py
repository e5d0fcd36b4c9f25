"""Whether a job in memory costs more when there is ten times as much of something."""

import asyncio
import gc
import time
from functools import partial

from tplqueue import JobRoot, ParallelQueue

from . import graphs, noop
from .checks import WrongWork, each_ran_once, steps_ran_in_order
from .harness import SLOTS, Comparison, Unit, timed
from .runners import nothing, on_tplqueue
from .shapes import chain, fan_in, layers

FAR_OFF = 24 * 3600


def compared(title, few, many, noun, contender, **options):
    """Compare the seconds that a job costs, given `contender(size)`, which returns a function that measures them."""

    def in_microseconds(size):
        seconds = contender(size)
        return lambda: 1e6 * seconds()

    return Comparison(
        title=title,
        unit=Unit("µs/job"),
        label=f"{many:,} {noun}",
        ours=in_microseconds(many),
        peers={f"{few:,} {noun}": in_microseconds(few)},
        goal=1.5,
        **options,
    )


def tenfold(title, few, noun, cost, **options):
    return compared(title, few, 10 * few, noun, lambda size: partial(cost, size), **options)


def independent(jobs):
    return 1 / noop.rate(noop.on_tplqueue, jobs)


def in_a_graph(shape, jobs):
    return 1 / graphs.rate(on_tplqueue, shape(jobs))


def in_lanes(lanes):
    ran = []

    async def body(index):
        ran.append(index)

    async def work():
        async with ParallelQueue("bench", SLOTS, capacity=None, paused=True) as queue:
            for index in range(3 * lanes):
                await queue.enqueue(JobRoot(body, index), lane=str(index // 3))
            queue.resume()

    seconds = timed(work)
    steps_ran_in_order(ran, lanes)
    return seconds / (3 * lanes)


async def among(others, jobs, *, finished=False, **options):
    """Time jobs that overtake others, which were enqueued with `options`, or that follow others which have finished."""
    ran, all_ran = [], asyncio.Event()

    async def body(index):
        ran.append(index)
        if len(ran) == jobs:
            all_ran.set()
            queue.pause()

    async with ParallelQueue("bench", SLOTS, capacity=None, paused=not finished) as queue:
        runs = [await queue.enqueue(JobRoot(nothing), **options) for _ in range(others)]
        if finished:
            await queue.join()
            queue.pause()
        gc.collect()
        start = time.perf_counter()
        for index in range(jobs):
            await queue.enqueue(JobRoot(body, index))
        queue.resume()
        await all_ran.wait()
        seconds = time.perf_counter() - start
        if (ended := queue.statistics().succeeded) > jobs + (others if finished else SLOTS):
            raise WrongWork(f"{ended} jobs have ended, but {others} should have stayed behind the {jobs} timed ones")
        for run in runs:
            run.cancel()
    each_ran_once(ran, jobs)
    return seconds / jobs


def growth(settings):
    jobs = settings.size(20_000)
    yield tenfold("in memory, independent jobs", jobs, "jobs", independent)
    for name, shape in (("a chain", chain), ("a fan-in", fan_in), ("layers", layers)):
        yield tenfold(f"in memory, {name}", jobs, "jobs", partial(in_a_graph, shape))
    yield tenfold("in memory, lanes of three jobs", settings.size(5_000), "lanes", in_lanes)
    for noun, options in (
        ("waiting", {"priority": -1}),
        ("delayed", {"delay": FAR_OFF}),
        ("finished", {"finished": True}),
    ):
        title = f"in memory, {jobs:,} jobs among {noun} ones"
        yield tenfold(title, jobs, noun, lambda others, options=options: asyncio.run(among(others, jobs, **options)))
