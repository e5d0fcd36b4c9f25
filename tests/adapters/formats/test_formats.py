"""Every later version must open the kept stores and finish their work. Change a call here, but never a value."""

import json
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from tests.adapters.formats import app, later
from tests.adapters.formats.support import FOLDER, migrate, restore, schema_of
from tplqueue import CacheQueue, Client, JobCancelled, JobFailed, JobStatus, Kernel, ParallelQueue, Progress
from tplqueue.contracts import Stage, cause_of
from tplqueue_adapters.caches._sql.schema import FORMAT
from tplqueue_adapters.schedules import SchedulePass, read_schedules

KEPT = sorted(int(path.stem) for path in FOLDER.glob("*.sqlite"))

STATUSES = {
    "cancelled": "CANCELLED CANCELLED",
    "succeeded": "SUCCEEDED",
    "succeeded in xml": "SUCCEEDED",
    "dead": "SKIPPED SUCCEEDED FAILED",
    "backing off": "REQUEUED",
    "fanned out": "RUNNING STORED SUCCEEDED RUNNING SUCCEEDED",
    "second in lane": "STORED",
    "leased": "STORED FAILED RUNNING",
    "third in lane": "STORED",
    "delayed": "STORED",
    "ready in xml": "STORED",
    "with a run's policy": "STORED",
    "with a job's policy": "STORED STORED",
    "with headers": "STORED",
    "scheduled": "STORED",
}
RESULTS = {
    "succeeded": "żółć 🙂",
    "succeeded in xml": Decimal("0.20"),
    "dead": "sound mended",
    "backing off": "attempt 2",
    "fanned out": "one two 3.00",
    "second in lane": "second",
    "leased": "(failed) slow",
    "third in lane": "third",
    "delayed": "later",
    "ready in xml": Decimal("19.80"),
    "with a run's policy": "attempt 3",
    "with a job's policy": "attempt 2",
    "with headers": "north",
    "scheduled": "2020-01-02",
}


@pytest.fixture(params=KEPT, ids="format {}".format)
def kept_url(request, cache_url):
    restore(request.param, cache_url)
    migrate(cache_url)  # on purpose, since a kept store has the mark of a live worker
    return cache_url


@pytest.fixture
def client(kept_url):
    with Client(kept_url, kernel=Kernel([app]), create=False) as client:
        yield client


@pytest.fixture
def runs(client):
    return json.loads(client.cursor("runs"))


def test_a_kept_store_reads_as_it_was_left(client, runs):
    jobs = {name: client.jobs(run_id) for name, run_id in runs.items()}
    held = {
        job.id
        for name in runs
        for job in client.attempts(runs[name])
        if job.attempts and job.attempts[-1].outcome == "lost" and not job.attempts[-1].finished_at
    }
    statuses = {name: ["RUNNING" if job.id in held else job.status.name for job in jobs[name]] for name in runs}
    assert {name: " ".join(each) for name, each in statuses.items()} == STATUSES
    infos = [client.info(run_id) for run_id in runs.values()]
    keyed, dead = [info for info in infos if info.key], [info for info in infos if info.state == "failed"]
    assert keyed
    assert all(info.id in [run.id for run in client.search(info.key)] for info in keyed)
    assert [info.cause for info in dead] == [cause_of(str(info.errors[0].error)) for info in dead]
    assert sum(group.count for group in client.dead_letter_groups(queues=client.queues())) == len(dead) > 0
    assert jobs["second in lane"][0].waits_for == "lane"
    assert jobs["delayed"][0].waits_for == "slot"  # its delay is long over, and a worker is on record
    assert jobs["backing off"][0].error.error.args == ("ConnectionError: not yet",)
    assert jobs["fanned out"][3].progress == Progress(3, 10)
    assert jobs["fanned out"][1].dependencies == tuple(job.id for job in jobs["fanned out"][2:])

    infos = {name: client.info(run_id) for name, run_id in runs.items()}
    assert {info.enqueued_at.date() for info in infos.values()} == {date(2020, 1, 2)}
    assert (infos["succeeded"].key, infos["fanned out"].lane, infos["ready in xml"].priority) == ("kept", "orders", 5)
    assert infos["dead"].counts == {JobStatus.SKIPPED: 1, JobStatus.SUCCEEDED: 1, JobStatus.FAILED: 1}

    for name in ("succeeded", "succeeded in xml"):
        assert repr(client.result(runs[name], 0)) == repr(RESULTS[name])
    with pytest.raises(JobCancelled):
        client.result(runs["cancelled"], 0)
    with pytest.raises(JobFailed, match=r"weak link.*LookupError: no mended") as failed:
        client.result(runs["dead"], 0)
    assert "raise LookupError" in failed.value.__cause__.traceback
    assert [letter.id for letter in client.dead_letters()] == [runs["dead"]]

    statistics = client.statistics()
    assert (client.queues()[0], statistics.runs, statistics.dead_letters) == ("default", 11, 1)
    assert [(worker.host, worker.slots) for worker in statistics.workers] == [("example", 4)]


def test_its_keys_hold_until_they_expire(client, runs):
    assert client.enqueue(app.Say("again"), key="kept") == runs["succeeded"]
    assert client.enqueue(app.Say("again"), key="expired") not in runs.values()


def test_its_schedule_goes_on_from_its_cursor(client, runs):
    (state,) = read_schedules(client)
    assert (state.id, state.zone, state.last_run_id) == ("nightly", "Europe/Warsaw", runs["scheduled"])
    client.cancel(runs["scheduled"])
    schedules = SchedulePass([app.nightly()])
    decisions = [schedules.run(client, datetime(2020, 1, day, 13, tzinfo=UTC))[0] for day in (2, 4)]
    assert [(decision.outcome, decision.skipped) for decision in decisions] == [("not_due", 0), ("dispatched", 1)]


async def test_its_unfinished_runs_and_its_dead_letter_come_to_their_results(kept_url, client, runs):
    client.retry(runs["dead"])
    last = client.enqueue(app.Say("new"), lane="orders")
    async with CacheQueue(kept_url, ParallelQueue("default"), kernel=Kernel([app]), keep_finished=None) as queue:
        await queue.join()

    assert repr({name: client.result(runs[name], 0) for name in RESULTS}) == repr(RESULTS)
    assert client.dead_letters() == []
    lane = [
        client.jobs(run_id)[0] for run_id in (runs["fanned out"], runs["second in lane"], runs["third in lane"], last)
    ]
    assert sorted(lane, key=lambda job: job.finished_at) == lane
    done_before = [client.jobs(runs["dead"])[1], client.jobs(runs["fanned out"])[2]]
    assert [job.finished_at.date() for job in done_before] == [date(2020, 1, 2)] * 2


def test_a_kept_store_has_every_stage_of_its_format(kept_url, request):
    newer = {1: {Stage.CANCELLING}}.get(request.node.callspec.params["kept_url"], set())
    with closing(Kernel().cache(kept_url)) as cache:
        cache.open(create=False)
        with cache.transaction() as transaction:
            assert {tally.stage for queue in transaction.queues() for tally in transaction.tally(queue)} == set(
                Stage
            ) - newer


@pytest.mark.parametrize("number", KEPT)
def test_a_migrated_store_has_the_schema_of_a_new_one(cache_url, number):
    with Client(cache_url) as client:
        client.queues()
    new = schema_of(cache_url)
    restore(number, cache_url)
    assert migrate(cache_url) == (number < FORMAT)
    assert new == schema_of(cache_url), "the stores that users have would differ; migrate them"


@pytest.mark.parametrize("kept_url", KEPT[1:], ids="format {}".format, indirect=True)
async def test_its_snoozes_expiries_keys_and_follow_ups_carry_on(kept_url):
    async with CacheQueue(
        kept_url, ParallelQueue(later.QUEUE), kernel=Kernel([app, later]), keep_finished=None, paused=True
    ) as queue:
        client = queue.client
        runs, statistics = json.loads(client.cursor("runs")), client.statistics()
        assert (statistics.paused_payloads, statistics.ready_by_group) == (
            ("kept.paused/v1",),
            {"north": 1, "south": 1},
        )
        assert [worker.host for worker in statistics.gone_workers] == ["example"]
        assert client.enqueue(app.Say("twice"), key="only", key_until="finished") == runs["singleton"]
        assert client.info(runs["replaced"]).successor == runs["replacement"]
        queue.resume()
        await queue.join()
        results = [client.result(runs[name]) for name in ("snoozed", "replacement", "woken", "singleton")]
        assert results == ["snoozes: 1", "last", "early", "alone"]
        assert [each.outcome for each in client.attempts(runs["snoozed"])[0].attempts] == ["snoozed", "succeeded"]
        assert client.info(runs["expiring"]).cancel_reason == "expired"
        assert client.info(runs["cancelling"]).counts == {JobStatus.CANCELLED: 6}
        (follow_up,) = client.find(group="north", state="succeeded").runs
        assert (client.info(runs["followed"]).state, client.result(follow_up.id)) == ("failed", "alarm")
