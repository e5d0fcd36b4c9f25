"""A run has one state and one reason for waiting, wherever it is asked for."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.core.helpers import NEVER
from tests.stored.helpers import Orphan, Step, ended, eventually, job, root, tries, worker_on
from tplqueue import Client, DataJob, JobStatus
from tplqueue._client.obstacles import Obstacles
from tplqueue._ledger.waiting import wake_request


def told(client, run_id):
    info, (summary,) = client.info(run_id), client.search(run_id)
    assert (summary.state, summary.wait) == (info.state, info.wait)
    assert run_id in [run.id for run in client.find(state=info.state).runs]
    return info.state, info.wait and info.wait.obstacle


async def test_the_jobs_of_a_dead_worker_wait_for_another_and_the_worker_leaves_a_trace(line, app):
    gate, cache, later = app.gate("a"), line(), line()
    client = Client(later)
    async with worker_on(cache, app.step) as queue:
        run = await queue.enqueue(root("b").after(job("a")))
        await gate.reached()
        assert told(client, run.id) == ("running", None)
        (live,) = client.statistics().workers
        assert client.now() - live.last_seen < timedelta(seconds=30)
        cache.cut()
        later.ahead = 31
        assert told(client, run.id) == ("waiting", "worker")
        assert client.jobs(run.id)[1].status is JobStatus.STORED
        assert client.attempts(run.id)[1].attempts[-1].outcome == "lost"
        assert (client.statistics().running, client.statistics().abandoned) == (0, 1)
        client.cancel(run.id)
        assert told(client, run.id)[0] == "cancelling"
        cache.mend()


async def test_a_run_too_large_to_list_does_not_count_a_dead_workers_jobs_as_running(line, app, monkeypatch):
    monkeypatch.setattr("tplqueue._client.queries.MOST_LISTED", 2)
    gate, later = app.gate("a"), line()
    client = Client(later)
    async with worker_on(line(), app.step, slots=1) as queue:
        run = await queue.enqueue(root("c").after(job("b").after(job("a"))))
        await gate.reached()
        assert client.info(run.id).counts == {JobStatus.RUNNING: 1, JobStatus.STORED: 2}
        later.ahead = 3_600
        assert client.info(run.id).payloads == {Step.payload_id: {JobStatus.STORED: 3}}


def test_a_worker_that_has_fallen_silent_is_listed_as_gone(line):
    cache = line()
    client = Client(cache)
    client.enqueue(Step("a"))
    with cache.transaction() as transaction:
        about = '{"host": "h", "pid": 7, "slots": 1, "payload_ids": [], "last_seen": 5.0}'
        transaction.swap_mark("default", "seen", "w", None, about)
    (gone,) = client.statistics().gone_workers
    assert (gone.pid, gone.last_seen) == (7, datetime.fromtimestamp(5, UTC))


async def test_a_worker_that_signs_off_leaves_no_trace(worker, client):
    async with worker():
        await eventually(lambda: client.statistics().workers)
        assert not client.statistics().gone_workers
    assert not client.statistics().gone_workers


def test_with_no_worker_that_is_the_reason_once_nothing_else_is(line):
    client = Client(cache := line())
    delayed = client.enqueue(root("b").after(job("a")), delay=60)
    timed = client.enqueue(Step("a"), at=datetime.now(UTC) + timedelta(seconds=60))
    first, second = client.enqueue_many([root("b").after(job("a")), Step("c")], lane="x")
    reasons = lambda: [told(client, run_id)[1] for run_id in (delayed, timed, first, second)]  # noqa: E731
    assert reasons() == ["delay", "delay", "worker", "lane"]
    cache.ahead = 61
    assert reasons() == ["worker", "worker", "worker", "lane"]


async def test_a_missing_handler_outweighs_a_full_slot_in_a_run_of_any_size(worker, client, app):
    gate = app.gate("busy")
    async with worker(slots=1) as queue:
        await queue.enqueue(Step("busy"))
        await gate.reached()
        for width in (1, 400):
            run_id = client.enqueue(root("top").after(*(job("a") for _ in range(width)), DataJob(Orphan())))
            assert told(client, run_id) == ("waiting", "handler")
            assert client.info(run_id).wait.payload_id == Orphan.payload_id
        client.pause()
        assert told(client, client.enqueue(Step("a"))) == ("waiting", "pause")


async def test_a_run_that_waits_for_a_retry_is_waiting(queue, client):
    run = await queue.enqueue(Step("a", fails=1), retry=tries(2, NEVER))
    await eventually(lambda: client.jobs(run.id)[0].attempts)
    assert told(client, run.id) == ("waiting", "delay")
    assert client.info(run.id).wait.is_retry


async def test_a_dead_letter_names_first_the_job_that_failed_it(queue, client):
    run = await queue.enqueue(root("top").after(job("harmless", 1), allow_failure=True).after(job("needed", 1)))
    await ended(run)
    assert [failure.name for failure in client.info(run.id).errors] == ["needed", "harmless"]
    assert client.info(run.id).cause == "BoomError: needed"


@pytest.mark.parametrize(("cancelled", "state"), [(False, "running"), (True, "cancelling")])
async def test_a_run_that_ends_between_two_reads_is_not_said_to_wait(worker, line, cancelled, state):
    client = Client(cache := line())
    run_id = client.enqueue(root("b").after(job("a")))
    with cache.transaction() as transaction:
        (earlier,) = transaction.get([(run_id, 0)], lock=False)
    if cancelled:
        client.cancel(run_id)
    async with worker() as queue:
        await queue.join()
    with cache.transaction() as transaction:
        assert Obstacles(transaction, "default").of_run(earlier) == (state, None)


def test_a_wake_request_is_neither_listed_nor_counted(line):
    client = Client(cache := line())
    run_id = client.enqueue(Step("a"), delay=NEVER)
    cache.insert([request := wake_request("default", run_id)], None)
    assert [client.count(state=state) for state in (None, "unfinished", "waiting")] == [1, 1, 1]
    assert [run.id for run in client.find().runs] == [run_id]
    assert client.search(request.rows[0].run_id) == []
