"""Wakes, keys and follow-ups against real worker and producer processes."""

import json
import signal
import sys

import psycopg
import pytest

from tests.system.fleet import wait_until
from tests.system.life_jobs import KEYS, Approval, Touch
from tplqueue import DataJob, DataJobRoot, JobStatus

JOBS = "tests.system.life_jobs"
MODES = {
    "kept": {},
    "singleton": {"key_until": "finished"},
    "pending": {"key_until": "started"},
    "replace": {"if_exists": "replace"},
    "pending in a transaction": {"key_until": "started", "connection": True},
    "replace in a transaction": {"if_exists": "replace", "connection": True},
}


def start_workers(fleet):
    return [worker.ready() for worker in [fleet.start(JOBS) for _ in range(2)]]


def test_a_wake_is_never_lost_to_a_snooze(fleet):
    start_workers(fleet)
    for number in range(40):
        name = str(number)
        root = DataJobRoot(Touch("after")).after(DataJob(Approval(name))) if number % 2 else Approval(name)
        run_id = fleet.client.enqueue(root)
        if number % 5:  # or else the wake races the lease
            wait_until(lambda name=name: fleet.journal.count("looked", name))
        fleet.journal.note("approved", name)
        fleet.client.wake(run_id)
    wait_until(lambda: fleet.client.statistics().runs == 0)
    assert len(fleet.client.runs("succeeded")) == 40


@pytest.mark.parametrize("mode", MODES)
def test_many_producers_on_few_keys_while_workers_lease(fleet, mode):
    client, journal, on_postgres = fleet.client, fleet.journal, fleet.cache_url.startswith("postgres")
    if "connection" in MODES[mode] and not on_postgres:
        pytest.skip("only PostgreSQL takes connection=")
    client.now()
    producers = [fleet.spawn(sys.executable, "-m", JOBS, "produce", seed, json.dumps(MODES[mode])) for seed in "123"]
    workers = start_workers(fleet)
    wait_until(lambda: len(journal.entries("ready")) == len(producers))
    fleet.open_gate("go")
    assert [producer.exit_status() for producer in producers] == [0, 0, 0]
    wait_until(lambda: client.statistics().runs == 0)

    started = {entry.run for entry in journal.entries("start")}
    for key in KEYS:
        entries = journal.entries(name=key)
        infos = {run_id: client.info(run_id) for run_id in {entry.run for entry in journal.entries("enqueued", key)}}
        ran = [entry.run for entry in entries if entry.event == "start"]
        assert sorted(ran) == sorted(run_id for run_id, info in infos.items() if info.status is JobStatus.SUCCEEDED)
        for info in infos.values():
            if info.id not in ran:
                assert (info.status, info.id in started, info.successor in infos) == (JobStatus.CANCELLED, False, True)
        steps = [entry.event for entry in entries if entry.event != "enqueued"]
        if mode == "kept":
            assert len(infos) == 1
        elif mode == "singleton":
            assert [step for step in steps if step != "change"] == ["start", "end"] * len(infos)
        else:
            assert [step for step in steps if step != "end"][-1] == "start", "the last change was dropped"
    assert [worker.log for worker in workers if "unavailable" in worker.log or "ERROR" in worker.log] == []  # deadlocks
    if on_postgres:
        with psycopg.connect(fleet.cache_url) as connection:
            keys = connection.execute("SELECT name FROM tplqueue.marks WHERE kind = 'key' ORDER BY name").fetchall()
        assert [key for (key,) in keys] == (list(KEYS) if mode == "kept" else [])


@pytest.mark.parametrize(("moment", "tries"), [("before_commit", 2), ("after_commit", 1)])
def test_a_kill_at_a_failure_leaves_one_dead_letter_and_one_follow_up(fleet, moment, tries):
    run_id = fleet.client.enqueue(Touch("doomed", fails=True), on_failure=Touch("alarm"))
    assert fleet.spawn(sys.executable, "-m", JOBS, moment).exit_status() == -signal.SIGKILL
    assert fleet.journal.names("start") == ["doomed"]
    fleet.start(JOBS)
    wait_until(lambda: fleet.client.statistics().runs == 0)
    assert fleet.journal.names("start") == ["doomed"] * tries + ["alarm"]
    assert [letter.id for letter in fleet.client.dead_letters()] == [run_id]
