"""What went into a job, what came out, and each of its attempts."""

import contextlib
import logging
import os

import pytest

from tests.stored.helpers import Step, dying_worker, ended, job, root, tries
from tplqueue import Client, Kernel, Snooze, current_job, handler, hookimpl


async def test_data_needs_none_of_the_applications_code(queue, cache_url, app):
    app.returns["none"] = lambda: None
    long = "é<b>" * 100
    run = await queue.enqueue(root("top", fails=1).after(job("a"), job(long)))
    await ended(run)
    with Client(cache_url, kernel=Kernel()) as stranger:
        found = [(each.payload["label"], each.result, each.has_result) for each in stranger.data(run.id)]
        assert found == [("top", None, False), ("a", "a", True), (long, long, True)]
        assert [each.name for each in stranger.data(run.id, [1, 99])] == ["a"]


async def test_data_is_read_up_to_a_bound_and_the_rest_can_be_asked_for(queue, client, monkeypatch):
    monkeypatch.setattr("tplqueue._client.records.MOST_BYTES", 100)
    run_id = client.enqueue(root("x" * 300, delay=60).after(job("y" * 300)))
    assert [each.left_out for each in client.data(run_id)] == [False, True]
    assert client.data(run_id, [1])[0].payload["label"] == "y" * 300


@pytest.mark.parametrize("retry", [tries(99), {"kind": "split", "max_attempts": 99, "immediate_delay": 0}])
async def test_the_first_attempt_and_the_latest_are_kept(queue, client, retry):
    run = await queue.enqueue(Step("a", fails=14), retry=retry)
    await ended(run)
    (history,) = client.attempts(run.id)
    assert [each.attempt for each in history.attempts] == [1, *range(6, 16)]
    assert history.left_out == 4
    first, *_, last = history.attempts
    assert (first.outcome, first.error_class, first.error) == ("failed", "tests.core.helpers.BoomError", "BoomError: a")
    assert "raise BoomError" in first.traceback
    assert (last.outcome, last.error, last.worker) == ("succeeded", None, first.worker)
    assert {each.process.rpartition(":")[2] for each in history.attempts} == {str(os.getpid())}
    assert first.started_at <= first.finished_at <= last.finished_at


async def test_lost_leases_and_snoozes_are_among_the_attempts(worker, line, client, app):
    def snooze_once():
        if not current_job().snoozes:
            raise Snooze(0)

    app.returns["a"], gate, run_id = snooze_once, app.gate("a"), client.enqueue(Step("a"))
    async with dying_worker(line, client, app.step):
        await gate.reached()
        assert [each.outcome for each in client.attempts(run_id)[0].attempts] == ["running"]
    gate.open()
    async with worker() as queue:
        await queue.join()
    attempts = client.attempts(run_id)[0].attempts
    assert [(each.attempt, each.outcome) for each in attempts] == [(1, "lost"), (1, "snoozed"), (1, "succeeded")]
    assert attempts[0].worker != attempts[1].worker


async def test_each_failed_attempt_is_logged_with_its_run(queues, app, caplog):
    async with queues(app.step) as (queue,):
        queue.resume()
        await ended(run := await queue.enqueue(Step("a", fails=9), retry=tries(3)))
    logged = [(each.levelno, each.attempt, each.run_id) for each in caplog.records if each.exc_info]
    assert logged == [(logging.WARNING, 1, run.id), (logging.WARNING, 2, run.id), (logging.ERROR, 3, run.id)]


async def on_the_loop(payload: Step):
    return payload.label * 2


def on_a_thread(payload: Step):
    return payload.label * 2


@pytest.mark.parametrize("body", [on_the_loop, on_a_thread])
async def test_middleware_reaches_the_payload_and_the_result(queues, body):
    seen = []

    class Recording:
        def headers(self):
            return {}

        @contextlib.contextmanager
        def around(self, job):
            seen.append((job.payload, job.result))
            yield
            seen.append((job.payload, job.result))

        @hookimpl
        def tplqueue_middleware(self):
            return [self]

    async with queues(handler(body), Recording()) as (queue,):
        queue.resume()
        await ended(await queue.enqueue(Step("a")))
    assert seen == [(Step("a"), None), (Step("a"), "aa")]
