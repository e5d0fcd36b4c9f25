"""Failed runs, what an operator can do with them, and how long runs and keys are kept."""

import asyncio
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.core.helpers import NEVER
from tests.stored.helpers import Step, ended, eventually, job, root, statuses, tries, worker_on
from tplqueue import Client, DuplicateKey, JobFailed, JobStatus, RunNotFound


async def retried(queue, run):
    queue.client.retry(run.id)
    return await ended(await queue.get(run.id))


async def test_retry_runs_only_the_failed_job_and_those_that_it_skipped(queue, app):
    app.broken.add("b")
    a = job("a")
    run = await queue.enqueue(root("d").after(job("b").after(a), job("c").after(a)))
    await ended(run)
    app.broken.clear()
    app.calls.clear()
    assert await retried(queue, run) == "d(b(a),c(a))"
    assert app.calls == ["b", "d"]
    assert (queue.client.dead_letters(), (await queue.info(run.id)).errors) == ([], ())


async def test_a_run_is_a_dead_letter_only_once_all_its_jobs_have_ended(queue, app, client):
    gate = app.gate("slow")
    run = await queue.enqueue(root("r").after(job("bad", fails=1), job("slow")))
    await eventually(lambda: client.info(run.id).errors)
    assert (client.dead_letters(), client.info(run.id).status) == ([], JobStatus.RUNNING)
    for act in (client.retry, client.drop):
        with pytest.raises(ValueError, match="is unfinished, and only a dead letter"):
            act(run.id)
    gate.open()
    await queue.join()
    (letter,) = client.dead_letters()
    assert (letter.id, letter.status, [failure.name for failure in letter.errors]) == (run.id, "failed", ["bad"])
    assert (client.statistics().dead_letters, client.statistics().runs) == (1, 0)


async def test_dead_letters_are_listed_newest_first(queue, client):
    for graph in (root("a", fails=1), root("b").after(job("part", fails=1)), root("good"), root("c", fails=1)):
        await ended(await queue.enqueue(graph))
    assert [letter.name for letter in client.dead_letters()] == ["c", "b", "a"]
    assert [letter.name for letter in client.dead_letters(limit=2)] == ["c", "b"]


async def test_retry_gives_fresh_budgets(queue, app):
    run = await queue.enqueue(root("a", fails=9, retry=tries(2)))
    await ended(run)
    assert type(await retried(queue, run)) is JobFailed
    assert app.attempts["a"] == [1, 2, 1, 2]


async def test_retry_goes_to_the_back_of_the_lane(queue, app):
    app.broken.add("a")
    gate = app.gate("b")
    a, *_ = await queue.enqueue_many(map(root, "abc"), lane="l")
    await gate.reached()
    app.broken.clear()
    queue.client.retry(a.id)
    await queue.enqueue(root("d"), lane="l")
    gate.open()
    await queue.join()
    assert app.calls == ["a", "b", "c", "a", "d"]


async def test_retry_resumes_inside_a_returned_graph(queue, app):
    app.returns["list"] = lambda: job("sum").after(job("x"), job("y"))
    app.broken.add("y")
    run = await queue.enqueue(root("r").after(job("list")))
    await ended(run)
    app.broken.clear()
    app.calls.clear()
    assert await retried(queue, run) == "r(sum(x,y))"
    assert app.calls == ["y", "sum", "r"]


async def test_retry_leaves_a_failure_that_the_run_did_without(queue, app):
    app.broken = {"optional", "needed"}
    run = await queue.enqueue(root("r").after(job("easy").after(job("optional"), allow_failure=True), job("needed")))
    await ended(run)
    app.broken.clear()
    assert await retried(queue, run) == "r(easy(!optional),needed)"
    assert statuses(queue.client, run.id)["optional"] is JobStatus.FAILED


async def test_a_retried_dependency_does_not_release_a_job_that_waits_for_its_replacement(queue, app):
    app.broken = {"shared", "inner"}
    app.returns["outer"] = lambda: job("inner")
    shared = job("shared")
    run = await queue.enqueue(root("r").after(shared, job("outer").after(shared, allow_failure=True)))
    await ended(run)
    app.broken.clear()
    gate = app.gate("inner")
    queue.client.retry(run.id)
    await eventually(lambda: statuses(queue.client, run.id)["shared"] is JobStatus.SUCCEEDED)
    gate.open()
    assert await ended(await queue.get(run.id)) == "r(shared,inner)"


async def test_drop_deletes_a_dead_letter_and_nothing_else(queue, client):
    bad, good = await queue.enqueue_many([root("r").after(job("bad", fails=1)), root("good")])
    await queue.join()
    with pytest.raises(ValueError, match="is succeeded"):
        client.drop(good.id)
    client.drop(bad.id)
    with pytest.raises(RunNotFound):
        client.info(bad.id)
    statistics = client.statistics()
    assert (statistics.failed, statistics.skipped, statistics.succeeded) == (0, 0, 1)


async def test_finished_runs_are_deleted_after_their_time_but_dead_letters_stay(worker, line, client):
    async with worker() as queue:
        good, bad = await queue.enqueue_many([root("good").after(job("part")), root("bad", fails=1)])
        await queue.join()
    cancelled, waiting = client.enqueue_many([Step("cancelled"), Step("waiting")])
    client.cancel(cancelled)
    cache = line()
    cache.ahead = 23 * 3600
    async with worker_on(cache):
        await eventually(lambda: client.statistics().workers)  # it goes on record in the round that deletes
        assert client.result(good.id) == "good(part)"
        cache.ahead = 25 * 3600
        await eventually(lambda: not client.statistics().succeeded and not client.statistics().cancelled)
    with pytest.raises(RunNotFound):
        client.result(good.id)
    assert (client.info(bad.id).status, client.info(waiting).status) == (JobStatus.FAILED, JobStatus.STORED)


async def test_a_run_larger_than_one_batch_is_deleted_to_the_last_job(worker, client):
    client.cancel(client.enqueue(root("r").after(*(job("part") for _ in range(2_100)))))
    assert client.statistics().cancelled == 2_101
    async with worker(keep_finished=0):
        await eventually(lambda: not client.statistics().cancelled)


async def test_a_waiter_here_gets_its_result_though_nothing_is_kept(worker):
    async with worker(keep_finished=0) as queue:
        run = await queue.enqueue(root("b").after(job("a")))
        await queue.join()
        await eventually(lambda: not queue.statistics().succeeded)
        assert await ended(run) == "b(a)"


async def test_a_keyed_run_that_is_retrying_stays_the_only_one(queue, line, app, client):
    first = await queue.enqueue(root("first", fails=1, retry=tries(2, NEVER)), key="k")
    await eventually(lambda: client.jobs(first.id)[0].status is JobStatus.REQUEUED)
    second = root("second")
    assert await queue.enqueue(second, key="k") is first
    assert (client.enqueue(root("third", key="k")), second.status) == (first.id, JobStatus.NEW)
    later = line()
    later.ahead = 2 * NEVER
    async with worker_on(later, app.step):
        assert await ended(first) == "first"
    assert (app.calls, client.info(first.id).key) == (["first", "first"], "k")


async def test_a_taken_key_gives_the_result_of_a_run_that_has_finished(queue, client):
    client.enqueue(root("first"), key="k")
    await queue.join()
    assert await ended(await queue.enqueue(root("second"), key="k")) == "first"


async def test_a_taken_key_can_be_an_error_that_fails_only_its_own_enqueue(queue, client):
    first = client.enqueue(root("first"), key="k")
    clash, other = await asyncio.gather(
        queue.enqueue_many([root("with it"), root("clash", key="k")], if_exists="raise"),
        queue.enqueue(root("other")),
        return_exceptions=True,
    )
    assert (type(clash), clash.key, clash.run_id) == (DuplicateKey, "k", first)
    assert await ended(other) == "other"
    await queue.join()
    assert client.statistics().succeeded == 2


def test_racing_producers_store_one_run_for_a_key(client):
    with ThreadPoolExecutor(4) as threads:
        batches = list(threads.map(lambda _: client.enqueue_many([Step("a"), Step("b")], key="k"), range(8)))
    assert len({run_id for batch in batches for run_id in batch}) == client.statistics().runs == 1


async def test_a_key_outlasts_a_run_that_retention_has_deleted(worker, client):
    async with worker(keep_finished=0) as queue:
        run = await queue.enqueue(root("good"), key="k")
        await ended(run)
        await eventually(lambda: not client.statistics().succeeded)
        assert client.enqueue(root("again"), key="k") == run.id
        assert type(await ended(await queue.enqueue(root("again"), key="k"))) is RunNotFound
    assert client.statistics().runs == 0


def test_a_key_is_free_again_after_its_time(line, client):
    earlier = line()
    earlier.ahead = -120
    expired = Client(earlier, keep_keys=60).enqueue(Step("a"), key="short")
    kept = Client(earlier, keep_keys=None).enqueue(Step("a"), key="for ever")
    assert client.enqueue(Step("a"), key="short") != expired
    assert client.enqueue(Step("a"), key="for ever") == kept


async def test_dropping_a_dead_letter_frees_its_key(queue, client):
    dead = await queue.enqueue(Step("a", fails=1), key="order-17")
    await ended(dead)
    client.drop(dead.id)
    assert await ended(await queue.enqueue(Step("b"), key="order-17")) == "b"


async def test_dropping_a_dead_letter_leaves_a_key_that_another_run_has_taken_since(worker, client):
    async with worker(keep_keys=0) as queue:
        dead = await queue.enqueue(Step("a", fails=1), key="order-17")
        await ended(dead)
    holder = client.enqueue(Step("b"), key="order-17")
    client.drop(dead.id)
    assert client.enqueue(Step("c"), key="order-17") == holder != dead.id


@pytest.mark.parametrize(
    "pasted", [str.upper, " {} \n".format, "'{}'".format, uuid.UUID, lambda id_: str(uuid.UUID(id_))]
)
async def test_a_run_is_found_by_its_id_as_people_paste_it(queue, client, pasted):
    dead = await queue.enqueue(Step("a", fails=1))
    await ended(dead)
    assert client.info(pasted(dead.id)).id == (await queue.get(pasted(dead.id))).id == dead.id
    queue.pause()
    client.retry(pasted(dead.id))
    assert client.cancel(pasted(dead.id))
