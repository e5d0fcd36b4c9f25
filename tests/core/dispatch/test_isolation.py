"""Every attempt is a stranger to every other: it has a task and a context of its own."""

import asyncio
import contextvars
import sys

import pytest
import sentry_sdk
from sentry_sdk.integrations.asyncio import AsyncioIntegration
from sentry_sdk.transport import Transport

from tests.core.helpers import BoomError, Gate, Tries, settle
from tplqueue import FifoQueue, JobRoot, ParallelQueue, current_job

variable = contextvars.ContextVar("variable", default="unset")


@pytest.mark.parametrize("suspends", [False, True])
async def test_each_job_has_a_task_of_its_own(suspends):
    ended = []

    async def body():
        asyncio.current_task().add_done_callback(ended.append)
        if suspends:
            await asyncio.sleep(0)

    async with FifoQueue("test") as queue:
        await queue.enqueue_many([body] * 40)
    await settle()
    assert len(set(ended)) == 40


@pytest.mark.parametrize("immediate", [False, True])
async def test_a_retry_has_a_new_task_and_the_enqueuers_context(queue, immediate):
    tasks, seen = [], []

    async def body():
        tasks.append(asyncio.current_task())
        seen.append(variable.get())
        variable.set("left behind")
        if current_job().attempt < 3:
            raise BoomError

    variable.set("enqueuer")
    await (await queue.enqueue(JobRoot(body, retry=Tries(3, immediate=immediate))))
    assert (len(set(tasks)), seen) == (3, ["enqueuer"] * 3)


@pytest.mark.parametrize("set_later", [False, True])
async def test_tasks_are_made_by_the_loops_factory_even_one_that_takes_no_context(set_later):
    made, loop = [], asyncio.get_running_loop()

    def factory(loop, coroutine):
        made.append(asyncio.Task(coroutine, loop=loop))
        return made[-1]

    async def body():
        return asyncio.current_task() in made, variable.get()

    variable.set("enqueuer")
    try:
        if not set_later:
            loop.set_task_factory(factory)
        async with ParallelQueue("test") as queue:
            if set_later:
                loop.set_task_factory(factory)
            assert await (await queue.enqueue(body)) == (True, "enqueuer")
        assert loop.get_task_factory() is factory
    finally:
        loop.set_task_factory(None)


async def test_the_loop_gets_its_factory_back_when_the_last_queue_closes():
    first, second = ParallelQueue("first"), ParallelQueue("second")
    await first.__aenter__()
    await second.__aenter__()
    await first.aclose()
    await second.aclose()
    assert asyncio.get_running_loop().get_task_factory() is None


@pytest.mark.skipif(sys.version_info < (3, 12), reason="eager tasks came with Python 3.12")
async def test_an_eager_factory_runs_no_job_inside_enqueue():
    loop, ran = asyncio.get_running_loop(), []

    async def body(number):
        ran.append(number)

    loop.set_task_factory(asyncio.eager_task_factory)
    try:
        async with ParallelQueue("test", 2) as queue:
            for number in range(3_000):
                queue.enqueue_nowait(JobRoot(body, number))
            assert ran == []
    finally:
        loop.set_task_factory(None)
    assert ran == list(range(3_000))


def test_one_jobs_sentry_user_is_not_on_anothers_error():
    events = []

    class Keep(Transport):
        def capture_envelope(self, envelope):
            events.append(envelope.get_event())

    def act(user):
        sentry_sdk.set_user({"id": user}) if user else sentry_sdk.capture_exception(BoomError())

    async def act_on_loop(user):
        act(user)

    async def main():
        options = {"default_integrations": False, "integrations": [AsyncioIntegration()]}
        sentry_sdk.init("http://key@127.0.0.1:1/1", transport=Keep, **options)
        sentry_sdk.set_tag("service", "shop")
        async with FifoQueue("test") as queue:
            await queue.enqueue_many([JobRoot(fn, user) for fn in (act, act_on_loop) for user in ("ann", None)])

    try:
        contextvars.Context().run(asyncio.run, main())
    finally:
        sentry_sdk.get_client().close()
        sentry_sdk.get_global_scope().set_client(None)
    assert [(event["tags"]["service"], event.get("user")) for event in events if event] == [("shop", None)] * 2


async def test_the_await_chain_of_a_jobs_task_reaches_its_function(queue):
    gate, tasks = Gate(), []

    async def stuck_handler():
        tasks.append(asyncio.current_task())
        await gate.hold()

    await queue.enqueue(stuck_handler)
    await gate.reached()
    names, step = [], tasks[0].get_coro()
    while hasattr(step, "cr_await"):
        names.append(step.__name__)
        step = step.cr_await
    assert "stuck_handler" in names
    if sys.version_info >= (3, 14):
        assert "stuck_handler" in asyncio.format_call_graph(tasks[0])


async def test_a_job_that_cancels_its_own_task_does_not_cancel_the_next():
    async def body(number):
        if number % 2:
            await asyncio.sleep(0)
        else:
            asyncio.current_task().cancel()
        return number

    async with ParallelQueue("test", 1) as queue:
        runs = await queue.enqueue_many([JobRoot(body, number) for number in range(10)])
    assert [await run for run in runs] == list(range(10))


async def test_cancelling_tasks_before_their_first_step_costs_no_slot_and_no_job():
    loop, doomed = asyncio.get_running_loop(), iter([True] * 3)

    def factory(loop, coroutine, **options):
        task = asyncio.Task(coroutine, loop=loop, **options)
        if next(doomed, False):
            task.cancel()
        return task

    loop.set_task_factory(factory)
    try:
        async with ParallelQueue("test", 2) as queue:
            runs = [queue.enqueue_nowait(JobRoot(int, "7")) for _ in range(5)]
            assert [await run for run in runs] == [7] * 5
    finally:
        loop.set_task_factory(None)
