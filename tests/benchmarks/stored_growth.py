"""Whether a stored job costs more in a larger batch, graph or set of lanes.

A worker's start and close are not timed: they would weigh more on the smaller size, and so hide growth.
"""

import asyncio
import time
from functools import partial

from tplqueue import DataJob, DataJobRoot

from .checks import WrongWork, each_ran_once, ran_in_order, steps_ran_in_order
from .durable import on_empty_store
from .growth import tenfold
from .shapes import chain, layers, unrelated
from .stored import BATCH, Noop, all_succeeded, in_batches, produce, worker


def store_and_run(url, how, jobs):
    """Return a job's share of the seconds to enqueue and run them all, their order, and the inputs of the last."""
    ran, given, last_start = [], [], 0.0

    async def note(payload: Noop, inputs: list[int]) -> int:
        nonlocal given, last_start
        ran.append(payload.index)
        given, last_start = inputs, time.perf_counter()
        return payload.index

    async def work():
        async with worker(url, note) as queue:
            start = time.perf_counter()
            await queue.join()
        return last_start - start

    seconds = produce(url, how, jobs) + asyncio.run(work())
    all_succeeded(url, jobs)
    return seconds / jobs, ran, given


def independent(url, jobs):
    seconds, ran, _ = store_and_run(url, in_batches, jobs)
    each_ran_once(ran, jobs)
    return seconds


def in_a_graph(shape, url, size):
    graph = shape(size)
    last_jobs = graph.last_jobs

    def enqueue(client, _indexes):
        jobs = []
        for index, parents in enumerate(graph.parents):
            jobs.append(DataJob(Noop(index)).after(*[jobs[parent] for parent in parents]))
        client.enqueue(DataJobRoot(Noop(size)).after(*[jobs[index] for index in last_jobs]))

    seconds, ran, given = store_and_run(url, enqueue, size + 1)
    ran_in_order(graph, ran[:-1])
    if given != last_jobs:
        raise WrongWork(f"{graph.name}: the root did not get the results of its {len(last_jobs)} dependencies")
    return seconds


def in_lanes(url, lanes):
    def enqueue(client, indexes):
        for start in range(0, len(indexes), BATCH):
            batch = indexes[start : start + BATCH]
            client.enqueue_many(DataJobRoot(Noop(index), lane=str(index // 3)) for index in batch)

    seconds, ran, _ = store_and_run(url, enqueue, 3 * lanes)
    steps_ran_in_order(ran, lanes)
    return seconds


def stored_growth(settings):
    for database in settings.databases:
        for title, few, noun, work, max_rounds in (
            ("independent jobs", 3_000, "jobs", independent, None),
            ("a chain", 200, "jobs", partial(in_a_graph, chain), None),
            ("layers", 1_000, "jobs", partial(in_a_graph, layers), None),
            ("a join that takes every result", 10_000, "jobs", partial(in_a_graph, unrelated), 1),
            ("lanes of three jobs", 1_000, "lanes", in_lanes, None),
        ):
            cost = partial(on_empty_store, database, work)
            yield tenfold(f"{database.name}, {title}", settings.size(few), noun, cost, max_rounds=max_rounds)
