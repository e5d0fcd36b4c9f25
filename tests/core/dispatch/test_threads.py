"""The threads that plain functions run on."""

import asyncio
import random
import sys
import threading

import pytest

from tests.core.helpers import NEVER, PATIENCE, BoomError, noop, until
from tplqueue import JobFailed, JobRoot


def job_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("tplqueue-test-")]


async def test_functions_that_block_run_side_by_side(queue):
    barrier = threading.Barrier(4, timeout=PATIENCE)
    runs = await queue.enqueue_many([barrier.wait] * 12)
    assert sorted([await run for run in runs]) == [0] * 3 + [1] * 3 + [2] * 3 + [3] * 3


async def test_one_that_blocks_holds_up_neither_the_loop_nor_the_others(queue):
    release = threading.Event()
    slow, *quick = await queue.enqueue_many([JobRoot(release.wait, PATIENCE), *(JobRoot(abs, -n) for n in range(50))])
    assert [await run for run in quick] == list(range(50))
    release.set()
    assert await slow is True


@pytest.mark.parametrize("longest_idle", [0.0002, NEVER], ids=["just as idle ones exit", "from among those asleep"])
async def test_every_slot_gets_a_thread(queue, monkeypatch, longest_idle):
    monkeypatch.setattr("tplqueue._dispatch.threads._LONGEST_IDLE", longest_idle)
    rng, barrier, interval = random.Random(8), threading.Barrier(4, timeout=PATIENCE), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        for _ in range(150):
            runs = await queue.enqueue_many([noop] * rng.randrange(6) + [barrier.wait] * 4)
            assert sorted([await run for run in runs[-4:]]) == [0, 1, 2, 3]
    finally:
        sys.setswitchinterval(interval)


async def test_idle_threads_exit(queue, monkeypatch):
    monkeypatch.setattr("tplqueue._dispatch.threads._LONGEST_IDLE", 0.01)
    barrier = threading.Barrier(4, timeout=PATIENCE)
    await asyncio.gather(*await queue.enqueue_many([barrier.wait] * 4))
    await until(lambda: not job_threads())
    assert await (await queue.enqueue(JobRoot(abs, -1))) == 1


async def test_each_gets_its_own_outcome_and_none_runs_on_the_loop(queue):
    def body(number):
        if number % 3 == 0:
            raise IndexError(number) if number % 2 else BoomError(number)
        return number, threading.current_thread() is threading.main_thread()

    runs = await queue.enqueue_many([JobRoot(body, number) for number in range(300)])
    for number, outcome in enumerate(await asyncio.gather(*runs, return_exceptions=True)):
        if number % 3:
            assert outcome == (number, False)
        else:
            assert type(outcome) is JobFailed and outcome.__cause__.args == (number,)


async def test_no_thread_outlasts_the_queue(queue):
    await queue.enqueue_many([noop] * 100)
    await queue.aclose()
    assert not job_threads()
