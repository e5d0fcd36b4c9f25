"""What is stored with a run holds in every process, and after a restart."""

from datetime import timedelta

import pytest

from tests.system.fleet import PATIENCE, wait_until
from tests.system.fleet_jobs import AsyncStep, Step
from tplqueue import DataJob, DataJobRoot, JobCancelled, JobStatus, Progress
from tplqueue_adapters.retry import LinearBackoff


def test_lanes_keep_their_order_over_two_workers_through_retries_and_a_crash(fleet):
    def step(lane, number):
        return Step(f"{lane}{number}", "go" if (lane, number) == ("a", 2) else None, int(number == 1), 0.01)

    for number in range(5):
        for lane in "ab":
            fleet.client.enqueue(step(lane, number), lane=lane, retry=LinearBackoff(2, delay=0.05))
    workers = {worker.ready().worker_pid: worker for worker in [fleet.start(lease=1.5), fleet.start(lease=1.5)]}
    wait_until(lambda: fleet.journal.entries("start", "a2") and fleet.client.statistics().runs == 3)
    workers.pop(fleet.journal.entries("start", "a2")[0].pid).crash()
    fleet.open_gate("go")
    wait_until(lambda: not fleet.client.statistics().runs)

    def story(lane):  # "+" is a start and "-" an end
        entries = [entry for entry in fleet.journal.entries() if entry.name[0] == lane]
        return " ".join(("+" if entry.event == "start" else "-") + entry.name[1] for entry in entries)

    assert story("a") == "+0 -0 +1 +1 -1 +2 +2 -2 +3 -3 +4 -4"
    assert story("b") == "+0 -0 +1 +1 -1 +2 -2 +3 -3 +4 -4"


def test_priority_then_enqueue_order_holds_across_a_restart(fleet):
    for name, priority in [("low", -1), ("plain 1", 0), ("high", 5), ("plain 2", 0), ("highest", 9)]:
        fleet.client.enqueue(AsyncStep(name, "go"), priority=priority)
    worker = fleet.start(parallelism=1, grace=0)
    wait_until(lambda: fleet.journal.entries("start"))
    worker.terminate()
    assert worker.exit_status() == 0
    fleet.open_gate("go")
    fleet.drain(parallelism=1)
    assert fleet.journal.names("start") == ["highest", "highest", "high", "plain 1", "plain 2", "low"]


def test_a_delay_holds_in_a_worker_that_starts_later_and_until_empty_waits_for_it(fleet):
    soon = fleet.client.enqueue(Step("soon"), delay=1.5)
    later = fleet.client.enqueue(Step("later"), delay=timedelta(days=1))
    heir = fleet.start(until_empty=True)
    assert fleet.client.result(soon, PATIENCE) == heir.worker_pid
    (start,) = fleet.journal.entries("start")
    assert start.time >= fleet.client.info(soon).enqueued_at.timestamp() + 1.5
    assert heir.poll() is None
    assert fleet.client.cancel(later)
    assert heir.exit_status() == 0


def test_cancelling_stops_a_job_in_another_process_and_its_dependents_never_start(fleet):
    run = fleet.client.enqueue(DataJobRoot(Step("root")).after(DataJob(AsyncStep("running", "never"))))
    worker = fleet.start(until_empty=True)
    wait_until(lambda: fleet.journal.entries("start"))
    assert fleet.client.cancel(run)
    assert worker.exit_status() == 0
    assert [(entry.event, entry.name) for entry in fleet.journal.entries()] == [
        ("start", "running"),
        ("cancelled", "running"),
    ]
    assert fleet.client.info(run).counts[JobStatus.CANCELLED] == 2


def test_a_run_that_is_cancelled_after_its_worker_died_does_not_start_again(fleet):
    run = fleet.client.enqueue(Step("job", "never"))
    victim = fleet.start(lease=0.6)
    wait_until(lambda: fleet.journal.entries("start"))
    victim.crash()
    assert fleet.client.cancel(run)
    fleet.drain()
    with pytest.raises(JobCancelled):
        fleet.client.result(run, 0)
    assert len(fleet.journal.entries("start")) == 1


def test_attempts_and_progress_survive_a_crash_which_itself_costs_no_attempt(fleet):
    run = fleet.client.enqueue(Step("job", "go", failures=2), retry=LinearBackoff(3, delay=0.01))
    victim = fleet.start(lease=0.6)
    wait_until(lambda: fleet.client.info(run).progress and fleet.client.jobs(run)[0].attempts == 2)
    victim.crash()
    assert list(fleet.client.info(run).progress.values()) == [Progress(1, 3)]
    fleet.open_gate("go")
    heir = fleet.drain()
    assert fleet.client.result(run, 0) == heir.worker_pid
    assert [start.attempt for start in fleet.journal.entries("start")] == [1, 2, 3, 3]
