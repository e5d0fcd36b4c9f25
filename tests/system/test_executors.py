"""Jobs and handlers in real process pools, and on a real Dask cluster."""

import asyncio
import functools
import multiprocessing
import os
import threading
import time
import traceback
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import pytest

from tests.core.helpers import Tries, outcome, until
from tests.system import executor_jobs as jobs
from tplqueue import (
    CacheQueue,
    Client,
    Job,
    JobFailed,
    JobRoot,
    JobStatus,
    Kernel,
    ParallelQueue,
    SerializationError,
    handler,
)
from tplqueue_adapters.events import EventQueue
from tplqueue_adapters.executors import ProcessPool

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork\\(\\) may lead to deadlocks:DeprecationWarning")


def process_pool(method):
    return ProcessPoolExecutor(2, multiprocessing.get_context(method))


def dask_client(cluster):
    from distributed import Client

    return Client(cluster, set_as_default=False)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    from distributed import LocalCluster

    with LocalCluster(
        host="127.0.0.1",
        n_workers=1,
        threads_per_worker=2,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},  # it serves HTTP regardless
        local_directory=tmp_path_factory.mktemp("dask"),
    ) as cluster:
        yield cluster


@pytest.fixture(scope="module", params=["fork", "spawn", "dask", "ours"])
def executor(request):
    if request.param == "dask":
        with dask_client(request.getfixturevalue("cluster")) as client:
            yield client.get_executor()
    else:
        with ProcessPool(2) if request.param == "ours" else process_pool(request.param) as pool:
            yield pool


@pytest.fixture
async def queue():
    async with ParallelQueue("work", 4, retry=Tries(2)) as queue:
        yield queue
        await queue.aclose(grace=0)


def kernel_with(executor, *functions):
    kernel = Kernel([jobs.Tenancy(), *(handler(functools.partial(fn), executor=executor) for fn in functions)])
    kernel.provide(jobs.Rate, jobs.Rate(10))
    return kernel


async def failure(queue, fn, *args, executor):
    """Return a job's exception and its number of attempts, having seen that the executor is unharmed."""
    root = JobRoot(fn, *args, executor=executor)
    with pytest.raises(JobFailed) as caught:
        await (await queue.enqueue(root))
    assert await (await queue.enqueue(JobRoot(abs, -1, executor=executor))) == 1
    return caught.value.__cause__, root.attempts


async def test_plain_jobs_run_elsewhere_and_pass_on_their_results(queue, executor):
    parts = [Job(os.getpid, executor=executor), Job(pow, Job(abs, -2, executor=executor), 10, executor=executor)]
    pid, power = await (await queue.enqueue(JobRoot(tuple, parts)))
    assert (pid != os.getpid(), power) == (True, 1024)


async def test_a_body_knows_its_job_and_attempt(queue, executor):
    root = JobRoot(jobs.describe_second_attempt, name="describe", executor=executor)
    assert await (await queue.enqueue(root)) == (root.id, "describe", root.id, "work", 2, False)


async def fan_out(queue):
    jobs.TENANT.set("acme")
    async with queue:
        run = await queue.enqueue(jobs.Spread(4))
        result = await run
    assert result.pop("pid") != os.getpid()
    assert result == {"total": 60, "tenant": "acme", "run": run.id}


async def test_handlers_get_services_inputs_and_middleware_and_may_fan_out(executor):
    await fan_out(ParallelQueue("work", kernel=kernel_with(executor, jobs.spread, jobs.scale, jobs.total)))


async def test_stored_jobs_get_services_inputs_and_middleware_and_may_fan_out(executor, cache_url):
    kernel = kernel_with(executor, jobs.spread, jobs.scale, jobs.total)
    await fan_out(CacheQueue(cache_url, ParallelQueue("work"), kernel=kernel))


async def test_an_event_handler_takes_an_executor(executor):
    async with EventQueue("events", kernel=kernel_with(executor)) as queue:
        queue.handler(jobs.scale, executor=executor)
        assert await (await queue.enqueue(jobs.Scale(2))) == 20


async def test_a_replayed_dead_letter_really_runs_again(executor, cache_url):
    async with CacheQueue(cache_url, ParallelQueue("work"), kernel=kernel_with(executor, jobs.fresh_failure)) as queue:
        run = await queue.enqueue(jobs.Total())
        await queue.join()
        (first,) = (await queue.info(run.id)).errors
        await asyncio.to_thread(queue.client.retry, run.id)
        await queue.join()
        (second,) = (await queue.info(run.id)).errors
    assert "in fresh_failure" in first.error.traceback
    assert str(first.error) != str(second.error)


@pytest.mark.parametrize(
    ("fn", "args", "complaint"),
    [
        (max, (1, threading.Lock()), "its argument 2, of type _thread.lock, cannot be pickled"),
        (functools.partial(dict, db=threading.Lock()), (), "its parameter 'db', of type _thread.lock, cannot be"),
        (repr, (jobs.OneWay(),), "the other process cannot unpickle its function, arguments or services"),
        (jobs.make_lock, (), "its result, of type _thread.lock, cannot be pickled"),
        (jobs.OneWay, (), "its result cannot be unpickled"),
    ],
    ids=["argument", "keyword", "argument arriving", "result", "result arriving"],
)
async def test_what_cannot_travel_is_named_and_not_retried(queue, executor, fn, args, complaint):
    error, attempts = await failure(queue, fn, *args, executor=executor)
    assert (type(error), attempts) == (SerializationError, 1)
    assert complaint in str(error)


async def test_a_service_or_middleware_that_cannot_travel_is_named(executor):
    kernel = kernel_with(executor, jobs.scale)
    kernel.provide(jobs.Rate, threading.Lock())
    async with ParallelQueue("work", kernel=kernel) as queue:
        assert "its parameter 'rate'" in str(await outcome(await queue.enqueue(jobs.Scale(1))))
    middleware = jobs.Tenancy()
    middleware.lock = threading.Lock()
    async with ParallelQueue("work", kernel=Kernel([middleware])) as queue:
        assert "Tenancy cannot be pickled" in str(await outcome(await queue.enqueue(int, executor=executor)))


async def test_an_exception_comes_back_with_its_class_and_traceback(queue, executor):
    error, attempts = await failure(queue, jobs.fail, KeyError, "gone", executor=executor)
    assert (type(error), error.args, attempts) == (KeyError, ("gone",), 2)
    assert "raise kind(*args)" in error.__cause__.traceback


@pytest.mark.parametrize(
    ("call", "text", "attempts"),
    [
        ((jobs.fail, jobs.TwoPartError, 503, "busy"), "503 busy", 2),
        ((jobs.fail, jobs.FinalTwoPartError, 404, "gone"), "404 gone", 1),
        ((jobs.fail_holding_a_lock,), "ValueError: ('held'", 2),
        ((jobs.fail, KeyboardInterrupt), "KeyboardInterrupt", 2),
    ],
    ids=["two parts", "permanent", "lock", "interrupt"],
)
async def test_an_exception_that_cannot_come_back_keeps_its_text(queue, executor, call, text, attempts):
    error, made = await failure(queue, *call, executor=executor)
    assert text in str(error)
    assert made == attempts


async def test_an_exception_outside_the_usual_hierarchy_comes_back_as_itself(queue, executor):
    error, _ = await failure(queue, jobs.fail, jobs.Signal, 3, executor=executor)
    assert (type(error), error.args) == (jobs.Signal, (3,))


@pytest.mark.parametrize("executor", ["fork", "spawn", "dask"], indirect=True)
async def test_an_attempt_that_timed_out_is_not_overlapped_by_the_next(queue, executor, tmp_path, caplog):
    await (await queue.enqueue(jobs.tenant, executor=executor))  # its processes are up
    root = JobRoot(jobs.hold_first_attempt, tmp_path, executor=executor, timeout=0.3)
    run = await queue.enqueue(root)
    try:
        await until(lambda: "has timed out" in caplog.text)
        await (await queue.enqueue(jobs.tenant, executor=executor))
        attempts = root.attempts
    finally:
        (tmp_path / "go").touch()
    await outcome(run)
    assert (attempts, root.attempts) == (1, 2)


async def test_a_forked_process_does_not_keep_the_context_of_the_job_that_forked_it(queue):
    with process_pool("fork") as pool:
        jobs.TENANT.set("acme")
        assert await (await queue.enqueue(jobs.tenant, executor=pool)) == "nobody"


@pytest.mark.parametrize("method", ["fork", "spawn"])
async def test_a_broken_pool_fails_its_job_and_the_worker_goes_on(method, cache_url):
    with process_pool(method) as pool:
        kernel = kernel_with(pool, jobs.die)
        kernel.register(jobs.scale)
        async with CacheQueue(cache_url, ParallelQueue("work", retry=Tries(1)), kernel=kernel) as queue:
            error = await outcome(await queue.enqueue(jobs.Total()))
            assert await (await queue.enqueue(jobs.Scale(2))) == 20
    assert "BrokenProcessPool: the executor of job 'executors.total' is broken" in str(error)


async def stopped_taking(queue):
    """Wait until a worker has given up on an executor and holds no job, and return its reasons."""
    async with asyncio.timeout(jobs.PATIENCE):
        while True:
            statistics = await asyncio.to_thread(queue.client.statistics)
            if not statistics.running and (broken := [worker.broken for worker in statistics.workers if worker.broken]):
                return broken[0]
            await asyncio.sleep(0.02)


def store_backlog(url, numbers):
    with Client(url, "work", kernel=Kernel([jobs.Tenancy(), jobs.fragile])) as client:
        return client.enqueue_many([jobs.Scale(number) for number in numbers])


def results(client, ids):
    return [client.result(each) for each in ids if client.info(each).status is JobStatus.SUCCEEDED]


async def finish_backlog(url, ids):
    """Have a new worker run what is left, and return the attempts of the jobs that succeeded."""
    async with CacheQueue(url, ParallelQueue("work"), kernel=Kernel([jobs.sturdy])) as queue:
        await queue.join()
        return await asyncio.to_thread(results, queue.client, ids)


async def test_one_segfault_costs_no_more_jobs_than_the_pool_has_processes(tmp_path, caplog):
    url = f"sqlite:///{tmp_path}/jobs.db"
    ids = await asyncio.to_thread(store_backlog, url, [*range(100), -1, *range(1900)])
    with process_pool("spawn") as pool:
        async with CacheQueue(url, ParallelQueue("work", 16), kernel=kernel_with(pool, jobs.fragile)) as queue:
            assert "BrokenProcessPool" in (await stopped_taking(queue))["executors.scale"]
            assert (await queue.info(ids[100])).status is JobStatus.FAILED
    assert "no longer taking ['executors.scale']" in caplog.text
    attempts = await finish_backlog(url, ids)
    assert len(attempts) >= len(ids) - 2
    assert set(attempts) == {1}


def shut_down(pool):
    pool.shutdown()
    return pool


@pytest.mark.parametrize(
    "make",
    [
        lambda: shut_down(process_pool("spawn")),
        lambda: shut_down(ThreadPoolExecutor(1)),
        lambda: ThreadPoolExecutor(1, initializer=jobs.fail, initargs=(OSError,)),
        lambda: ProcessPool(1, initializer=jobs.fail, initargs=(OSError,)),
    ],
    ids=["processes shut down", "threads shut down", "initializer fails", "no process starts"],
)
async def test_an_executor_that_starts_nothing_charges_nothing(make, cache_url):
    ids = await asyncio.to_thread(store_backlog, cache_url, range(20))
    with make() as pool:
        async with CacheQueue(cache_url, ParallelQueue("work", 4), kernel=kernel_with(pool, jobs.fragile)) as queue:
            assert list(await stopped_taking(queue)) == ["executors.scale"]
    assert await finish_backlog(cache_url, ids) == [1] * 20


async def test_the_attempt_that_breaks_a_pool_and_those_after_it_say_so(queue):
    with process_pool("fork") as pool:
        for root in (JobRoot(os._exit, 1), JobRoot(abs, 1)):
            error = await outcome(await queue.enqueue(root, executor=pool, retry=Tries(1)))
            assert type(error.__cause__) is BrokenProcessPool
            assert "fails every attempt until it is replaced" in str(error)


async def test_dask_takes_a_closure_and_returns_a_local_class(queue, cluster):
    class Local:
        number = 7

    with dask_client(cluster) as client:
        result = await (await queue.enqueue(lambda: Local(), executor=client.get_executor()))  # noqa: PLW0108
    assert type(result) is Local


async def test_a_job_fails_when_its_dask_client_closes(queue, cluster, tmp_path):
    with dask_client(cluster) as client:
        run = await queue.enqueue(JobRoot(jobs.hold_first_attempt, tmp_path, executor=client.get_executor()))
        await until((tmp_path / "began 1").exists)
    error = await outcome(run)
    (tmp_path / "go").touch()
    assert isinstance(error, JobFailed)


async def test_a_handler_that_holds_the_gil_past_its_lease_keeps_it_in_a_process(cache_url, tmp_path):
    spawn, journal = multiprocessing.get_context("spawn"), tmp_path / "journal"
    ready, done = spawn.Event(), spawn.Event()
    rival = spawn.Process(target=jobs.rival, args=(cache_url, journal, ready, done))
    rival.start()
    try:
        with process_pool("spawn") as pool:
            kernel = kernel_with(pool, jobs.hog)
            async with CacheQueue(cache_url, ParallelQueue("work", 1), kernel=kernel, lease=jobs.LEASE) as queue:
                assert await asyncio.to_thread(ready.wait, jobs.PATIENCE)
                await (await queue.enqueue(jobs.Hog(journal)))
    finally:
        done.set()
        rival.join()
    assert (journal.read_text(), rival.exitcode) == ("started\n", 0)


@pytest.mark.parametrize("grouped", [False, True])
async def test_a_snooze_comes_back_from_an_executor_and_spends_no_attempt(queue, executor, grouped):
    root = JobRoot(jobs.snooze_twice, grouped, executor=executor)
    attempt, snoozes, enqueued_at = await (await queue.enqueue(root))
    assert (attempt, snoozes, root.attempts) == (1, 2, 1)
    assert 0 < time.time() - enqueued_at < jobs.PATIENCE


async def test_a_snooze_hides_no_failure_in_its_group(queue, executor):
    error, _ = await failure(queue, jobs.snooze_and_fail, executor=executor)
    assert "a real failure" in "".join(traceback.format_exception(error))
