"""After a streak of plain functions that end at once, one thread is given several. No job may wait because of that."""

import asyncio
import itertools
import random
import sys
import threading

import pytest

from tests.core.helpers import NEVER, PATIENCE, BoomError, noop
from tplqueue import JobFailed, JobRoot, JobStatus, ParallelQueue


@pytest.fixture
async def queue(monkeypatch):
    """A queue with four slots on such a streak, which no call is slow enough to break."""
    monkeypatch.setattr("tplqueue._dispatch.threads._INSTANT", PATIENCE)
    async with ParallelQueue("test", 4) as queue:
        await queue.enqueue_many([noop] * 100)
        await queue.join()
        yield queue


async def test_functions_that_block_after_all_still_run_side_by_side(queue):
    barrier = threading.Barrier(4, timeout=PATIENCE)
    runs = await queue.enqueue_many([barrier.wait] * 12)
    assert sorted([await run for run in runs]) == [0] * 3 + [1] * 3 + [2] * 3 + [3] * 3


async def test_one_that_blocks_holds_up_neither_the_loop_nor_those_given_out_with_it(queue):
    release = threading.Event()
    slow, *quick = await queue.enqueue_many([JobRoot(release.wait, PATIENCE), *(JobRoot(abs, -n) for n in range(50))])
    assert [await run for run in quick] == list(range(50))
    release.set()
    assert await slow is True


@pytest.mark.parametrize("streak", [0, 10**9], ids=["given out together", "given out singly"])
async def test_every_slot_gets_a_thread_just_as_the_threads_go_to_rest(queue, monkeypatch, streak):
    monkeypatch.setattr("tplqueue._dispatch.threads._STREAK", streak)
    rng, barrier, interval = random.Random(8), threading.Barrier(4, timeout=PATIENCE), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        for _ in range(150):
            runs = await queue.enqueue_many([noop] * rng.randrange(6) + [barrier.wait] * 4)
            assert sorted([await run for run in runs[-4:]]) == [0, 1, 2, 3]
    finally:
        sys.setswitchinterval(interval)


async def test_functions_that_come_one_at_a_time_do_not_take_turns_on_all_the_threads(queue):
    barrier = threading.Barrier(4, timeout=PATIENCE)
    await asyncio.gather(*await queue.enqueue_many([barrier.wait] * 4))
    idents = [await (await queue.enqueue(threading.get_ident)) for _ in range(200)]
    assert sum(one == other for one, other in itertools.pairwise(idents)) > 20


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


async def test_one_with_a_timeout_gets_its_thread_though_the_loop_is_blocked_next(queue):
    began = threading.Event()
    run = queue.enqueue_nowait(JobRoot(began.set, timeout=NEVER))
    await asyncio.sleep(0)
    assert began.wait(PATIENCE)
    await run


async def test_one_that_counts_as_started_at_a_pause_gets_its_thread_at_once(queue):
    began = threading.Event()
    run = queue.enqueue_nowait(began.set)
    await asyncio.sleep(0)
    assert run.status is JobStatus.RUNNING
    queue.pause()
    assert began.wait(PATIENCE)


def at_the_next_wake(act):
    """Call `act` just after a thread's bell is rung, as a signal's handler could be."""

    def profile(frame, event, function):
        if event == "c_return" and frame.f_code.co_name == "_wake" and function.__name__ == "put":
            sys.setprofile(None)
            act()

    sys.setprofile(profile)


async def test_a_pause_in_the_middle_of_waking_a_thread_does_not_deadlock(queue):
    at_the_next_wake(queue.pause)
    assert await (await queue.enqueue(JobRoot(abs, -1))) == 1
    assert queue.statistics().paused


async def test_an_exception_in_the_middle_of_waking_a_thread_costs_no_thread(queue):
    def interrupt():
        raise BoomError

    barrier = threading.Barrier(4, timeout=PATIENCE)
    await asyncio.gather(*await queue.enqueue_many([barrier.wait] * 4))
    at_the_next_wake(interrupt)
    with pytest.raises(JobFailed):
        await (await queue.enqueue(JobRoot(noop, timeout=NEVER)))
    await asyncio.gather(*await queue.enqueue_many([barrier.wait] * 4))


async def test_no_thread_outlasts_the_queue(queue):
    await queue.aclose()
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("tplqueue-test-")]
