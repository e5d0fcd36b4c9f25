"""tplqueue's side of the durable benchmarks, at its default settings, on a cache of any kind."""

import asyncio
import time
from typing import ClassVar

import attrs

from tplqueue import CacheQueue, Client, DataJob, DataJobRoot, Kernel, ParallelQueue

from .checks import WrongWork, each_ran_once, steps_ran_in_order
from .harness import SLOTS, timed

BATCH = 1_000


@attrs.frozen
class Noop:
    payload_id: ClassVar[str] = "bench.noop/v1"
    index: int


def worker(url, *handlers, name="default", slots=SLOTS, **options):
    return CacheQueue(url, ParallelQueue(name, slots), kernel=Kernel(handlers), **options)


def one_at_a_time(client, indexes):
    for index in indexes:
        client.enqueue(Noop(index))


def in_batches(client, indexes, **options):
    for start in range(0, len(indexes), BATCH):
        client.enqueue_many(map(Noop, indexes[start : start + BATCH]), **options)


def chains_of_three(client, numbers):
    for number in numbers:
        first, second, third = (Noop(3 * number + offset) for offset in range(3))
        client.enqueue(DataJobRoot(third).after(DataJob(second).after(DataJob(first))))


def produce(url, how, count):
    """Return the seconds that enqueueing takes."""
    with Client(url) as client:
        client.statistics()  # The store is made before the clock starts, as the peers' are.
        start = time.perf_counter()
        how(client, range(count))
        return time.perf_counter() - start


def all_succeeded(url, jobs):
    with Client(url) as client:
        if (succeeded := client.statistics().succeeded) != jobs:
            raise WrongWork(f"{jobs} jobs ran, but {succeeded} are stored as having succeeded")


def work_off(url, *, plain=True):
    """Return the seconds that a worker takes to start, empty the queue and close, and the jobs that it ran."""
    ran = []

    def function(payload: Noop):
        ran.append(payload.index)

    async def coroutine(payload: Noop):
        ran.append(payload.index)

    queue = worker(url, function if plain else coroutine)

    async def work():
        async with queue:
            await queue.join()

    seconds = timed(work)
    all_succeeded(url, len(ran))
    return seconds, ran


def enqueue(url, jobs, how):
    seconds = produce(url, how, jobs)
    each_ran_once(work_off(url)[1], jobs)
    return jobs / seconds


def drain(url, jobs, *, plain=True):
    produce(url, in_batches, jobs)
    seconds, ran = work_off(url, plain=plain)
    each_ran_once(ran, jobs)
    return jobs / seconds


def three_steps(url, graphs):
    enqueueing = produce(url, chains_of_three, graphs)
    working, ran = work_off(url)
    steps_ran_in_order(ran, graphs)
    return graphs / (enqueueing + working)


def enqueue_commits(url, jobs, how, counting):
    produce(url, how, 0)
    with counting(url) as commits:
        produce(url, how, jobs)
    each_ran_once(work_off(url)[1], jobs)
    return len(commits) / jobs


def drain_commits(url, jobs, counting, plain):
    produce(url, in_batches, jobs)
    with counting(url) as commits:
        each_ran_once(work_off(url, plain=plain)[1], jobs)
    return len(commits) / jobs


def three_steps_commits(url, graphs, counting):
    produce(url, chains_of_three, 0)
    with counting(url) as commits:
        three_steps(url, graphs)
    return len(commits) / (3 * graphs)


async def drain_when_told(pipe, url, handle):
    """Say "ready" through the pipe, and on an answer work until the queue is empty."""
    async with worker(url, handle, paused=True) as queue:
        pipe.send("ready")
        await asyncio.to_thread(pipe.recv)
        queue.resume()
        await queue.join()
