"""Dask's threaded scheduler, given a bare graph, which spares it the cost of `delayed`."""

import time

from dask.task_spec import Task, TaskRef
from dask.threaded import get

from .checks import ran_in_order
from .harness import SLOTS


def rate(graph, chunksize):
    ran = []

    def body(index, *_inputs):
        ran.append(index)

    start = time.perf_counter()
    tasks = {
        f"job{index}": Task(f"job{index}", body, index, *[TaskRef(f"job{parent}") for parent in parents])
        for index, parents in enumerate(graph.parents)
    }
    get(tasks, [f"job{index}" for index in graph.last_jobs], num_workers=SLOTS, chunksize=chunksize)
    seconds = time.perf_counter() - start
    ran_in_order(graph, ran)
    return len(graph) / seconds
