"""How stored graphs run: order, results, failures, fan-out, and who takes what."""

import asyncio
import logging

import pytest

from tests.core.helpers import NEVER, BoomError, noop
from tests.stored.helpers import Orphan, Step, ended, eventually, job, root, statuses, tries
from tplqueue import DataJob, GraphError, Job, JobFailed, JobStatus, PermanentError, StoredError, current_job

STORED, RUNNING, SUCCEEDED = JobStatus.STORED, JobStatus.RUNNING, JobStatus.SUCCEEDED


async def test_a_diamond_runs_each_job_once_with_its_inputs_in_order(queue, app):
    a = job("a")
    b, c = job("b").after(a), job("c").after(a)
    graph = root("e").after(job("d").after(c, b))
    run = await queue.enqueue(graph)
    assert await ended(run) == "e(d(c(a),b(a)))"
    assert sorted(app.calls) == list("abcde")
    assert (run.id, run.status, b.status, b.result()) == (graph.id, SUCCEEDED, SUCCEEDED, "b(a)")
    assert a.finished_at <= b.started_at


async def test_an_outcome_is_committed_before_a_dependent_starts_or_a_waiter_wakes(queue, app, client):
    app.returns["b"] = lambda: statuses(client, current_job().root_id)["a"].value
    run = await queue.enqueue(root("b").after(job("a")))
    assert await ended(run) == "succeeded"
    assert client.result(run.id, timeout=0) == "succeeded"


async def test_the_next_worker_carries_on_at_the_job_where_the_last_stopped(worker, app):
    gate = app.gate("b")
    async with worker() as first:
        run = await first.enqueue(root("c").after(job("b").after(job("a"))))
        await gate.reached()
    gate.open()
    async with worker() as second:
        assert await ended(await second.get(run.id)) == "c(b(a))"
    assert app.attempts == {"a": [1], "b": [1, 1], "c": [1]}


async def test_one_graph_spreads_over_workers_and_its_join_fires_once(worker, app, client):
    gates = [app.gate("a"), app.gate("b")]
    async with worker(slots=1) as first, worker(slots=1):
        run = await first.enqueue(root("join").after(job("a"), job("b")))
        for gate in gates:
            await gate.reached()
        for gate in gates:
            gate.open()
        assert await ended(run) == "join(a,b)"
    assert sorted(app.calls) == ["a", "b", "join"]


async def test_a_failure_skips_its_dependents_and_lets_other_branches_finish(queue, caplog):
    bad = job("bad", fails=1)
    run = await queue.enqueue(root("r").after(job("next").after(bad), job("other")))
    error = await ended(run)
    assert (type(error), error.job_id, type(error.__cause__), run.status) == (JobFailed, bad.id, BoomError, "failed")
    assert statuses(queue.client, run.id) == {"r": "skipped", "bad": "failed", "next": "skipped", "other": "succeeded"}
    (record,) = [record for record in caplog.records if record.levelno >= logging.ERROR]
    assert (record.name, record.exc_info[1]) == ("tplqueue.queue.default", error.__cause__)


async def test_of_two_failures_the_run_names_the_first_in_the_graph(queue, app):
    gate = app.gate("first")
    run = await queue.enqueue(root("r").after(job("first", fails=1), job("second", fails=1)))
    await eventually(lambda: queue.statistics().failed)
    gate.open()
    assert (await ended(run)).name == "first"


async def test_a_failure_elsewhere_arrives_as_text_with_its_traceback(worker, queue):
    async with worker(paused=True) as producer:
        error = await ended(await producer.enqueue(root("bad", fails=1)))
    assert type(error.__cause__) is StoredError
    assert str(error.__cause__) == "BoomError: bad"
    assert "raise BoomError(label)" in error.__cause__.traceback


async def test_an_allowed_failure_is_an_input(queue):
    skipped = job("skipped").after(job("bad", fails=1))
    run = await queue.enqueue(root("r").after(job("good")).after(skipped, allow_failure=True))
    assert await ended(run) == "r(good,!bad)"
    assert queue.client.dead_letters() == []


async def test_a_failure_runs_down_a_long_chain(queue, app):
    last = job("bad", fails=1)
    for _ in range(1_200):
        last = job("link").after(last)
    run = await queue.enqueue(root("r").after(last))
    assert (await ended(run)).name == "bad"
    info = await queue.info(run.id)
    assert info.counts == {JobStatus.FAILED: 1, JobStatus.SKIPPED: 1_201}
    assert [failure.name for failure in info.errors] == app.calls == ["bad"]


async def test_a_permanent_error_is_not_retried(queue, app):
    def refuse():
        raise PermanentError("no")

    app.returns["a"] = refuse
    assert type((await ended(await queue.enqueue(root("a", retry=tries(3))))).__cause__) is PermanentError
    assert app.calls == ["a"]


async def test_a_stored_timeout_fails_the_attempt(queue, app):
    app.gate("slow")
    error = await ended(await queue.enqueue(root("r").after(job("slow", timeout=0.01))))
    assert type(error.__cause__) is TimeoutError


async def test_a_returned_graph_is_stored_with_the_acknowledgement(worker, app, client):
    app.returns["list"] = lambda: job("sum").after(job("x"), job("y", fails=1))
    app.returns["x"] = lambda: job("deeper")
    gate = app.gate("y")
    async with worker() as first:
        run = await first.enqueue(root("r", retry=tries(2)).after(job("list")))
        await gate.reached()
        assert statuses(client, run.id)["list"] is RUNNING
    gate.open()
    async with worker() as second:
        assert await ended(await second.get(run.id)) == "r(sum(deeper,y))"
    assert app.attempts["list"] == [1]


async def test_a_root_can_be_replaced_and_shares_its_replacements_failure(queue, app):
    app.returns = {"good": lambda: job("instead"), "bad": lambda: job("never").after(job("cause", fails=1))}
    good, bad = await queue.enqueue_many([root("good"), root("bad")])
    assert await ended(good) == "instead"
    assert (await ended(bad)).name == "cause"


@pytest.mark.parametrize("returned", [lambda: Job(noop), lambda: root("x"), lambda: [job("x")]])
async def test_a_returned_graph_that_cannot_be_stored_fails_its_job_unretried(queue, app, returned):
    app.returns["a"] = returned
    assert type((await ended(await queue.enqueue(root("a", retry=tries(3))))).__cause__) is GraphError
    assert app.calls == ["a"]


async def test_a_job_that_nobody_handles_waits_untouched_for_a_worker_that_does(worker, queue, client):
    run = await queue.enqueue(root("r").after(DataJob(Orphan(), name="orphan")), priority=9)
    assert await ended(await queue.enqueue(Step("other"))) == "other"
    await eventually(lambda: client.statistics().workers)
    assert client.statistics().unhandled == {Orphan.payload_id: 1}
    orphan = client.jobs(run.id)[1]
    assert (orphan.status, orphan.attempts, orphan.started_at, orphan.waits_for) == (STORED, 0, None, "handler")

    def adopt(payload: Orphan):
        return f"attempt {current_job().attempt}"

    async with worker(adopt):
        assert await ended(run) == "r(attempt 1)"


async def test_queues_of_one_cache_keep_to_their_own_jobs_lanes_and_keys(worker, app, client):
    waiting = client.enqueue(root("default's"), lane="l", key="k")
    async with worker(name="other") as other:
        assert await ended(await other.enqueue(root("other's"), lane="l", key="k")) == "other's"
        await other.join()
    assert (app.calls, client.info(waiting).status) == (["other's"], STORED)
    assert client.queues() == ["default", "other"]


async def test_a_worker_leases_no_more_slow_jobs_than_it_has_slots(worker, app, client):
    gate = app.gate("slow")
    client.enqueue_many([root("slow") for _ in range(10)])
    async with worker(slots=2):
        await eventually(lambda: gate.calls == 2)
        assert (client.statistics().running, client.statistics().ready) == (2, 8)


@pytest.mark.parametrize("pause", [False, True])
async def test_what_was_leased_ahead_goes_back_when_it_cannot_start(worker, app, client, pause):
    gate = app.gate("slow")
    client.enqueue_many([Step("quick")] * 40 + [Step("slow")] + [Step("behind")] * 100)
    async with worker(slots=1) as queue:
        await gate.reached()
        if pause:
            queue.pause()
        await eventually(lambda: ((counts := client.statistics()).ready, counts.running) == (100, 1))
        gate.open()
        queue.resume()
        await queue.join()
    assert app.attempts["behind"] == [1] * 100


async def test_a_delayed_retry_holds_no_slot(worker):
    async with worker(slots=1) as queue:
        waiting = await queue.enqueue(root("a", fails=1, retry=tries(2, NEVER)))
        assert await ended(await queue.enqueue(Step("b"))) == "b"
        (info,) = queue.client.jobs(waiting.id)
        assert (info.status, info.attempts, info.waits_for) == (JobStatus.REQUEUED, 1, "delay")
        assert str(info.error.error) == "BoomError: a"


async def test_a_job_may_enqueue_into_its_own_queue_but_not_wait_for_it(worker, app):
    async def spawn(payload: Orphan):
        runs = [await queue.enqueue(Step(label)) for label in "abc"]
        await runs[0]

    async with worker(spawn, slots=1, capacity=1) as queue:
        error = await ended(await queue.enqueue(Orphan()))
        await asyncio.wait_for(queue.join(), 10)
    assert type(error.__cause__) is GraphError
    assert app.calls == ["a", "b", "c"]
