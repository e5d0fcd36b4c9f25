"""`ProcessPool`, with real processes and signals."""

import asyncio
import contextlib
import functools
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import psutil
import pytest

from tests.core.helpers import Recorder, Tries, outcome
from tests.system import executor_jobs
from tests.system import pool_jobs as jobs
from tplqueue import CacheQueue, JobCancelled, JobRoot, Kernel, ParallelQueue, Progress, StoredError, handler
from tplqueue_adapters.events import EventQueue
from tplqueue_adapters.executors import ProcessDied, ProcessPool


@pytest.fixture(scope="module")
def shared_pool():
    with ProcessPool(1) as pool:
        yield pool


@pytest.fixture
def pool(shared_pool):
    """A pool whose process is up, so that no test waits for its start."""
    shared_pool.submit(jobs.leak, 0).result()
    return shared_pool


@pytest.fixture
async def queue():
    async with ParallelQueue("work", 4) as queue:
        yield queue
        await queue.aclose(grace=0)


def wait_for(condition):
    deadline = time.monotonic() + jobs.PATIENCE / 2
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def announced(folder):
    wait_for((folder / "pids").exists)
    return [int(pid) for pid in (folder / "pids").read_text().split()]


def alive(pids):
    found = []
    for pid in pids:
        with contextlib.suppress(psutil.NoSuchProcess):
            found += [] if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE else [pid]
    return found


def in_pool(pool, fn, **options):
    return Kernel([handler(functools.partial(fn), executor=pool, **options)])


@pytest.mark.parametrize("fn", [jobs.hang_with_a_detached_child, jobs.hang_on_the_loop])
async def test_a_cancel_kills_the_job_with_its_children(queue, pool, tmp_path, fn):
    run = await queue.enqueue(JobRoot(fn, tmp_path, executor=pool))
    pids = await asyncio.to_thread(announced, tmp_path)
    run.cancel()
    async with asyncio.timeout(jobs.PATIENCE / 2):
        assert isinstance(await outcome(run), JobCancelled)
    assert alive(pids) == []


async def test_a_job_that_timed_out_is_killed_and_retried(queue, pool, caplog):
    root = JobRoot(jobs.hang_once, executor=pool, timeout=0.5, retry=Tries(100))
    async with asyncio.timeout(jobs.PATIENCE / 2):
        assert await (await queue.enqueue(root)) > 1
    assert "keeps its slot" not in caplog.text


async def test_a_stored_job_that_timed_out_is_killed(pool, cache_url, tmp_path):
    async with CacheQueue(cache_url, ParallelQueue("work"), kernel=in_pool(pool, jobs.hang, timeout=2)) as queue:
        assert "timed out after 2 s" in str(await outcome(await queue.enqueue(jobs.Hang(tmp_path))))
        assert alive(announced(tmp_path)) == []


async def test_a_timeout_counts_neither_the_wait_for_a_process_nor_its_start_nor_imports(queue):
    with ProcessPool(1, initializer=time.sleep, initargs=[1.1]) as pool:
        roots = [JobRoot(bool, jobs.SlowToLoad(1.1), executor=pool, timeout=1), JobRoot(int, executor=pool, timeout=1)]
        assert [await run for run in [await queue.enqueue(root) for root in roots]] == [False, 0]


@pytest.mark.parametrize("cache_url", ["sqlite"], indirect=True)
def test_a_supervisor_neither_kills_nor_charges_a_job_that_waits_for_a_process(fleet, tmp_path):
    first = fleet.client.enqueue(jobs.Wait(tmp_path))
    worker = fleet.start("tests.system.pool_jobs", grace=0.2)
    pids = announced(tmp_path)
    waiting = fleet.client.enqueue(jobs.Wait(tmp_path), timeout=1)
    wait_for(lambda: fleet.client.info(waiting).status.name == "RUNNING")
    time.sleep(3)  # past its timeout, the grace, and the time after which it would be listed as stuck
    assert [each.stuck for each in fleet.client.statistics().workers] == [()]
    assert alive(pids) == pids, worker.log
    (tmp_path / "go").touch()
    assert [fleet.client.result(run, jobs.PATIENCE)["attempt"] for run in (first, waiting)] == [1, 1]


async def test_a_process_that_never_finishes_starting_fails_its_job(queue):
    with ProcessPool(1, initializer=time.sleep, initargs=[jobs.PATIENCE], start_timeout=0.1) as pool:
        error = (await outcome(await queue.enqueue(int, executor=pool))).__cause__
    assert isinstance(error, BrokenProcessPool)
    assert "start_timeout of 0.1 s" in str(error)


async def test_an_import_that_never_ends_fails_its_job(queue, pool, monkeypatch):
    (process,) = pool._processes
    monkeypatch.setattr(process, "_start_timeout", 0.1)  # only now, since a real start may take any time
    run = await queue.enqueue(JobRoot(bool, jobs.SlowToLoad(jobs.PATIENCE), executor=pool))
    assert "start_timeout of 0.1 s" in str((await outcome(run)).__cause__)


async def test_an_event_handler_is_killed_when_its_queue_closes(pool, tmp_path):
    async with EventQueue("events") as queue:
        queue.handler(functools.partial(jobs.hang), executor=pool)
        await queue.enqueue(jobs.Hang(tmp_path))
        pids = await asyncio.to_thread(announced, tmp_path)
        await queue.aclose(grace=0)
    wait_for(lambda: not alive(pids))


async def test_cancelling_a_job_that_waits_for_a_process_kills_nothing(queue, pool, tmp_path):
    running = await queue.enqueue(JobRoot(jobs.wait, jobs.Wait(tmp_path), executor=pool))
    await asyncio.to_thread(announced, tmp_path)
    waiting = await queue.enqueue(JobRoot((tmp_path / "ran").touch, executor=pool))
    await asyncio.to_thread(wait_for, lambda: pool._waiting)
    waiting.cancel()
    assert isinstance(await outcome(waiting), JobCancelled)
    (tmp_path / "go").touch()
    assert (await running)["attempt"] == 1
    await (await queue.enqueue(int, executor=pool))
    assert not (tmp_path / "ran").exists()


async def test_a_crash_fails_that_attempt_alone_and_says_why(queue, tmp_path):
    crashes = {
        "killed by SIGSEGV": JobRoot(executor_jobs.segfault),
        "killed by SIGKILL": JobRoot(jobs.kill_self, signal.SIGKILL),
        "exited with status 3": JobRoot(os._exit, 3),
    }
    with ProcessPool(2) as pool:
        neighbour = await queue.enqueue(JobRoot(jobs.wait, jobs.Wait(tmp_path), executor=pool))
        try:
            for cause, root in crashes.items():
                error = (await outcome(await queue.enqueue(root, executor=pool))).__cause__
                assert (type(error), str(error).endswith(cause)) == (ProcessDied, True)
        finally:
            (tmp_path / "go").touch()
        assert (await neighbour)["attempt"] == 1


def test_a_crash_takes_the_calls_forks_with_it(pool, tmp_path):
    assert pool.submit(jobs.die_leaving_a_fork, tmp_path).exception(jobs.PATIENCE / 2).exitcode == 1
    wait_for(lambda: not alive(announced(tmp_path)))


def test_a_process_that_died_while_idle_fails_no_call(pool):
    pid = pool.submit(os.getpid).result()
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not alive([pid]))
    assert pool.submit(os.getpid).result() != pid


async def test_progress_reaches_observers_and_is_checked_in_the_job(queue, pool):
    queue.subscribe(recorder := Recorder())
    error = await outcome(await queue.enqueue(JobRoot(jobs.report, 1, 2, float("nan"), executor=pool)))
    await queue.aclose()
    assert [event.progress for event in recorder.events if event.progress][-1] == Progress(2, 3)
    assert "in report" in error.__cause__.__cause__.traceback


def test_a_process_is_replaced_after_max_jobs():
    with ProcessPool(1, max_jobs=2) as pool:
        first, second, third = pool.map(jobs.leak, [0, 0, 0])
    assert first == second != third
    assert alive([first, third]) == []


def test_a_process_is_replaced_once_it_outgrows_max_memory():
    with ProcessPool(1, max_memory=150_000_000) as pool:
        first, second, third = pool.map(jobs.leak, [0, 150_000_000, 0])
    assert first == second != third


def test_it_is_a_plain_executor(pool):
    assert pool.submit(int, "11", base=2).result() == 3
    error = pool.submit(executor_jobs.fail, KeyError, "gone").exception()
    assert (type(error), "raise kind(*args)" in error.__cause__.traceback) == (KeyError, True)
    error = pool.submit(executor_jobs.fail, executor_jobs.TwoPartError, 503, "busy").exception()
    assert (type(error), "503 busy" in str(error)) == (StoredError, True)


def test_what_does_not_survive_pickling_fails_its_call_and_spares_the_process(pool):
    pid = pool.submit(os.getpid).result()
    calls = [
        (repr, threading.Lock()),
        (repr, executor_jobs.OneWay()),
        (executor_jobs.make_lock,),
        (executor_jobs.OneWay,),
    ]
    assert [type(pool.submit(*call).exception()) for call in calls] == [TypeError, ValueError, TypeError, ValueError]
    assert pool.submit(os.getpid).result() == pid


def test_a_shutdown_finishes_the_running_call_and_may_cancel_the_rest(tmp_path):
    with ProcessPool(1) as pool:
        running, waiting = pool.submit(jobs.wait, jobs.Wait(tmp_path)), pool.submit(int)
        pids = announced(tmp_path)
        pool.shutdown(wait=False, cancel_futures=True)
        (tmp_path / "go").touch()
    assert (running.exception(0), waiting.cancelled(), alive(pids)) == (None, True, [])
    with pytest.raises(RuntimeError, match="shut down"):
        pool.submit(int)


def test_an_initializer_may_be_given_a_queue():
    shared = multiprocessing.get_context("spawn").SimpleQueue()
    with ProcessPool(1, initializer=jobs.keep, initargs=[shared]) as pool:
        pool.submit(jobs.put_in_the_kept_queue, 7).result()
    assert shared.get() == 7


def test_a_pool_that_cannot_start_a_process_says_why():
    with ProcessPool(1, initializer=executor_jobs.fail, initargs=[OSError, "no disk"]) as pool:
        error = pool.submit(int).exception()
    assert (type(error), str(error)) == (BrokenProcessPool, "the pool cannot start a process: OSError: no disk")


def test_a_pool_starts_nothing_until_it_is_needed():
    before = (set(threading.enumerate()), set(multiprocessing.active_children()))
    with ProcessPool(4):
        assert set(threading.enumerate()) <= before[0]
        assert set(multiprocessing.active_children()) <= before[1]


@pytest.mark.parametrize("option", ["max_workers", "max_jobs", "max_memory"])
def test_a_limit_of_zero_is_refused(option):
    with pytest.raises(ValueError, match=option):
        ProcessPool(**{option: 0})


def run_program(code, folder):
    start = "import os, sys, pathlib; from tests.system import pool_jobs as jobs; folder = pathlib.Path(sys.argv[1])\n"
    return subprocess.Popen([sys.executable, "-c", start + code, folder], cwd=Path(__file__).parents[2], stdin=-1)


@pytest.mark.parametrize(("ending", "status"), [("pass", 0), ("os.kill(os.getpid(), 9)", -9)], ids=["exit", "kill"])
def test_a_hung_call_and_its_children_end_with_the_program(tmp_path, ending, status):
    with run_program(
        f"jobs.pool.submit(jobs.hang, jobs.Hang(folder)); sys.stdin.read(); {ending}", tmp_path
    ) as program:
        pids = announced(tmp_path)
        program.stdin.close()
        assert program.wait(jobs.PATIENCE / 2) == status
    wait_for(lambda: not alive(pids))


def test_a_fork_gets_processes_of_its_own(tmp_path):
    code = """
parents = jobs.pool.submit(os.getpid).result()
if not os.fork():
    os._exit(jobs.pool.submit(os.getppid).result(30) != os.getpid())
sys.exit(os.wait()[1] or jobs.pool.submit(os.getpid).result() != parents)"""
    with run_program(code, tmp_path) as program:
        assert program.wait() == 0


def test_a_workers_job_repeats_its_setup_reports_progress_and_outlives_ctrl_c(fleet, tmp_path):
    run_id = fleet.client.enqueue(jobs.Wait(tmp_path))
    worker = fleet.start("tests.system.pool_jobs", setup="tests.system.pool_setup:setup")
    pids = announced(tmp_path)
    wait_for(lambda: list(fleet.client.info(run_id).progress.values()) == [Progress(1, 2)])
    os.killpg(worker.pid, signal.SIGINT)
    (tmp_path / "go").touch()
    assert worker.exit_status() == 0, worker.log
    assert fleet.client.result(run_id) == {"attempt": 1, "was set up": True}
    assert alive(pids) == []
