"""Schedules in real worker processes."""

import subprocess
import sys
from datetime import datetime
from itertools import pairwise

from tests.system.fleet import PATIENCE, ROOT, wait_until
from tplqueue_adapters.schedules import Every, read_schedules

TICKS = """
from tests.system.fleet_jobs import Step, on_a_thread
from tplqueue_adapters.schedules import Every, Schedule

tick = Schedule("tick", Every(1), lambda occasion: Step(occasion.isoformat(), gate="go"))
"""


def test_three_workers_with_one_killed_run_no_occasion_twice_and_account_for_all(fleet):
    def state():
        return read_schedules(fleet.client)[0]

    (fleet.folder / "ticks.py").write_text(TICKS)
    workers = [fleet.start("ticks") for _ in range(3)]
    for worker in workers:
        worker.ready()
    # The first run outlasts an occasion. Its worker is spared, since a killed job would rightly start again.
    (first,) = wait_until(lambda: fleet.journal.entries("start"))
    next(worker for worker in workers if worker.worker_pid != first.pid).crash()
    fleet.start("ticks").ready()
    wait_until(lambda: state().skipped)
    fleet.open_gate("go")
    wait_until(lambda: len(fleet.journal.names("end")) >= 3)
    survivors = [process for process in fleet.processes if process.poll() is None]
    for process in survivors:
        process.terminate()
    assert [process.exit_status() for process in survivors] == [0, 0, 0]
    if fleet.client.statistics().runs:
        fleet.drain()  # with the handler, and no schedule

    occasions = fleet.journal.names("start")
    assert all(earlier < later for earlier, later in pairwise(occasions))
    entries = [(entry.event, entry.name) for entry in fleet.journal.entries()]
    assert entries == [(event, occasion) for occasion in occasions for event in ("start", "end")]
    passed = (state().last_occasion - Every(1).latest(state().since)).total_seconds()
    assert len(occasions) + state().skipped == passed
    assert datetime.fromisoformat(occasions[0]) > state().since
    assert not any("Traceback" in process.log or "ERROR" in process.log for process in fleet.processes)


def test_the_example_takes_its_samples_and_carries_on_where_it_stopped(tmp_path):
    def run():
        command = [sys.executable, ROOT / "docs" / "examples" / "disk_watch.py", "--every", "0.02", "--samples", "2"]
        output = subprocess.check_output(command, cwd=tmp_path, text=True, timeout=PATIENCE)
        *samples, summary = output.splitlines()
        assert len(samples) >= 2 and all(sample.endswith("MiB free") for sample in samples)
        return [sample.split()[0] for sample in samples], int(summary.split()[0])

    (earlier, skipped_at_first), (later, skipped) = run(), run()
    assert all(one < other for one, other in pairwise(earlier + later))
    assert skipped > skipped_at_first
