"""What the dashboard tells of the whole cache, over HTTP."""

import asyncio
from datetime import timedelta

import pytest

from tests.adapters.dashboard.helpers import serving
from tests.core.helpers import NEVER
from tests.servers import PASSWORD, at_port, free_port
from tests.stored.helpers import Orphan, Step, job, root, worker_on
from tplqueue import Client
from tplqueue_adapters.dashboard import Dashboard
from tplqueue_adapters.schedules import Every, Schedule, SchedulePass


async def test_the_overview_has_every_queue_with_its_workers_and_schedules(cache_url, site, app):
    class Plugin:
        daily = Schedule("daily", Every(86_400), lambda occasion: Orphan())

    with Client(cache_url, "idle") as idle:
        idle.enqueue(Orphan())
    async with worker_on(cache_url, app.step, Plugin(), slots=3):
        overview = await asyncio.to_thread(site.data, "overview", lambda data: data["queues"][0]["workers"])
        schedules = await asyncio.to_thread(site.data, "schedules", bool)
    default, idle = overview["queues"]
    assert [(worker["slots"], worker["payload_ids"]) for worker in default["workers"]] == [(3, ["test.step/v1"])]
    assert [(each["id"], each["queue"], each["overdue"]) for each in schedules] == [("daily", "default", False)]
    assert (idle["name"], idle["ready"], idle["unhandled"]) == ("idle", 1, {"test.orphan/v1": 1})
    assert PASSWORD not in str(overview)


async def test_a_schedule_has_the_state_of_its_last_run_until_that_is_deleted(cache_url, site, client, app):
    passes = SchedulePass([Schedule("hourly", Every(3_600), lambda occasion: Step("a", fails=1))])
    decisions = [passes.run(client, client.now() - timedelta(hours=hours))[0] for hours in (5, 4, 3)]
    assert [each.outcome for each in decisions] == ["seeded", "dispatched", "previous_run_in_flight"]
    async with worker_on(cache_url, app.step) as queue:
        await queue.join()
    (schedule,) = site.data("schedules")
    assert (schedule["last_run"]["id"], schedule["last_run"]["state"]) == (decisions[1].run_id, "failed")
    assert schedule["overdue"] > 3_600
    client.drop(decisions[1].run_id)
    assert site.data("schedules", lambda found: found[0]["last_run"] is None)[0]["last_run_id"]


def test_a_lane_with_a_backlog_names_the_run_ahead(site, client):
    head = client.enqueue(root("head"), lane="x", delay=NEVER)
    client.enqueue_many([Step("a"), root("b").after(job("c"))], lane="x")
    client.enqueue(Step("alone"), lane="y")
    (lane,) = site.data("lanes")
    assert (lane["head"]["id"], lane["head"]["wait"]["obstacle"], lane["behind"]) == (head, "delay", 2)


def test_a_file_that_is_deleted_or_replaced_is_not_shown_as_live(tmp_path):
    url = f"sqlite:///{tmp_path / 'jobs.db'}"

    def make(queue):
        with Client(url, queue) as client:
            return client.enqueue(Orphan())

    make("old")
    with serving(Dashboard(url, without_token=True)) as site:
        assert [queue["name"] for queue in site.data("overview")["queues"]] == ["old"]
        for file in tmp_path.glob("jobs.db*"):
            file.unlink(missing_ok=True)
        site.event("overview", lambda message: "there is no store" in message.get("trouble", ""))
        run_id = make("new")
        site.data("overview", lambda data: [queue["name"] for queue in data["queues"]] == ["new"])
        assert site.data("run", id=run_id)["queue"] == "new"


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
