import multiprocessing
import os
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import pytest

from tests.core.helpers import echo, noop, outcome, settle
from tplqueue import Job, JobCancelled, JobRoot, current_job


def process_pool():
    return ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn"))


@pytest.fixture(scope="module")
def processes():
    with process_pool() as pool:
        yield pool


async def test_a_thread_pool_runs_the_body_as_the_current_job(queue):
    def body():
        return threading.current_thread().name, current_job().id

    with ThreadPoolExecutor(1, thread_name_prefix="mine") as pool:
        root = JobRoot(body, executor=pool)
        assert await (await queue.enqueue(root)) == ("mine_0", root.id)
        await queue.aclose()
        assert pool.submit(int, "1").result() == 1  # the pool is still its owner's


async def test_a_process_pool_gets_results_as_arguments(queue, processes):
    jobs = [Job(os.getpid, executor=processes), Job(pow, Job(echo, 2), 10, executor=processes)]
    pid, power = await (await queue.enqueue(JobRoot(echo, jobs)))
    assert pid != os.getpid()
    assert power == 1024


async def test_a_roots_executor_does_not_cover_its_dependencies(queue, processes):
    root = JobRoot(int, Job(os.getpid), executor=processes)
    assert await (await queue.enqueue(root)) == os.getpid()


async def test_an_error_in_another_process_is_the_cause(queue, processes):
    error = await outcome(await queue.enqueue(JobRoot(int, "x", executor=processes)))
    assert isinstance(error.__cause__, ValueError)


async def test_a_body_that_cannot_be_pickled_fails_its_job(queue, processes):
    error = await outcome(await queue.enqueue(JobRoot(lambda: 1, executor=processes)))
    assert "<lambda> cannot be pickled" in str(error)


async def test_a_dead_process_fails_its_job_and_not_the_queue(queue):
    with process_pool() as pool:
        error = await outcome(await queue.enqueue(JobRoot(os._exit, 1, executor=pool)))
    assert isinstance(error.__cause__, BrokenProcessPool)
    assert await (await queue.enqueue(JobRoot(echo, 1))) == 1


async def test_an_executor_that_is_shut_down_fails_the_job(queue):
    pool = ThreadPoolExecutor(1)
    pool.shutdown()
    error = await outcome(await queue.enqueue(JobRoot(noop, executor=pool)))
    assert isinstance(error.__cause__, RuntimeError)


async def test_a_cancelled_job_still_waiting_in_its_executor_never_starts(queue, thread_gate):
    calls = []
    with ThreadPoolExecutor(1) as pool:
        pool.submit(thread_gate.hold)
        run = await queue.enqueue(JobRoot(calls.append, 1, executor=pool))
        await settle()
        run.cancel()
        await settle()
        thread_gate.open()
        assert isinstance(await outcome(run), JobCancelled)
    assert calls == []


async def test_a_job_that_its_executor_drops_still_ends(queue, thread_gate):
    pool = ThreadPoolExecutor(1)
    pool.submit(thread_gate.hold)
    run = await queue.enqueue(JobRoot(noop, executor=pool))
    await settle()
    pool.shutdown(wait=False, cancel_futures=True)
    await queue.join()
    assert "was dropped by its executor" in str(await outcome(run))
