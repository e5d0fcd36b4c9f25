"""A sandbox's clock drives snoozes, start times, expiry and debounces."""

from datetime import timedelta

import pytest

from tests.stored.helpers import App, Step, job, root
from tplqueue import JobCancelled, JobFailed, JobStatus, Snooze, current_job
from tplqueue_adapters.testing import Sandbox

HOUR = 3600


@pytest.fixture
def app():
    return App()


@pytest.fixture
def sandbox(app):
    return Sandbox([app.step])


def hours(sandbox):
    return round(sandbox.skipped.total_seconds() / HOUR, 1)


def snoozing(times):
    def body():
        if current_job().snoozes < times:
            raise Snooze(24 * HOUR)
        return "done"

    return body


def test_the_clock_jumps_over_snoozes(sandbox, app):
    app.returns["a"] = snoozing(3)
    assert sandbox.run(Step("a")) == "done"
    assert (hours(sandbox), app.attempts["a"]) == (72, [1] * 4)


def test_a_wake_ends_a_snooze_with_no_jump(sandbox, app):
    app.returns["a"] = snoozing(1)
    run_id = sandbox.client.enqueue(Step("a"))
    sandbox.drain(HOUR)
    assert sandbox.client.jobs(run_id)[0].status is JobStatus.SNOOZED
    sandbox.client.wake(run_id)
    sandbox.drain(0)
    assert (sandbox.client.result(run_id, 0), hours(sandbox)) == ("done", 1)


def test_a_start_time_goes_by_the_sandboxs_clock(sandbox):
    sandbox.drain(5 * HOUR)
    sandbox.run(Step("a"), at=sandbox.client.now() + timedelta(hours=2))
    assert hours(sandbox) == 7


def test_a_run_expires_at_its_time_while_the_clock_jumps_over_the_run_ahead(sandbox, app):
    sandbox.client.enqueue(Step("ahead"), lane="l", delay=5 * HOUR)
    late = sandbox.client.enqueue(Step("late"), lane="l", expires=HOUR)
    sandbox.drain()
    info = sandbox.client.info(late)
    assert (app.calls, round((info.finished_at - info.enqueued_at).total_seconds() / HOUR)) == (["ahead"], 1)


def test_a_paused_run_expires_only_if_the_clock_is_moved_past_its_time(sandbox):
    sandbox.client.pause()
    run_id = sandbox.client.enqueue(Step("a"), expires=HOUR)
    sandbox.drain()
    assert (sandbox.client.info(run_id).finished_at, hours(sandbox)) == (None, 0)
    sandbox.drain(2 * HOUR)
    with pytest.raises(JobCancelled, match="expired"):
        sandbox.client.result(run_id, 0)
    assert hours(sandbox) == 2


def test_a_debounce_runs_its_last_payload_within_its_bound(sandbox, app):
    for label in "abcde":
        sandbox.client.enqueue(Step(label), key="k", if_exists="replace", delay=2 * HOUR, max_delay=2.5 * HOUR)
        sandbox.drain(HOUR)
    assert app.calls == ["c"]
    sandbox.drain()
    assert (app.calls, hours(sandbox)) == (["c", "e"], 5.5)


def test_a_singletons_key_is_free_after_a_drain(sandbox, app):
    for labels in ("ab", "cd"):
        sandbox.client.enqueue_many(map(Step, labels), key="k", key_until="finished")
        sandbox.drain()
    assert app.calls == ["a", "c"]


def test_a_follow_up_runs_with_the_headers_before_the_failure_is_raised(sandbox, app):
    seen = []
    app.returns["alarm"] = lambda: seen.append(dict(current_job().headers))
    with pytest.raises(JobFailed):
        sandbox.run(root("a").after(job("b", 1)), on_failure=Step("alarm"), headers={"user": "7"})
    assert (seen, app.inputs["alarm"][0][0].name) == ([{"user": "7"}], "b")
