"""Lists of runs by state."""

import pytest

from tests.core.helpers import NEVER
from tests.stored.helpers import Orphan, Step, ended, eventually, job, root
from tplqueue import Client, DataJob


def names(client, state, *limit):
    return [run.name for run in client.runs(state, *limit)]


async def test_ended_runs_are_listed_by_outcome_and_newest_first(queue, client):
    for graph in (root("a"), root("bad", fails=1), root("b"), root("skipped").after(job("x", fails=1)), root("c")):
        await ended(await queue.enqueue(graph))
    client.cancel(client.enqueue(root("late"), delay=NEVER))
    assert (names(client, "succeeded"), names(client, "succeeded", 2)) == (["c", "b", "a"], ["c", "b"])
    assert [(run.name, run.jobs) for run in client.runs("failed")] == [("skipped", 2), ("bad", 1)]
    assert (names(client, "cancelled"), names(client, "running"), names(client, "waiting")) == (["late"], [], [])


async def test_a_run_with_a_running_job_is_listed_once_and_not_as_waiting(worker, app, client):
    for label in "abc":
        app.gate(label)
    client.enqueue(root("wide").after(job("a"), job("b"), job("c")))
    client.enqueue(root("next"))
    client.enqueue(root("late"), delay=NEVER)
    client.enqueue(root("orphaned").after(DataJob(Orphan())))
    async with worker(slots=2):
        await eventually(lambda: client.statistics().running == 2 and client.statistics().workers)
        assert names(client, "running") == ["wide"]
        waiting = [(run.name, run.waits_for) for run in client.runs("waiting")]
        assert waiting == [("next", "slot"), ("late", "delay"), ("orphaned", "handler")]


def test_runs_behind_a_large_fan_out_are_listed(client):
    client.enqueue(root("wide").after(*(job("part") for _ in range(1_500))))
    client.enqueue_many([root("alike"), root("unlike").after(DataJob(Orphan()))])
    assert names(client, "waiting") == ["wide", "alike", "unlike"]


def test_a_list_keeps_to_its_limit_and_its_queue(cache_url, client):
    ids = client.enqueue_many(Step(str(number)) for number in range(60))
    assert [run.id for run in client.runs("waiting")] == ids[:50]
    with Client(cache_url, "other") as other:
        assert other.runs("waiting") == []


def test_an_unknown_state_or_a_bad_limit_is_refused(client):
    with pytest.raises(ValueError, match="unknown state 'runing'; did you mean 'running'"):
        client.runs("runing")
    with pytest.raises(ValueError, match="limit"):
        client.runs("running", 0)
