"""Jobs may share an asyncio task, but only as long as no job could tell."""

import asyncio
import contextvars
import sys
import weakref

import pytest

from tplqueue import JobRoot, ParallelQueue


async def run_all(body, jobs=40):
    async with ParallelQueue("test", 1) as queue:
        runs = await queue.enqueue_many([JobRoot(body, index) for index in range(jobs)])
    return [await run for run in runs]


async def never():
    pass


async def for_a_turn():
    await asyncio.sleep(0)


async def on_a_future():
    future = asyncio.get_running_loop().create_future()
    future.get_loop().call_soon(future.set_result, None)
    await future


async def until_a_timeout():
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0):
            await asyncio.Event().wait()


@pytest.fixture(params=[never, for_a_turn, on_a_future, until_a_timeout])
def suspend(request):
    return request.param


@pytest.mark.parametrize("suspend", [never, for_a_turn, on_a_future])
async def test_jobs_that_leave_their_task_alone_share_it(suspend):
    async def body(index):
        await suspend()
        return id(asyncio.current_task())

    assert len(set(await run_all(body, 200))) == 1


@pytest.mark.parametrize("registry", [dict, weakref.WeakKeyDictionary])
async def test_state_that_is_scoped_to_a_task_does_not_reach_the_next_job(registry, suspend):
    sessions = registry()

    async def body(index):
        own = sessions.setdefault(asyncio.current_task(), index)
        await suspend()
        return own

    assert await run_all(body) == list(range(40))


async def test_a_monitor_that_lists_the_tasks_cannot_hide_a_jobs_reference():
    sessions, listed = {}, []

    async def body(index):
        own = sessions.setdefault(asyncio.current_task(), index)
        listed.clear()
        return own

    async with ParallelQueue("test", 1) as queue:
        runs = [queue.enqueue_nowait(JobRoot(body, index)) for index in range(5)]
        listed += asyncio.all_tasks()
    assert [await run for run in runs] == list(range(5))


async def test_jobs_run_though_every_task_is_listed_at_every_turn():
    async with ParallelQueue("test", 1) as queue:
        runs = [queue.enqueue_nowait(JobRoot(never)) for _ in range(5)]
        for _ in range(50):
            asyncio.all_tasks()
            await asyncio.sleep(0)
        assert all(run.status.finished for run in runs)


async def test_an_attribute_or_name_given_to_a_task_does_not_reach_the_next_job(suspend):
    async def body(index):
        task = asyncio.current_task()
        found = getattr(task, "session", None), task.get_name()
        if index % 2:
            task.session = index
        else:
            task.set_name("renamed")
        await suspend()
        return found

    assert await run_all(body) == [(None, "tplqueue-test")] * 40


async def test_a_job_that_follows_its_task_is_the_last_to_use_it(suspend):
    finished = []

    async def body(index):
        asyncio.current_task().add_done_callback(finished.append)
        await suspend()

    await run_all(body)
    await asyncio.sleep(0)
    assert len(set(finished)) == 40


@pytest.mark.parametrize("takes_it_back", [False, True])
async def test_a_job_that_cancels_its_own_task_does_not_cancel_the_next(takes_it_back):
    async def body(index):
        if index % 2:
            await asyncio.sleep(0)
        else:
            asyncio.current_task().cancel()
            if takes_it_back:
                asyncio.current_task().uncancel()
        return index

    assert await run_all(body) == list(range(40))


async def test_a_job_keeps_its_context_and_task_across_suspensions():
    variable = contextvars.ContextVar("variable", default=None)

    async def body(index):
        task, before = asyncio.current_task(), variable.get()
        variable.set(index)
        await until_a_timeout()
        return before, variable.get(), asyncio.current_task() is task, sys.exception()

    assert await run_all(body) == [(None, index, True, None) for index in range(40)]


async def test_cancelling_every_task_before_it_starts_costs_no_slot_and_no_job():
    async with ParallelQueue("test", 2) as queue:
        before = asyncio.all_tasks()
        runs = [queue.enqueue_nowait(JobRoot(int, "7")) for _ in range(5)]
        for task in asyncio.all_tasks() - before:
            task.cancel()
        assert [await run for run in runs] == [7] * 5
