"""Jobs that would take their worker with them."""

import contextlib
import resource
import sys

import psutil
import pytest

from tests.system.fleet import wait_until
from tests.system.greedy_jobs import Join, Part, Quit
from tplqueue import DataJob, DataJobRoot, JobStatus

MODULE = "tests.system.greedy_jobs"
HEADROOM = 60 << 20


@pytest.mark.parametrize("in_a_callback", [False, True])
def test_sys_exit_fails_its_job_and_the_worker_goes_on(fleet, in_a_callback):
    quitter, healthy = fleet.client.enqueue_many([Quit(in_a_callback), Part(0)])
    worker = fleet.drain(MODULE, parallelism=1)
    assert [fleet.client.info(run).status for run in (quitter, healthy)] == [JobStatus.FAILED, JobStatus.SUCCEEDED]
    assert f"job 'greedy.quit' ({quitter}) failed on attempt 1" in worker.log


@pytest.fixture
def huge_join(fleet):
    """A ready join whose inputs are twice the headroom, and a healthy job behind it."""
    parts = [DataJob(Part(4)) for _ in range(2 * HEADROOM >> 22)]
    run_id = fleet.client.enqueue(DataJobRoot(Join()).after(*parts))
    script = """
import sys, time
from tplqueue import *
from tests.system.greedy_jobs import part
with BlockingQueue(CacheQueue(sys.argv[1], ParallelQueue("default", 2), kernel=Kernel([part]))) as queue:
    while not queue.statistics().unhandled.get("greedy.join"):
        time.sleep(0.05)
"""
    assert fleet.spawn(sys.executable, "-c", script, fleet.cache_url).exit_status() == 0
    return run_id, fleet.client.enqueue(Part(0))


def family(worker):
    with contextlib.suppress(psutil.Error):
        return [psutil.Process(worker.pid), *psutil.Process(worker.pid).children()]
    return []


def resting_memory(fleet):
    worker = fleet.spawn(sys.executable, "-m", "tplqueue_adapters.cli", "worker", MODULE, "--queue=idle").ready()
    memory = max(process.memory_info() for process in family(worker))
    worker.crash()
    return memory


def test_a_join_whose_inputs_get_its_workers_killed_alone_becomes_a_dead_letter(fleet, huge_join):
    (join, healthy), most = huge_join, resting_memory(fleet).rss + HEADROOM

    def is_over():
        with contextlib.suppress(psutil.Error):
            if any(process.memory_info().rss > most for process in family(worker)):
                max(family(worker), key=lambda process: process.memory_info().rss).kill()
        return worker.poll() is not None

    worker = fleet.start(MODULE, lease=3, until_empty=True)
    wait_until(is_over)
    assert [letter.id for letter in fleet.client.dead_letters()] == [join]
    assert fleet.client.info(healthy).status is JobStatus.SUCCEEDED


@pytest.mark.skipif(sys.platform != "linux", reason="it sets another process's limit")
def test_a_join_whose_inputs_do_not_fit_under_a_limit_fails_with_the_cause(fleet, huge_join):
    join, healthy = huge_join
    fleet.client.cancel(healthy)
    script = f"""
import psutil, resource, sys
from tplqueue import *
import tests.system.greedy_jobs as jobs
kernel = Kernel([jobs.part])
with BlockingQueue(CacheQueue(sys.argv[1], ParallelQueue("default", 1), kernel=kernel)) as queue:
    queue.enqueue(jobs.Part(0)).result()
    resource.setrlimit({resource.RLIMIT_DATA}, (psutil.Process().memory_info().data + {HEADROOM}, -1))
    kernel.register(jobs.join)
    queue.join()
    queue.enqueue(jobs.Part(0)).result()
"""
    worker = fleet.spawn(sys.executable, "-c", script, fleet.cache_url)
    assert worker.exit_status() == 0, worker.log
    assert "memory" in str(fleet.client.info(join).errors[0].error).lower()
