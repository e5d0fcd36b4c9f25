"""A loop that never rests, and is never blocked, must not starve the threads that run jobs."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.core.helpers import crunch_until, noop
from tplqueue import JobRoot
from tplqueue._dispatch.gil import make_way


@pytest.fixture
def turns(monkeypatch):
    """Each time that the loop made way. Counted, since a starved thread may still get its turn in time, by luck."""
    turns = []
    monkeypatch.setattr("tplqueue._dispatch.gil.make_way", lambda: turns.append(make_way()))
    return turns


@pytest.mark.parametrize("in_executor", [False, True])
async def test_a_busy_loop_makes_way_while_a_plain_function_runs(queue, turns, in_executor):
    with ThreadPoolExecutor(1) as pool:
        for _ in range(2):
            enough = threading.Event()
            turns.clear()
            run = await queue.enqueue(JobRoot(enough.wait, executor=pool if in_executor else None))
            await crunch_until(lambda: len(turns) >= 5)
            enough.set()
            await run
            assert len(turns) >= 5
            await asyncio.sleep(0.1)  # in which it stops watching


async def test_the_loop_is_left_alone_once_no_job_is_running(queue, turns):
    await (await queue.enqueue(noop))
    turns.clear()
    until = time.monotonic() + 0.2
    await crunch_until(lambda: time.monotonic() > until)
    assert not turns


async def test_a_busy_queue_makes_way_for_its_observers(queue, turns):
    queue.subscribe(noop)
    await (await queue.enqueue(JobRoot(crunch_until, lambda: len(turns) >= 5)))
    assert len(turns) >= 5
