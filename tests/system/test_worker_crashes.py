"""Leases, with workers that die, freeze or block."""

import signal
from collections import Counter

from tests.system.fleet import PATIENCE, wait_until
from tests.system.fleet_jobs import AsyncStep, BlockingStep, Poison, Step
from tplqueue import JobStatus


def test_after_kill_9_all_succeed_and_only_those_in_flight_run_twice(fleet):
    steps = [Step(f"job {number}", gate="go" if number >= 8 else None) for number in range(20)]
    runs = fleet.client.enqueue_many(steps)
    victim = fleet.start(parallelism=4, lease=0.6)
    wait_until(lambda: len(fleet.journal.names("start")) == 12 and fleet.client.statistics().succeeded == 8)
    victim.crash()
    in_flight = set(fleet.journal.names("start")) - set(fleet.journal.names("end"))
    assert len(in_flight) == 4

    fleet.open_gate("go")
    fleet.drain()
    assert [fleet.client.info(run).status for run in runs] == [JobStatus.SUCCEEDED] * 20
    assert Counter(fleet.journal.names("start")) == {step.name: 1 + (step.name in in_flight) for step in steps}
    assert {start.attempt for start in fleet.journal.entries("start")} == {1}


def test_jobs_that_outlast_their_lease_start_once_among_three_workers_even_on_a_blocked_loop(fleet):
    lease = 1.5
    workers = {worker.ready().worker_pid: worker for worker in [fleet.start(lease=lease) for _ in range(3)]}
    on_a_thread = fleet.client.enqueue(Step("thread", seconds=2 * lease))
    wait_until(lambda: fleet.journal.entries("start"))
    blocking = fleet.client.enqueue(BlockingStep("blocking", seconds=2 * lease))
    holders = [fleet.client.result(run, PATIENCE) for run in (on_a_thread, blocking)]
    assert [start.pid for start in fleet.journal.entries("start")] == holders
    assert "the event loop has been blocked" in workers[holders[1]].log
    assert "in blocking_the_loop" in workers[holders[1]].log


def test_a_worker_whose_loop_is_blocked_leaves_new_jobs_to_others(fleet):
    fleet.client.enqueue(BlockingStep("blocker", gate="go"))
    fleet.start().wait_for_log("the event loop has been blocked")
    runs = fleet.client.enqueue_many([Step(f"job {number}") for number in range(4)])
    other = fleet.start()
    assert [fleet.client.result(run, PATIENCE) for run in runs] == [other.worker_pid] * 4


def test_the_result_of_the_worker_that_took_over_stands_when_a_frozen_one_finishes(fleet):
    run = fleet.client.enqueue(Step("job", gate="go"))
    frozen = fleet.start(lease=0.6)
    wait_until(lambda: fleet.journal.entries("start"))
    fleet.freeze(frozen, run)
    fleet.open_gate("go")
    heir = fleet.drain()

    frozen.signal_all(signal.SIGCONT)
    wait_until(lambda: len(fleet.journal.entries("end")) == 2)
    frozen.wait_for_log("was lost to another worker")
    assert fleet.client.result(fleet.client.enqueue(Step("next")), PATIENCE) == frozen.worker_pid
    frozen.terminate()
    assert frozen.exit_status() == 0
    assert fleet.client.result(run, 0) == heir.worker_pid
    assert fleet.client.jobs(run)[0].attempts == 1


def test_a_frozen_worker_cancels_its_copy_of_a_job_that_another_now_runs(fleet):
    run = fleet.client.enqueue(AsyncStep("job", gate="go"))
    frozen = fleet.start(lease=0.6)
    wait_until(lambda: fleet.journal.entries("start"))
    fleet.freeze(frozen, run)
    heir = fleet.start()
    wait_until(lambda: len(fleet.journal.entries("start")) == 2)

    frozen.signal_all(signal.SIGCONT)
    (cancelled,) = wait_until(lambda: fleet.journal.entries("cancelled"))
    assert cancelled.pid == frozen.worker_pid
    frozen.terminate()
    assert frozen.exit_status() == 0
    fleet.open_gate("go")
    assert fleet.client.result(run, PATIENCE) == heir.worker_pid
    assert len(fleet.journal.entries("start")) == 2


def test_a_job_that_kills_its_worker_is_dead_lettered_and_its_neighbours_succeed(fleet):
    healthy = [Step(f"healthy {number}", gate="go") for number in range(9)]
    runs = fleet.client.enqueue_many([*healthy[:4], Poison("poison"), *healthy[4:]])
    poisoned = runs.pop(4)
    worker = fleet.start(lease=3, parallelism=10, until_empty=True)
    wait_until(lambda: worker.log.count("exited with status 13") >= 2)
    fleet.open_gate("go")  # until now the neighbours have died with it, and look as guilty

    assert worker.exit_status() == 0
    assert [fleet.client.info(run).status for run in runs] == [JobStatus.SUCCEEDED] * 9
    (dead,) = fleet.client.dead_letters()
    assert dead.id == poisoned
    assert "its worker died or froze 3 times while running nothing else" in str(dead.errors[0].error)
    assert worker.log.count("exited with status 13") == len(fleet.journal.entries("start", "poison")) == 5
