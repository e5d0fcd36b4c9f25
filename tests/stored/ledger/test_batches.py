"""Work that is too much for one transaction."""

import pytest

from tests.core.helpers import NEVER
from tests.stored.helpers import Step, ended, eventually, fail_once, job, root, worker_on
from tplqueue import CacheUnavailable, Client, JobStatus


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("tplqueue._ledger.transitions.CANCEL_BATCH", 5)
    monkeypatch.setattr("tplqueue._client.admin.BETWEEN_BATCHES", 0)
    monkeypatch.setattr("tplqueue._worker.transaction._MOST_TIMERS", 5)


def fan_in():
    return root("top").after(*(job("part") for _ in range(40)))


def chain():
    last = job("part")
    for _ in range(39):
        last = job("part").after(last)
    return root("top").after(last)


@pytest.mark.parametrize("graph", [fan_in, chain])
@pytest.mark.parametrize("options", [{}, {"delay": NEVER}, {"lane": "one"}], ids=str)
def test_a_large_run_is_cancelled_whole_in_small_commits(line, graph, options):
    cache, sizes = line(), []
    client = Client(cache)
    run_id = client.enqueue(graph(), **options)
    cache.after_commit = lambda rows: sizes.append(len({row.number for row in rows if row.stage == "cancelled"}))
    assert client.cancel(run_id)
    assert (client.info(run_id).counts, max(sizes) <= 6) == ({JobStatus.CANCELLED: 41}, True)


def cancel_half(line, run_id):
    cache = line()
    cache.after_commit = fail_once()
    with pytest.raises(CacheUnavailable):
        Client(cache).cancel(run_id)


@pytest.mark.parametrize("graph", [fan_in, chain])
async def test_workers_finish_a_cancel_that_its_client_has_left(worker, line, app, client, graph, monkeypatch):
    monkeypatch.setattr("tplqueue._client.admin._TAKEOVER", 0.05)
    run_id, following = client.enqueue_many([graph(), root("next")])
    cancel_half(line, run_id)
    async with worker() as queue:
        await queue.join()
    assert (app.calls, client.info(run_id).counts, client.result(following)) == (
        ["next"],
        {JobStatus.CANCELLED: 41},
        "next",
    )


async def test_jobs_behind_a_run_that_is_being_cancelled_do_not_wait_for_that(worker, line, app, client, monkeypatch):
    monkeypatch.setattr("tplqueue._client.admin._TAKEOVER", NEVER)
    cancel_half(line, run_id := client.enqueue(fan_in()))
    async with worker() as queue:
        assert await ended(await queue.enqueue(Step("next"))) == "next"
    assert (app.calls, client.info(run_id).status.finished) == (["next"], False)


async def test_a_due_job_of_high_priority_does_not_wait_behind_due_ones_of_low(line, app):
    cache = line()
    client = Client(cache)
    client.enqueue_many([Step("low")] * 50, delay=60)
    client.enqueue(Step("high"), delay=90, priority=1)
    cache.ahead = 120
    async with worker_on(cache, app.step, slots=1):
        await eventually(lambda: app.calls)
    assert app.calls[0] == "high"
