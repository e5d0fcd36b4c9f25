"""The options, signals and exit statuses of `tplqueue worker` and its processes."""

import os
import re
import signal
import subprocess

import psutil
import pytest

from tests.adapters.observers.helpers import Scrape
from tests.system.fleet import COMMAND, PATIENCE, is_alive, wait_until
from tests.system.fleet_jobs import AsyncStep, Step
from tests.system.unruly_jobs import Do
from tplqueue import Client, JobStatus

MODULES = ("tests.system.fleet_jobs", "tests.system.unruly_jobs")
AS_PID_1 = ("unshare", "--user", "--map-root-user", "--pid", "--mount-proc", "--kill-child")


@pytest.fixture
def cache_url(tmp_path):
    return f"sqlite:///{tmp_path / 'jobs.db'}"


def scrape(worker):
    return Scrape.of_port(int(re.search(r"serving metrics on port (\d+)", worker.log)[1]))


def test_processes_share_the_work_and_one_port_counts_for_them_all_even_once_replaced(fleet):
    (fleet.folder / "tplqueue.toml").write_text(
        "[worker]\nprocesses = 2\nmax_jobs = 2\n[observers.prometheus]\nport = 0"
    )
    runs = fleet.client.enqueue_many([Step(f"job {n}", "go") for n in range(6)])
    worker = fleet.start(parallelism=1)
    wait_until(lambda: len({start.pid for start in fleet.journal.entries("start")}) == 2)
    fleet.open_gate("go")
    pids = [fleet.client.result(run, PATIENCE) for run in runs]
    assert max(map(pids.count, pids)) == 2
    wait_until(lambda: not any(is_alive(pid) for pid in pids if pids.count(pid) == 2))
    wait_until(lambda: scrape(worker)("jobs_ended_total", status="succeeded") == 6)
    assert len(fleet.journal.entries("start")) == 6


def test_a_process_that_outgrows_its_memory_is_replaced_without_interrupting_a_job(fleet):
    slow, leak = fleet.client.enqueue_many([Step("slow", "go"), Do("leak")])
    worker = fleet.start(*MODULES, max_memory="128MiB", grace=0).wait_for_log("has grown to")
    wait_until(lambda: len(worker.worker_pids) == 2)
    assert fleet.client.result(fleet.client.enqueue(Step("next")), PATIENCE) == worker.worker_pids[1]
    fleet.open_gate("go")
    assert fleet.client.result(slow, PATIENCE) == fleet.client.result(leak, 0) == worker.worker_pids[0]
    wait_until(lambda: not is_alive(worker.worker_pids[0]))


def test_each_queue_has_its_own_slots_under_one_lifespan_and_all_are_emptied(fleet):
    held = fleet.client.enqueue(Step("held", "go"))
    with Client(fleet.cache_url, "mail") as mail:
        quick, passer = mail.enqueue_many([Do("name_the_queue"), Do("pass_on", "pass")])
        flags = ["--queue=default", "--queue=mail", "--parallelism=1", "--until-empty"]
        worker = fleet.spawn(*COMMAND, "worker", *MODULES, *flags)
        assert mail.result(quick, PATIENCE) == "mail"
        fleet.open_gate("go")
        fleet.client.result(held, PATIENCE)
        fleet.open_gate("pass")
        assert worker.exit_status() == 0
        assert fleet.client.result(mail.result(passer, 0), 0) == "default"
    assert len(fleet.journal.entries("lifespan")) == 1


def test_until_empty_ends_every_process_and_the_standard_pools_work_inside_one(fleet):
    run = fleet.client.enqueue(Do("use_pools"))
    worker = fleet.drain(*MODULES, processes=2)
    assert fleet.client.result(run, 0) == [signal.SIG_DFL, 7]
    assert not any(map(is_alive, worker.worker_pids))
    assert not re.search("ERROR|WARNING tplqueue.worker", worker.log)  # a queue warns if the machine holds up its loop


def test_only_and_skip_choose_among_the_handlers(fleet):
    *left, taken = fleet.client.enqueue_many([Do("leak"), AsyncStep("async"), Step("step")])
    worker = fleet.start(*MODULES, only="fleet.[as]*", skip="*.async")
    fleet.client.result(taken, PATIENCE)
    worker.wait_for_log("for fleet.step\n")
    assert [fleet.client.info(run).status for run in left] == [JobStatus.STORED] * 2


def test_sigterm_to_the_whole_group_charges_only_the_job_that_gives_up(fleet):
    runs = fleet.client.enqueue_many([Do("run_a_subprocess"), Do("give_up_with_the_subprocess"), Step("slow", "go")])
    worker = fleet.start(*MODULES)
    wait_until(lambda: len(fleet.journal.entries("subprocess")) == 2 and fleet.journal.entries("start", "slow"))
    worker.signal_all(signal.SIGTERM)
    wait_until(lambda: fleet.client.statistics().running == 1)
    fleet.open_gate("go")
    assert worker.exit_status() == 0
    ends = [(job.status, job.attempts) for run in runs for job in fleet.client.jobs(run)]
    assert ends == [(JobStatus.STORED, 0), (JobStatus.FAILED, 1), (JobStatus.SUCCEEDED, 1)]


def test_a_job_that_fails_by_itself_during_a_stop_is_charged(fleet):
    run = fleet.client.enqueue(Do("run_a_subprocess"))
    worker = fleet.start(*MODULES)
    (entry,) = wait_until(lambda: fleet.journal.entries("subprocess"))
    worker.terminate()
    worker.wait_for_log("stopping")
    os.kill(entry.child, signal.SIGKILL)
    assert worker.exit_status() == 0
    assert fleet.client.info(run).status is JobStatus.FAILED


@pytest.mark.parametrize(
    ("options", "status"), [({}, 0), ({"until_empty": True}, 130), ({"cache": "memory://", "until_empty": True}, 130)]
)
def test_ctrl_c_during_a_slow_import_ends_the_command_quietly(fleet, options, status):
    (fleet.folder / "slow.py").write_text("import time\nprint('importing', flush=True)\ntime.sleep(3600)")
    worker = fleet.start("slow", **options).wait_for_log("importing")
    worker.signal_all(signal.SIGINT)
    assert (worker.exit_status(), worker.log) == (status, "importing\n")


def test_a_crash_at_start_up_ends_the_command(fleet):
    (fleet.folder / "doomed.py").write_text("import os\nos._exit(7)")
    worker = fleet.start("doomed", processes=3)
    assert (worker.exit_status(), worker.log.count("exited with status 7")) == (7, 1)


def test_a_store_in_memory_is_served_by_the_command_itself(fleet):
    worker = fleet.start(cache="memory://", processes=2, metrics_port=0).ready()
    assert worker.worker_pids == [worker.pid]
    assert "is one process" in worker.log
    wait_until(lambda: scrape(worker)("cache_up"))
    worker.terminate()
    assert worker.exit_status() == 0


def test_as_a_containers_first_process_it_reaps_orphans_and_obeys_signals(fleet):
    if subprocess.run(["env", *AS_PID_1, "true"], capture_output=True, check=False).returncode:
        pytest.skip("this system gives no process namespace")
    run = fleet.client.enqueue(Do("leave_an_orphan"))
    container = fleet.spawn(*AS_PID_1, *COMMAND, "worker", *MODULES)
    fleet.client.result(run, PATIENCE)
    (first,) = psutil.Process(container.pid).children()
    wait_until(lambda: len(first.children()) == 1)
    first.terminate()
    assert container.exit_status() == 0


def test_a_signal_that_comes_while_the_command_is_importing_itself_is_not_lost(fleet):
    program = (
        "import signal, sys\nfrom tplqueue_adapters.cli import main\n"
        "sys.addaudithook(lambda event, args: event == 'import' and args[0] == 'click' and signal.raise_signal(15))\n"
        "main()"
    )
    assert fleet.spawn(COMMAND[0], "-c", program, "worker").exit_status() == 0
