"""What the dashboard tells of one run, over HTTP."""

import asyncio

import pytest

from tests.adapters.dashboard.helpers import serving
from tests.core.helpers import NEVER
from tests.stored.helpers import Orphan, Step, ended, eventually, job, root, tries, worker_on
from tplqueue import DataJob
from tplqueue_adapters.dashboard import Dashboard


@pytest.fixture
def open_site(line):
    with serving(Dashboard(line, without_token=True, show_data=True)) as site:
        yield site


def verdict(site, run_id):
    """A run's state and obstacle, which its page and its row must agree on."""
    run, (row,) = site.data("run", id=run_id), site.data("search", text=run_id)["runs"]
    assert (run["state"], run["wait"]) == (row["state"], row["wait"])
    return run["state"], run["wait"]["obstacle"]


def test_with_no_worker_a_run_waits_for_its_delay_and_then_for_a_worker(site, client, line):
    over, far = (client.enqueue(root("r").after(job("a")), delay=delay) for delay in (60, 3_600))
    alone = client.enqueue(Step("a"), lane="x")
    line.ahead = 61
    assert [verdict(site, run_id)[1] for run_id in (over, far, alone)] == ["worker", "delay", "worker"]


async def test_a_run_that_waits_for_a_retry_is_waiting_everywhere(cache_url, site, client, app):
    run_id = client.enqueue(Step("a", fails=1), retry=tries(2, NEVER))
    async with worker_on(cache_url, app.step):
        await eventually(lambda: client.jobs(run_id)[0].attempts)
    assert verdict(site, run_id) == ("waiting", "delay")


async def test_a_missing_handler_outweighs_a_full_slot(cache_url, site, client, app):
    gate = app.gate("busy")
    client.enqueue(Step("busy"))
    async with worker_on(cache_url, app.step, slots=1):
        await gate.reached()
        run_id = client.enqueue(root("r").after(job("a"), DataJob(Orphan())))
        assert await asyncio.to_thread(verdict, site, run_id) == ("waiting", "handler")


async def test_many_errors_of_one_cause_hide_no_other_and_each_job_has_its_input(cache_url, open_site, app):
    parts = [DataJob(Step(f"{'timeout' if n < 30 else 'refused'} {n}", fails=1)) for n in range(40)]
    async with worker_on(cache_url, app.step) as queue:
        await ended(run := await queue.enqueue(root("r").after(*parts, allow_failure=True)))
    timeouts, refusals = open_site.data("run", id=run.id)["causes"]["listed"]
    assert (timeouts["count"], refusals["count"], refusals["cause"]) == (30, 10, "BoomError: refused …")
    second = refusals["jobs"][1]
    assert second["preview"] == '{"label": "refused 31", "fails": 1}'
    assert "refused 31" in open_site.data("run", id=run.id, job=second["number"])["job"]["data"]["payload"]


async def test_data_is_sent_only_if_it_is_to_be_shown_and_then_exactly_and_within_bounds(
    cache_url, site, open_site, app
):
    app.returns["secret" * 9_000] = lambda: 2**62 + 1
    async with worker_on(cache_url, app.step) as queue:
        await ended(run := await queue.enqueue(Step("secret" * 9_000)))
    assert "secret" not in str(site.data("run", id=run.id))
    data = open_site.data("run", id=run.id)["job"]["data"]
    assert (data["result"], data["payload"].endswith("more characters)")) == (str(2**62 + 1), True)
    assert len(data["payload"]) < 21_000
