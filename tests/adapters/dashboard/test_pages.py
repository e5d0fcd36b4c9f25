"""What the dashboard tells and does, over HTTP."""

import asyncio

import pytest

from tests.adapters.dashboard.helpers import serving
from tests.core.helpers import NEVER
from tests.servers import PASSWORD, at_port, free_port
from tests.stored.helpers import Orphan, ended, job, root, worker_on
from tplqueue import Client, DataJob, JobStatus
from tplqueue_adapters.dashboard import Dashboard
from tplqueue_adapters.schedules import Every, Schedule


async def test_the_overview_has_every_queue_with_its_workers_and_schedules(cache_url, site, app):
    class Plugin:
        daily = Schedule("daily", Every(86_400), lambda occasion: Orphan())

    with Client(cache_url, "idle") as idle:
        idle.enqueue(Orphan())
    async with worker_on(cache_url, app.step, Plugin(), slots=3):
        overview = await asyncio.to_thread(
            site.data, "overview", lambda data: data["queues"][0]["workers"] and data["queues"][0]["schedules"]
        )
    default, idle = overview["queues"]
    assert [(worker["slots"], worker["payload_ids"]) for worker in default["workers"]] == [(3, ["test.step/v1"])]
    assert [schedule["id"] for schedule in default["schedules"]] == ["daily"]
    assert (idle["name"], idle["ready"], idle["unhandled"]) == ("idle", 1, {"test.orphan/v1": 1})
    assert PASSWORD not in str(overview)


def test_lists_merge_the_queues_or_keep_to_one(cache_url, site, client):
    with Client(cache_url, "other") as other:
        ids = [each.enqueue(root("r"), delay=NEVER) for each in (other, client, other)]

    def listed(**query):
        return [run["id"] for run in site.data("runs", runs="waiting", **query)]

    assert (listed(), listed(queue="other"), listed(limit=2), listed(queue="\0")) == (ids, ids[::2], ids[:2], [])
    for query in ("runs=asleep", "runs=failed&limit=0", "runs=failed&limit=501", "runs=failed&limit=x"):
        assert site.status("GET", f"/api/events?{query}") == 400
    assert site.data("run", run="no such\0run") is None


async def test_a_dead_letter_shows_its_traceback_and_can_be_retried_or_dropped_once(cache_url, site, client, app):
    async with worker_on(cache_url, app.step) as queue:
        for name in ("first", "second"):
            await ended(await queue.enqueue(root(name).after(job("bad", fails=1))))
    second, first = site.data("runs", runs="failed")
    assert (first["name"], first["error"]["name"]) == ("first", "bad")
    assert "raise BoomError(label)" in first["error"]["traceback"]

    assert (site.act("retry", first["id"]), site.act("drop", second["id"])) == ((204, None), (204, None))
    assert (client.dead_letters(), client.info(first["id"]).status) == ([], JobStatus.STORED)
    site.data("runs", lambda runs: runs == [], runs="failed")
    status, reason = site.act("drop", first["id"])
    assert status == 409 and "only a dead letter" in reason
    assert site.act("retry", second["id"])[0] == 404


def test_a_run_says_what_its_jobs_wait_for_until_it_is_cancelled(site, client):
    run_id = client.enqueue(root("r").after(DataJob(Orphan())))
    assert [box["waits_for"] for box in site.data("run", run=run_id)["boxes"]] == [["dependency"], ["worker"]]
    assert (site.status("GET", f"/api/runs/{run_id}/cancel"), site.act("result", run_id)[0]) == (404, 404)
    assert site.act("cancel", run_id) == (204, None)
    assert site.data("run", lambda run: run["status"] == "cancelled", run=run_id)["counts"] == {"cancelled": 2}
    assert site.act("cancel", run_id) == (409, f"run {run_id} has already ended")


def test_an_outage_is_reported_and_passes(site, line, client):
    run_id = client.enqueue(Orphan())
    line.cut()
    assert "the line is cut" in site.event("overview", lambda message: "trouble" in message)["trouble"]
    assert site.act("cancel", run_id) == (503, "the line is cut")
    line.mend()
    assert site.data("overview")["queues"][0]["runs"] == 1


def test_an_unexpected_error_is_logged_and_not_shown(site, line, caplog):
    line.error = RuntimeError("a secret")
    assert "secret" not in site.event("overview", lambda message: "trouble" in message)["trouble"]
    assert "RuntimeError" in caplog.text


@pytest.mark.parametrize("reachable", [True, False])
def test_the_password_is_not_shown(postgres_url, reachable):
    with Client(postgres_url) as client:
        client.now()
    with serving(
        Dashboard(postgres_url if reachable else at_port(postgres_url, free_port()), without_token=True)
    ) as site:
        message = site.event("overview")
    assert ("data" in message) == reachable
    assert "127.0.0.1" in str(message) and PASSWORD not in str(message)


def test_a_missing_store_is_reported_and_not_made_and_is_found_once_it_is_there(tmp_path):
    url = f"sqlite:///{tmp_path / 'jobs.db'}"
    with serving(Dashboard(url, without_token=True)) as site:
        assert "jobs.db" in site.event("overview")["trouble"]
        assert site.act("cancel", "abc")[0] == 503
        assert list(tmp_path.iterdir()) == []
        with Client(url) as client:
            client.enqueue(Orphan())
        site.data("overview", lambda data: data["queues"])
