"""Metrics scraped from a worker process, and a trace that crosses processes."""

import json
import sys

import psutil
import pytest

from tests.adapters.observers.helpers import Scrape
from tests.stored.helpers import Orphan
from tests.system.fleet import wait_until
from tests.system.fleet_jobs import Step


@pytest.fixture
def cache_url(tmp_path):
    return f"sqlite:///{tmp_path / 'jobs.db'}"


def listening(worker):
    return [each.laddr for each in psutil.Process(worker.pid).net_connections() if each.status == psutil.CONN_LISTEN]


def test_a_worker_serves_its_own_counts_and_the_stored_queues_on_loopback(fleet):
    fleet.client.enqueue_many([Step("good"), Step("bad", failures=1), Orphan()])
    worker = fleet.start(metrics_port=0).ready()
    [(host, port)] = listening(worker)
    assert host == "127.0.0.1"
    assert f"serving metrics on port {port}" in worker.log
    wait_until(lambda: fleet.client.statistics().runs == 1)
    value = wait_until(lambda: (v := Scrape.of_port(port))("jobs_ended_total") == 2 and v("cache_up") and v)
    labels = {"queue": "default", "name": "fleet.step"}
    assert [value("jobs_ended_total", status=status, **labels) for status in ("succeeded", "failed")] == [1, 1]
    assert [value(name) for name in ("dead_letters", "stored_jobs", "unhandled_jobs", "workers")] == [1, 1, 1, 1]
    assert value("oldest_ready_job_age_seconds") > 0
    worker.terminate()
    assert worker.exit_status() == 0


def test_a_worker_serves_on_the_host_that_it_is_given(fleet):
    worker = fleet.start(metrics_port=0, metrics_host="127.0.0.2").ready()
    assert [host for host, _ in listening(worker)] == ["127.0.0.2"]


def test_one_trace_runs_from_a_producer_through_a_worker_into_its_process_pool(fleet):
    producer = fleet.spawn(sys.executable, "-m", "tests.system.traced_jobs")
    assert producer.exit_status() == 0, producer.log
    worker = fleet.drain("tests.system.traced_jobs")
    spans = {
        int(path.stem): [json.loads(line) for line in path.read_text().splitlines()]
        for path in fleet.folder.glob("*.spans")
    }
    (creation, request), attempts = spans.pop(producer.pid), spans.pop(worker.worker_pid)
    [(typeset, pooled)] = spans.values()
    attempts.append(pooled)
    keys = ("messaging.tplqueue.job.name", "messaging.tplqueue.job.attempt", "error.type")
    assert [tuple(map(span["attributes"].get, keys)) for span in attempts] == [
        ("order", 1, None),
        ("charge", 1, "ConnectionError"),
        ("charge", 2, None),
        ("render", 1, None),
    ]
    assert attempts[1]["events"][0]["attributes"]["exception.message"] == "the bank is away"
    for parent, child in [(request, creation), *((creation, span) for span in attempts), (pooled, typeset)]:
        assert child["parent_id"] == parent["context"]["span_id"]
        assert child["context"]["trace_id"] == request["context"]["trace_id"]
    assert {span["links"][0]["context"]["span_id"] for span in attempts} == {creation["context"]["span_id"]}
