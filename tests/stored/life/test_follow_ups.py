"""`on_failure` and `headers`."""

import pytest

from tests.core.helpers import NEVER, noop
from tests.stored.helpers import Step, dying_worker, ended, eventually, job, root, tries, worker_on
from tplqueue import Client, Job, JobFailed, JobStatus, TplqueueError, current_job


async def test_a_follow_up_gets_the_failure_and_the_run_stays_failed(any_queue, app):
    results = []
    app.returns["alarm"] = lambda: results.append(current_job().root_id)
    run = await any_queue.enqueue(root("a").after(job("b", fails=9)), retry=tries(2), on_failure=Step("alarm"))
    assert isinstance(await ended(run), JobFailed)
    await any_queue.join()
    assert app.calls == ["b", "b", "alarm"]
    assert results != [run.id]
    ((failure,),) = app.inputs["alarm"]
    assert failure.name == "b"
    assert "b" in str(failure.error)


async def test_one_graph_follows_up_many_runs(any_queue, app):
    alarm = job("alarm").after(job("gather"))
    await any_queue.enqueue_many([root("a", fails=1, on_failure=alarm), root("b", fails=1, on_failure=alarm)])
    await any_queue.join()
    assert sorted((failure.name, gathered) for failure, gathered in app.inputs["alarm"]) == [
        ("a", "gather"),
        ("b", "gather"),
    ]


async def test_a_follow_up_inherits_headers_but_no_retry_policy_or_lane(any_queue, app):
    seen = []

    def alarm():
        seen.append(dict(current_job().headers))
        raise OSError

    app.returns["alarm"] = alarm
    await any_queue.enqueue(Step("a", 9), lane="x", retry=tries(2), headers={"user": "7"}, on_failure=Step("alarm"))
    held_up = await any_queue.enqueue(Step("behind"), lane="x", delay=NEVER)
    await eventually(lambda: seen)
    held_up.cancel()
    await any_queue.join()
    assert seen == [{"user": "7"}]


async def test_neither_a_success_nor_a_cancel_has_a_follow_up(any_queue, app):
    gate = app.gate("b")
    await any_queue.enqueue(Step("a"), on_failure=Step("alarm"))
    run = await any_queue.enqueue(Step("b"), on_failure=Step("alarm"))
    await gate.reached()
    run.cancel()
    await any_queue.join()
    assert app.calls == ["a", "b"]


async def test_headers_reach_every_job_and_an_enqueues_add_to_a_roots(any_queue, app):
    app.returns["b"] = lambda: "".join(f"{k}{v}" for k, v in sorted(current_job().headers.items()))
    run = await any_queue.enqueue(root("a", headers={"x": "1", "y": "1"}).after(job("b")), headers={"y": "2"})
    assert await ended(run) == "a(x1y2)"


@pytest.mark.parametrize("headers", [{}, {"user": "7"}])
async def test_a_job_that_writes_to_its_headers_changes_no_other_jobs(any_queue, app, headers):
    seen = []

    def write():
        seen.append(dict(current_job().headers))
        current_job().headers["user"] = "left behind"

    app.returns["a"] = app.returns["b"] = write
    for _ in range(2):
        await ended(await any_queue.enqueue(root("a").after(job("b")), headers=headers or None))
    assert seen == [headers] * 4


async def test_a_follow_up_fires_each_time_the_run_dies_in_its_group_and_past_capacity(worker, client, app):
    async with worker(capacity=1) as queue:
        run = await queue.enqueue(Step("a", 9), group="acme", on_failure=Step("alarm"))
        await queue.join()
        client.retry(run.id)
        await queue.join()
    assert app.calls == ["a", "alarm"] * 2
    assert [dead.id for dead in client.runs("failed")] == [run.id]
    assert [client.info(each.id).group for each in client.runs("succeeded")] == ["acme"] * 2


async def test_a_follow_up_is_stored_in_the_commit_that_makes_the_dead_letter(line, app):
    cache, commits = line(), []
    cache.before_commit = lambda rows: commits.append({(row.run_id, row.stage) for row in rows})
    async with worker_on(cache, app.step) as queue:
        run = await queue.enqueue(Step("a", 1), on_failure=Step("alarm"))
        await queue.join()
    (commit,) = [rows for rows in commits if (run.id, "failed") in rows]
    assert len({run_id for run_id, _ in commit}) == 2


async def test_a_run_that_dies_by_lost_leases_has_its_follow_up(line, client, worker, app):
    gate = app.gate("a")
    run_id = client.enqueue(Step("a"), on_failure=Step("alarm"))
    for deaths in range(1, 6):
        async with dying_worker(line, client, app.step):
            await eventually(lambda deaths=deaths: gate.calls == deaths)
    assert client.info(run_id).status is JobStatus.FAILED
    async with worker() as queue:
        await queue.join()
    assert "given up" in str(app.inputs["alarm"][0][0].error)


@pytest.mark.parametrize("follow_up", [Job(noop), object(), root("a", key="k")])
def test_a_follow_up_that_cannot_be_stored_is_refused_at_the_enqueue(client: Client, follow_up):
    with pytest.raises((TplqueueError, TypeError)):
        client.enqueue(Step("a"), on_failure=follow_up)
    assert not client.statistics().runs
