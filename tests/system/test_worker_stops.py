"""Stopping a worker: by signals to the command, and by the end of a program of one's own."""

import os
import signal
import sys

import psutil
import pytest

from tests.system.fleet import is_alive, wait_until
from tests.system.fleet_jobs import AsyncStep, BlockingStep, ForkedStep, PooledStep, Step
from tplqueue import JobStatus

FOR_EVER = 3600


def started(fleet, *steps):
    runs = fleet.client.enqueue_many(steps)
    return runs, lambda: len(fleet.journal.entries("start")) == len(steps)


def assert_handed_back(fleet, runs):
    jobs = [job for run in runs for job in fleet.client.jobs(run)]
    assert [(job.status, job.attempts) for job in jobs] == [(JobStatus.STORED, 0)] * len(runs)


def test_jobs_that_outlast_the_grace_are_handed_back_uncharged_and_the_next_worker_finishes_them(fleet):
    runs, all_run = started(fleet, Step("thread", "go"), AsyncStep("async", "go"), PooledStep("pooled", "go"))
    worker = fleet.start(grace=0.2, lease=FOR_EVER)
    wait_until(all_run)
    worker.terminate()
    assert worker.exit_status() == 0
    assert_handed_back(fleet, runs)
    assert fleet.client.statistics().workers == ()

    fleet.open_gate("go")
    heir = fleet.drain()
    assert [fleet.client.result(run, 0) for run in runs] == [heir.worker_pid] * 3
    assert [start.attempt for start in fleet.journal.entries("start")] == [1] * 6


def test_sigterm_lets_running_jobs_finish_and_starts_no_more(fleet):
    running, waiting = fleet.client.enqueue_many([Step("running", "go"), Step("waiting")])
    worker = fleet.start(parallelism=1, grace=FOR_EVER)
    wait_until(lambda: fleet.journal.entries("start"))
    worker.terminate()
    worker.wait_for_log("stopping")
    fleet.open_gate("go")
    assert worker.exit_status() == 0
    assert fleet.client.result(running, 0) == worker.worker_pid
    assert_handed_back(fleet, [waiting])
    assert "Traceback" not in worker.log


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets kill() choose the thread")
def test_an_idle_worker_stops_on_a_signal_that_lands_on_another_thread(fleet):
    worker = fleet.start().ready()
    process = psutil.Process(worker.worker_pid)
    wait_until(lambda: fleet.client.statistics().workers and process.status() == psutil.STATUS_SLEEPING)
    os.kill(next(thread.id for thread in process.threads() if thread.id != process.pid), signal.SIGTERM)
    wait_until(lambda: not is_alive(process.pid))
    worker.wait_for_log("stopping")


def test_ctrl_c_in_a_terminal_gives_a_job_in_a_forked_process_its_grace_too(fleet):
    (run,), all_run = started(fleet, ForkedStep("forked", "go"))
    worker = fleet.start(grace=FOR_EVER)
    wait_until(all_run)
    os.killpg(worker.pid, signal.SIGINT)
    worker.wait_for_log("stopping")
    fleet.open_gate("go")
    assert worker.exit_status() == 0
    assert fleet.client.result(run, 0) == fleet.journal.entries("start")[0].pid != worker.worker_pid


def test_a_second_signal_closes_at_once(fleet):
    runs, all_run = started(fleet, AsyncStep("async", "never"), Step("thread", "never"))
    worker = fleet.start(grace=FOR_EVER, lease=FOR_EVER, until_empty=True)
    wait_until(all_run)
    worker.terminate()
    worker.wait_for_log("stopping")
    worker.send_signal(signal.SIGINT)
    assert worker.exit_status() == 128 + signal.SIGTERM  # not 0, which would say that the queue is empty
    assert_handed_back(fleet, runs)


def test_further_signals_kill_a_worker_whose_loop_is_blocked(fleet):
    _, all_run = started(fleet, BlockingStep("blocker", "never"))
    worker = fleet.start()
    wait_until(all_run)
    assert wait_until(lambda: worker.terminate() or worker.poll()) == -signal.SIGTERM


PROGRAM = """
import asyncio, os, pathlib, signal
from tplqueue import CacheQueue, Kernel, ParallelQueue

async def work():
    options = dict(kernel=Kernel(["tests.system.fleet_jobs"]), lease=3600, grace=3600)
    async with CacheQueue(os.environ["TPLQUEUE_CACHE"], ParallelQueue("default"), **options) as queue:
        await queue.wait_closed()

async def main():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    task = asyncio.create_task(work())
    while not pathlib.Path("end").exists():
        await asyncio.sleep(0.01)
    {}

asyncio.run(main())
"""


@pytest.mark.parametrize(
    "ending",
    [
        pytest.param("return", id="while it works"),
        pytest.param("task.cancel(); await asyncio.sleep(0.1)", id="during the grace, as at a second Ctrl-C"),
    ],
)
def test_a_program_whose_loop_ends_hands_back_its_running_jobs(fleet, ending):
    runs, all_run = started(fleet, AsyncStep("async", "never"), Step("thread", "never"))
    program = fleet.spawn(sys.executable, "-c", PROGRAM.format(ending))
    wait_until(all_run)
    fleet.open_gate("end")
    assert program.exit_status() == 0, program.log
    assert_handed_back(fleet, runs)


def test_a_keyboard_interrupt_that_strikes_inside_a_job_is_not_that_jobs_failure(fleet):
    runs, all_run = started(fleet, BlockingStep("blocker", "never"))
    program = fleet.spawn(sys.executable, "-c", PROGRAM.format("return"))
    wait_until(all_run)
    program.send_signal(signal.SIGINT)
    assert program.exit_status() == -signal.SIGINT, program.log
    assert_handed_back(fleet, runs)
