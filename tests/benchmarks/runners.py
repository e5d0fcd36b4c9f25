"""Run a graph, with `body(i)` as job `i`. Building it is part of the work."""

import asyncio
import graphlib
from collections import deque
from functools import partial

from tplqueue import Job, JobRoot, ParallelQueue

from .harness import SLOTS

GRAPHLIB = "graphlib with asyncio tasks"


async def nothing():
    pass


async def on_tplqueue(graph, body):
    jobs = []
    for index, parents in enumerate(graph.parents):
        job = Job(body, index)
        if parents:
            job.after(*[jobs[parent] for parent in parents])
        jobs.append(job)
    root = JobRoot(nothing).after(*[jobs[index] for index in graph.last_jobs])
    async with ParallelQueue("bench", SLOTS) as queue:
        run = await queue.enqueue(root)
        await run


async def on_graphlib(graph, body):
    """Start a task only when a slot is free, which spares a semaphore and `asyncio.wait`."""
    sorter = graphlib.TopologicalSorter(dict(enumerate(graph.parents)))
    sorter.prepare()
    ready = deque()
    running = set()
    finished = asyncio.Event()

    def fill_slots():
        ready.extend(sorter.get_ready())
        while ready and len(running) < SLOTS:
            index = ready.popleft()
            task = asyncio.create_task(body(index))
            task.add_done_callback(partial(on_done, index))
            running.add(task)
        if not running:
            finished.set()

    def on_done(index, task):
        running.remove(task)
        sorter.done(index)
        fill_slots()

    fill_slots()
    await finished.wait()
