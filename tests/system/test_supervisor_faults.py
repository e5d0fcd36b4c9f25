"""What `tplqueue worker` does about jobs that hang, crash or hold the GIL, and about its own processes."""

import contextlib
import os
import signal
import socket
import sys

import psutil
import pytest

from tests.system.fleet import PATIENCE, Fleet, is_alive, wait_until
from tests.system.fleet_jobs import AsyncStep, BlockingStep, Step
from tests.system.test_supervisor_options import MODULES, scrape
from tests.system.unruly_jobs import FOR_EVER, Deaf, Do, DoOnTheLoop
from tplqueue import JobFailed, JobStatus, Kernel

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs the kernel's help")


@pytest.fixture
def cache_url(postgres_url):
    """On SQLite, a held GIL may catch the process inside a write, which is another test's subject."""
    return postgres_url


@pytest.fixture
def local(tmp_path):
    with Fleet(f"sqlite:///{tmp_path / 'jobs.db'}", tmp_path, modules=MODULES) as fleet:
        yield fleet
    print(*(process.log for process in fleet.processes))


def starts(fleet, name):
    return fleet.journal.entries("start", name)


def failure_of(fleet, run):
    with pytest.raises(JobFailed) as caught:
        fleet.client.result(run, PATIENCE)
    return str(caught.value)


def assert_blameless(fleet, run):
    fleet.client.result(run, PATIENCE)
    (job,) = fleet.client.jobs(run)
    assert (job.attempts, job.error) == (1, None)


@contextlib.contextmanager
def reading_row(fleet, run):
    def read():
        with cache.transaction() as transaction:
            return transaction.get([(run, 0)], lock=False)[0]

    with contextlib.closing(Kernel().cache(fleet.cache_url)) as cache:
        cache.open(create=False)
        yield read


def wait_for_renewals(fleet, run, seconds):
    with reading_row(fleet, run) as row:
        first = row().due_at
        wait_until(lambda: row().due_at > first + seconds)


@pytest.mark.parametrize(
    "hang", [Do("hang_in_c"), DoOnTheLoop("hang_in_c"), Do("hold_the_gil")], ids=["in C", "on the loop", "with the GIL"]
)
def test_a_job_that_hangs_is_charged_a_timeout_and_its_neighbour_nothing(fleet, hang):
    neighbour = fleet.client.enqueue(Step("neighbour", "go"))
    worker = fleet.start(*MODULES, grace=0.2, lease=FOR_EVER)
    wait_until(lambda: starts(fleet, "neighbour"))
    hung = fleet.client.enqueue(hang, timeout=0.6)
    wait_until(lambda: len(starts(fleet, "neighbour")) == 2)
    assert not any(map(is_alive, [worker.worker_pids[0], *(e.child for e in fleet.journal.entries("subprocess"))]))
    with reading_row(fleet, neighbour) as row:
        assert row().losses == 0
    fleet.open_gate("go")
    assert_blameless(fleet, neighbour)
    assert "timed out after 0.6 s" in failure_of(fleet, hung)
    runs = 2 if hang.what == "hold_the_gil" else 1  # only a run alone shows who holds the GIL
    assert [start.attempt for start in starts(fleet, hang.what)] == [1] * runs


def test_a_neighbour_whose_time_runs_out_behind_a_blocked_loop_is_not_charged(local):
    neighbour, hung = local.client.enqueue_many([AsyncStep("neighbour", "go"), DoOnTheLoop("hang_in_c")], timeout=1)
    worker = local.start(grace=0)
    wait_until(lambda: local.journal.entries("subprocess"))
    local.open_gate("go")
    assert "timed out" in failure_of(local, hung)
    assert_blameless(local, neighbour)
    assert [start.pid for start in starts(local, "neighbour")] == worker.worker_pids


def test_a_stuck_jobs_process_is_replaced_at_once_and_lets_its_neighbour_finish(local):
    neighbour = local.client.enqueue(Step("neighbour", "go"))
    hung = local.client.enqueue(Deaf("never"), timeout=0.1)
    worker = local.start(grace=FOR_EVER, parallelism=2)
    assert local.client.result(local.client.enqueue(Step("next")), PATIENCE) == worker.worker_pids[1]
    local.open_gate("go")
    assert local.client.result(neighbour, PATIENCE) == worker.worker_pids[0]
    assert local.client.info(hung).status is JobStatus.RUNNING
    local.open_gate("never")
    assert "timed out" in failure_of(local, hung)
    wait_until(lambda: not is_alive(worker.worker_pids[0]))


def test_hung_jobs_cannot_make_more_than_twice_the_processes_and_one(local):
    local.client.enqueue_many([Deaf("never") for _ in range(5)], timeout=0.1)
    worker = local.start(grace=FOR_EVER, parallelism=1)
    wait_until(lambda: len(local.journal.entries("start")) == 3)
    third = local.journal.entries("start")[2]
    wait_until(lambda: any(each.pid == third.pid and each.stuck for each in local.client.statistics().workers))
    assert len(psutil.Process(worker.pid).children()) == 3 + 1  # and the guard


def test_the_retry_of_a_hung_job_starts_only_once_its_process_has_gone(local):
    local.client.enqueue(Deaf("never"), timeout=0.1, retry={"kind": "linear", "max_attempts": 2, "delay": 0})
    local.start(grace=2.5)
    first, second = wait_until(lambda: starts(local, "deaf")[1:] and starts(local, "deaf"))
    assert (is_alive(first.pid), first.attempt, second.attempt) == (False, 1, 2)


@pytest.mark.parametrize("what", ["hang_in_c", "hold_the_gil"])
def test_a_job_that_ignores_its_cancellation_is_ended(fleet, what):
    run = fleet.client.enqueue(Do(what))
    worker = fleet.start(*MODULES, grace=0, lease=FOR_EVER)
    wait_until(lambda: fleet.journal.entries("holding") or fleet.journal.entries("subprocess"))
    fleet.client.cancel(run)
    worker.wait_for_log("which was cancelled, was still running")
    wait_until(lambda: fleet.client.info(run).status is JobStatus.CANCELLED and not fleet.client.statistics().running)
    assert not is_alive(worker.worker_pids[0])


def test_a_process_keeps_its_leases_while_a_job_holds_the_gil(fleet):
    run = fleet.client.enqueue(DoOnTheLoop("hold_the_gil"))
    worker = fleet.start(*MODULES, lease=3, processes=2)
    (holding,) = wait_until(lambda: len(worker.worker_pids) == 2 and fleet.journal.entries("holding"))
    wait_for_renewals(fleet, run, 3)
    os.kill(holding.pid, signal.SIGUSR1)
    assert fleet.client.result(run, PATIENCE) == holding.pid
    assert len(starts(fleet, "hold_the_gil")) == 1


@on_linux
def test_a_process_that_blocks_sqlites_writers_for_a_lease_is_killed(local):
    run = local.client.enqueue(Do("hold_the_write_lock"))
    worker = local.start(lease=1)
    worker.wait_for_log("kept SQLite's other writers waiting")
    assert local.client.result(run, PATIENCE) == worker.worker_pids[1]


def test_a_dead_processs_jobs_are_freed_at_once_with_its_cause_of_death(local):
    run = local.client.enqueue(Do("segfault", "crash"))
    worker = local.start(lease=FOR_EVER)
    local.open_gate(f"crash.{worker.worker_pid}")
    worker.wait_for_log("was killed by SIGSEGV")
    wait_until(lambda: len(starts(local, "segfault")) == 2)
    assert not is_alive(local.journal.entries("subprocess")[0].child)
    assert f"process {worker.worker_pids[0]} was killed by SIGSEGV" in str(local.client.jobs(run)[0].error.error)
    local.open_gate("crash")
    assert local.client.result(run, PATIENCE) == worker.worker_pids[1]
    assert [start.attempt for start in starts(local, "segfault")] == [1, 1]


def test_a_replacement_that_cannot_start_is_tried_again_with_back_off(local):
    (local.folder / "fickle.py").write_text(
        "import pathlib\nfrom tests.system.journal import Journal\n"
        "Journal().note('import', '')\nassert not pathlib.Path('broken').exists(), 'broken for now'"
    )
    worker = local.start("fickle", *MODULES).ready()
    local.open_gate("broken")
    os.kill(worker.worker_pid, signal.SIGKILL)
    wait_until(lambda: worker.log.count("broken for now") >= 3)
    (local.folder / "broken").unlink()
    assert local.client.result(local.client.enqueue(Step("job")), PATIENCE) == worker.worker_pids[1]
    imports = local.journal.entries("import")
    assert imports[4].time - imports[3].time > 0.4


def test_processes_carry_on_under_a_stopped_supervisor(local):
    worker = local.start(max_jobs=2, metrics_port=0).ready()
    worker.send_signal(signal.SIGSTOP)
    os.waitpid(worker.pid, os.WUNTRACED)
    runs = local.client.enqueue_many([Step(f"job {n}") for n in range(40)])
    assert {local.client.result(run, PATIENCE) for run in runs} == {worker.worker_pid}
    worker.send_signal(signal.SIGCONT)
    worker.terminate()
    assert worker.exit_status() == 0


@on_linux
def test_kill_9_of_the_command_ends_a_process_that_holds_the_gil_and_what_its_jobs_started(local):
    local.client.enqueue_many([Do("run_a_subprocess"), Do("hold_the_gil", "hold")])
    worker = local.start()
    (entry,) = wait_until(lambda: local.journal.entries("subprocess"))
    local.open_gate("hold")
    wait_until(lambda: local.journal.entries("holding"))
    family = psutil.Process(worker.pid).children(recursive=True)
    assert {entry.pid, entry.child} <= {process.pid for process in family}
    worker.kill()
    wait_until(lambda: not any(is_alive(process.pid) for process in family))


def test_a_stop_ends_a_blocked_process_after_the_grace_and_hands_back_its_job(local):
    run = local.client.enqueue(BlockingStep("blocker", "never"))
    worker = local.start(grace=0, lease=FOR_EVER)
    wait_until(lambda: starts(local, "blocker"))
    worker.terminate()
    assert worker.exit_status() == 0
    assert [(job.status, job.attempts, job.error) for job in local.client.jobs(run)] == [(JobStatus.STORED, 0, None)]


def test_a_cache_that_only_a_plugin_offers_is_supervised_without_importing_the_plugin(local):
    (local.folder / "mine.py").write_text(
        "import tplqueue\nfrom tests.system.journal import Journal\n"
        "from tplqueue_adapters.caches.sqlite import SqliteCache\nJournal().note('import', '')\n"
        "@tplqueue.hookimpl\ndef tplqueue_caches(): return {'mine': lambda url: SqliteCache('jobs.db')}\n"
    )
    hung = local.client.enqueue(Deaf("never"), timeout=0.1)
    worker = local.start("mine", *MODULES, cache="mine://", grace=0, lease=FOR_EVER, metrics_port=0)
    assert "timed out" in failure_of(local, hung)
    assert worker.pid not in {entry.pid for entry in local.journal.entries("import")}
    wait_until(lambda: scrape(worker)("dead_letters") == 1)


def test_a_job_whose_time_runs_out_while_another_holds_the_gil_is_not_charged(fleet):
    holder = fleet.client.enqueue(Do("hold_the_gil_once", "hold"))
    worker = fleet.start(*MODULES, grace=0, lease=FOR_EVER)
    wait_until(lambda: starts(fleet, "hold_the_gil_once"))
    innocent = fleet.client.enqueue(Do("wait_for_the_holder"), timeout=1)
    assert fleet.client.result(innocent, PATIENCE) == worker.worker_pids[1]
    assert "is to run alone" in worker.log
    assert_blameless(fleet, innocent)
    assert_blameless(fleet, holder)


def test_a_worker_starts_and_stops_while_its_cache_is_out_of_reach(local):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"postgresql://nobody@127.0.0.1:{unused.getsockname()[1]}/jobs"
        worker = local.start(cache=url, processes=2, grace=0, metrics_port=0)
        wait_until(lambda: len(worker.worker_pids) == 2)
        assert scrape(worker)("cache_up") == 0
        worker.terminate()
        assert worker.exit_status() == 0


def test_a_processs_first_job_can_hold_the_gil_without_catching_it_in_a_write_to_sqlite(local):
    run = local.client.enqueue(DoOnTheLoop("hold_the_gil"))
    local.start(lease=3)
    (holding,) = wait_until(lambda: local.journal.entries("holding"))
    assert [worker.pid for worker in local.client.statistics().workers] == [holding.pid]
    wait_for_renewals(local, run, 0.5)
    os.kill(holding.pid, signal.SIGUSR1)
    assert local.client.result(run, PATIENCE) == holding.pid
