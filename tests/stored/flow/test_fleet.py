"""Limits and pauses among several workers."""

import asyncio
import time

import attrs
import pytest

from tests.core.helpers import NEVER, Gate
from tests.stored.flow.test_groups_and_limits import Other, Probe
from tests.stored.helpers import Step, ended, eventually, root, worker_on
from tplqueue import Client, Concurrency, DataJobRoot, GraphError, Rate, handler
from tplqueue._ledger.lease_terms import SUSPECT_LOSSES
from tplqueue._worker.prefetch import Prefetch
from tplqueue.contracts import Conflict


@pytest.fixture
def probe():
    return Probe()


async def test_a_dead_workers_permit_comes_back_though_its_queue_has_no_worker_left(line, probe):
    dead, live, probe.gates["held"] = line(), line(), Gate()
    limited, conflicts = probe.handler(limits=[Concurrency("one", 1)]), []

    def conflict_once(rows):  # as when one of that queue's keys changes hands meanwhile
        if not conflicts and any(row.queue == "abandoned" for row in rows):
            conflicts.append(rows)
            raise Conflict

    live.before_commit = conflict_once
    async with worker_on(dead, limited, name="abandoned", lease=0.4) as abandoned:
        await abandoned.enqueue(Step("held"))
        await probe.gates["held"].reached()
        dead.cut()
        abandoned.pause()
        async with worker_on(live, limited, pulse=60) as queue:
            await ended(await queue.enqueue(Step("next")))
        dead.mend()
    assert conflicts and probe.started == ["held", "next"]


async def test_the_strictest_live_value_holds_and_a_job_says_which_limit_it_waits_for(cache_url, client, probe):
    probe.gates["a"] = gate = Gate()
    async with worker_on(cache_url, probe.handler(limits=[Concurrency("db", 3)])):
        async with worker_on(cache_url, probe.handler(Other, limits=[Concurrency("db", 1)]), name="strict"):
            await eventually(lambda: [each.limit.n for each in client.statistics().limits] == [1])
            *_, last = client.enqueue_many([Step("a")] * 4)
            await eventually(lambda: gate.calls and client.jobs(last)[0].waits_for == "limit")
            ((job,), (limit,)) = client.jobs(last), client.statistics().limits
            assert (gate.calls, job.wait.limit, limit.running, limit.waiting) == (1, "db", 1, 3)
        await eventually(lambda: gate.calls == 3)


async def test_removing_a_limit_releases_the_jobs_that_wait(cache_url, client, probe):
    client.enqueue_many([Step("a")] * 3)
    async with worker_on(cache_url, probe.handler(limits=[Rate("slow", 1, per=3600)])):
        await eventually(lambda: probe.started)
    async with worker_on(cache_url, probe.handler()):
        await eventually(lambda: len(probe.started) == 3)


async def test_one_name_with_two_meanings_stops_a_worker_from_starting(cache_url, probe):
    handlers = probe.handler(limits=[Rate("api", 1)]), probe.handler(Other, limits=[Rate("api", 2)])
    with pytest.raises(ValueError, match="the limit 'api' has two meanings"):
        await worker_on(cache_url, *handlers).__aenter__()


def test_limits_are_not_stored_with_a_job(client):
    with pytest.raises(GraphError, match="put them on the handler"):
        client.enqueue(DataJobRoot(Step("a"), limits=[Rate("api", 1)]))


@pytest.mark.parametrize("payload_id", [None, Step.payload_id])
async def test_a_pause_outlasts_workers_shows_as_the_reason_and_stops_only_starts(
    worker, app, client, probe, payload_id
):
    assert [client.pause(payload_id), client.pause(payload_id)] == [True, False]
    run_id, other = client.enqueue(Step("a"), delay=0.01), client.enqueue(Other("other"))
    async with worker(probe.handler(Other), pulse=60) as queue:
        await eventually(lambda: client.jobs(run_id)[0].waits_for == "pause")
        queue.resume()
        if payload_id:
            await ended(await queue.get(other))
        statistics = client.statistics()
        assert (statistics.queue_paused, statistics.paused_payloads) == (
            not payload_id,
            (payload_id,) * bool(payload_id),
        )
        assert (app.calls, client.resume(payload_id), client.resume(payload_id)) == ([], True, False)
        assert await ended(await queue.get(run_id)) == "a"


async def test_a_pause_stops_the_retry_of_a_job_that_keeps_its_slot(worker, app, client, cache_url):
    gate = app.gate("a")
    async with worker() as queue:
        run = await queue.enqueue(root("a", fails=1, retry={"kind": "split", "immediate_delay": 0}))
        await gate.reached()
        client.pause()
        await eventually(lambda: queue._worker.source.intake.pauses.queue)
        gate.open()
        await eventually(lambda: client.jobs(run.id)[0].waits_for == "pause")
        with Client(cache_url, "another") as another:
            assert (app.calls, another.statistics().queue_paused) == (["a"], False)
        client.resume()
        assert (await ended(run), app.attempts["a"]) == ("a", [1, 2])


async def test_a_raised_rate_reaches_the_jobs_that_wait(cache_url, client):
    def limited(rate):
        @handler(limits=[rate])
        async def run(payload: Step):
            pass

        return worker_on(cache_url, run)

    client.enqueue_many([Step("a")] * 3)
    async with limited(Rate("r", 1, per=3600)):
        await eventually(lambda: client.statistics().succeeded)
    async with limited(Rate("r", 20)):
        await eventually(lambda: client.statistics().succeeded == 3)


async def test_a_grouped_job_that_came_while_the_worker_was_full_starts_when_a_slot_is_free(worker, app, monkeypatch):
    gate = app.gate("busy")
    monkeypatch.setattr(Prefetch, "ahead", lambda *_: 0 if gate.calls else 4)  # room to spare, until the job starts
    async with worker(slots=1, pulse=60) as queue:
        await queue.enqueue(Step("busy"))
        await gate.reached()
        run = await queue.enqueue(Step("grouped"), group="g", delay=0.001)
        await eventually(lambda: queue.client.statistics().ready)
        await asyncio.sleep(0.1)  # for the hints to pass, which would hide a fault
        gate.open()
        assert await ended(run) == "grouped"


@pytest.fixture
def never_late(monkeypatch):
    monkeypatch.setattr("tplqueue._worker.job_source._LONGEST_MISSING", NEVER)


async def test_a_lone_job_under_a_rate_starts_on_time_though_commits_are_slow(line, client, probe, never_late):
    cache = line()
    cache.before_commit = lambda _: time.sleep(0.06)
    client.enqueue(Step("a"))
    async with worker_on(cache, probe.handler(limits=[Rate("api", 100)])):
        await eventually(lambda: probe.started)


async def test_a_suspect_under_a_rate_starts_though_it_takes_long_to_get_it_alone(line, client, probe, never_late):
    client.enqueue(Step("a"))
    cache = line()
    cache.open(create=False)
    with cache.transaction() as transaction:
        (row,) = transaction.ready("default", [Step.payload_id], 1, lock=True)
        transaction.save([attrs.evolve(row, losses=SUSPECT_LOSSES)])
    cache.before_commit = lambda rows: time.sleep(0.1 * any(row.alone for row in rows))
    async with worker_on(cache, probe.handler(limits=[Rate("api", 100)])):
        await eventually(lambda: probe.started)


async def test_a_job_under_a_rate_starts_on_a_worker_that_is_always_late(cache_url, client, probe, monkeypatch):
    monkeypatch.setattr("tplqueue._worker.leases._tolerance", lambda _: -1)
    monkeypatch.setattr("tplqueue._worker.job_source._LONGEST_MISSING", 0.1)
    client.enqueue_many([Step("a")] * 3)
    began = time.monotonic()
    async with worker_on(cache_url, probe.handler(limits=[Rate("api", 100)])):
        await eventually(lambda: len(probe.started) == 3)
    assert probe.times[-1] - began >= 0.2  # one at a time, each after a run of misses of its own
