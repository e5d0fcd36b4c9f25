import asyncio
import threading
from concurrent import futures
from contextvars import ContextVar

import pytest

from tests.core.helpers import PATIENCE, BoomError, boom, echo, noop
from tplqueue import (
    BlockingQueue,
    CancelToken,
    GraphError,
    Job,
    JobFailed,
    JobRoot,
    JobStatus,
    ParallelQueue,
    QueueClosed,
    QueueFull,
)


def blocking(*args, **options):
    return BlockingQueue(ParallelQueue("test", *args, **options))


def test_a_run_is_a_future_with_an_id_and_a_status():
    root = JobRoot(str, Job(echo, 1))
    with blocking() as queue:
        run = queue.enqueue(root)
        assert isinstance(run, futures.Future)
        assert run.result(PATIENCE) == "1"
        assert (run.id, run.status) == (root.id, JobStatus.SUCCEEDED)


def test_a_failure_is_the_futures_exception():
    with blocking() as queue:
        error = queue.enqueue(boom).exception(PATIENCE)
    assert isinstance(error, JobFailed)
    assert isinstance(error.__cause__, BoomError)


def test_runs_work_with_as_completed():
    with blocking() as queue:
        runs = queue.enqueue_many(JobRoot(echo, n) for n in range(20))
        assert sorted(run.result() for run in futures.as_completed(runs, PATIENCE)) == [*range(20)]


@pytest.mark.parametrize("by_token", [False, True])
def test_a_running_future_can_be_cancelled(by_token):
    started, token = threading.Event(), CancelToken()

    async def forever():
        started.set()
        await asyncio.Event().wait()

    with blocking() as queue:
        run = queue.enqueue(forever, token=token)
        assert started.wait(PATIENCE)
        (token if by_token else run).cancel()
        assert futures.wait([run], PATIENCE).done == {run}
    assert run.cancelled()
    assert run.status is JobStatus.CANCELLED


def test_it_has_the_control_calls_of_a_queue(recorder):
    with blocking(capacity=2) as queue:
        queue.subscribe(recorder)
        queue.pause()
        runs = [queue.enqueue_fifo(noop), queue.enqueue_nowait(noop)]
        with pytest.raises(QueueFull):
            queue.enqueue_nowait(noop)
        assert queue.statistics().runs == 2
        queue.resume()
        queue.join()
        assert all(run.done() for run in runs)
    assert len(recorder.events) == 6


def test_many_threads_share_a_small_queue():
    with blocking(2, capacity=2) as queue, futures.ThreadPoolExecutor(6) as pool:
        runs = list(pool.map(lambda n: queue.enqueue(JobRoot(echo, n)), range(200)))
    assert [run.result(0) for run in runs] == list(range(200))


def test_a_job_sees_the_calling_threads_context():
    user = ContextVar("user")
    with blocking() as queue:
        user.set("ann")
        assert queue.enqueue(user.get).result(PATIENCE) == "ann"


def test_leaving_drains_and_leaves_no_thread():
    threads = set(threading.enumerate())
    with blocking(paused=True) as queue:
        run = queue.enqueue(JobRoot(int, "1"))
    assert run.result(0) == 1
    assert set(threading.enumerate()) <= threads
    with pytest.raises(QueueClosed):
        queue.enqueue(noop)


def test_leaving_by_an_exception_cancels():
    runs = []

    def main():
        with blocking(paused=True) as queue:
            runs.append(queue.enqueue(noop))
            raise BoomError

    with pytest.raises(BoomError):
        main()
    assert runs[0].cancelled()


def test_a_job_that_waits_for_its_own_queue_gets_an_explanation_not_a_hang():
    with blocking(1, capacity=1) as queue:
        run = queue.enqueue(lambda: queue.enqueue(noop).result(PATIENCE))
        assert isinstance(run.exception(2 * PATIENCE).__cause__, GraphError)


def test_a_coroutine_job_can_enqueue_through_the_blocking_queue():
    async def parent():
        return [queue.enqueue(JobRoot(echo, 1))]

    with blocking(1, capacity=1) as queue:
        (child,) = queue.enqueue(parent).result(PATIENCE)
        assert child.result(PATIENCE) == 1
