"""What the buttons do, over HTTP."""

from tests.core.helpers import NEVER
from tests.stored.helpers import Orphan, Step, worker_on


async def drain(cache_url, app):
    async with worker_on(cache_url, app.step) as queue:
        await queue.join()


async def test_a_dead_letter_can_be_retried_or_dropped_once(cache_url, site, client, app):
    first, second = client.enqueue_many([Step("a", fails=1), Step("b", fails=1)])
    await drain(cache_url, app)
    assert (site.act("retry", first), site.act("drop", second)) == ((204, None), (204, None))
    assert (client.dead_letters(), client.info(first).state) == ([], "waiting")
    status, reason = site.act("drop", first)
    assert status == 409 and "only a dead letter" in reason
    assert site.act("retry", second)[0] == 404


def test_a_run_can_be_woken_and_cancelled_until_it_has_ended(site, client):
    run_id = client.enqueue(Orphan(), delay=NEVER)
    assert (site.status("GET", f"/api/runs/{run_id}/cancel"), site.act("result", run_id)[0]) == (404, 404)
    assert (site.act("wake", run_id), client.info(run_id).wait.obstacle) == ((204, None), "worker")
    assert (site.act("cancel", run_id), client.info(run_id).state) == ((204, None), "cancelled")
    assert site.act("cancel", run_id) == (409, f"run {run_id} has already ended")


def test_a_bulk_action_needs_a_count_and_spares_what_is_enqueued_after_it(site, client):
    client.enqueue_many([Orphan()] * 3)
    _, confirmed = site.post("count", state="waiting")
    late = client.enqueue(Orphan())
    assert (site.post("all/cancel", state="waiting")[0], site.post("all/cancel", **confirmed)[0]) == (400, 400)
    assert site.post("all/drop", state="waiting", **confirmed)[0] == 409
    assert (confirmed["count"], site.post("all/cancel", state="waiting", **confirmed)) == (3, (200, {"count": 3}))
    assert [run.id for run in client.find(state="unfinished").runs] == [late]


async def test_no_letter_is_dropped_if_more_have_died_than_were_confirmed(cache_url, site, client, app):
    client.enqueue(Step("a", fails=1))
    await drain(cache_url, app)
    client.enqueue(Step("b", fails=1))
    _, confirmed = site.post("count", state="failed")
    await drain(cache_url, app)
    status, answer = site.post("all/drop", state="failed", **confirmed)
    assert (status, "none was dropped" in answer["error"], client.count(state="failed")) == (409, True, 2)


def test_a_pause_needs_its_queue(site, client):
    assert (site.post("queue/pause")[0], site.post("queue/close", queue="default")[0]) == (409, 404)
    assert not client.statistics().queue_paused


async def test_the_letters_that_a_retry_would_overtake_include_those_enqueued_with_it(cache_url, site, client, app):
    ids = [client.enqueue(Step("a", fails=1), lane="x"), *client.enqueue_many([Step("a", fails=1)] * 2, lane="x")]
    ids += [client.enqueue(Step("a", fails=1), lane=lane) for lane in ("y", None)]
    await drain(cache_url, app)
    assert [site.post("count/earlier", id=run_id)[1].get("count") for run_id in ids] == [0, 1, 2, 0, 0]
