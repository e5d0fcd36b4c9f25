"""`tplqueue wake`, and the flags of `tplqueue enqueue` about a run's life."""

import json

import pytest

from tests.adapters.cli.support import work
from tests.stored.helpers import App, worker_on
from tplqueue import JobStatus, current_job

STEP = ("enqueue", "test.step/v1", "-m", "tests.stored.helpers")


def test_wake_ends_the_wait_for_a_start_time_and_refuses_an_ended_run(store, tplqueue, client):
    run_id = tplqueue(*STEP, '{"label": "a"}', "--at", "2999-01-31 09:00+01:00").stdout.strip()
    assert json.loads(tplqueue("wake", run_id.upper(), "--json").stdout) == {"woken": [run_id]}
    assert work(store) == ["a"]
    assert "has already ended: succeeded" in tplqueue("wake", run_id, status=1).stderr


@pytest.mark.parametrize(("expires", "calls"), [("0s", []), ("2001-01-01T00:00Z", []), ("1h", ["a"])])
def test_an_expiry_is_a_duration_or_a_time(store, tplqueue, expires, calls):
    tplqueue(*STEP, '{"label": "a"}', "--expires", expires)
    assert work(store) == calls


def test_replace_keeps_the_last_payload_and_key_until_frees_the_key(store, tplqueue):
    for label in "ab":
        tplqueue(*STEP, json.dumps({"label": label}), "--key=k", "--replace", "--delay=1d", "--max-delay=0")
    assert work(store) == ["b"]
    for label in "cd":
        tplqueue(*STEP, json.dumps({"label": label}), "--key=k", "--key-until=finished")
        assert work(store) == [label]


async def test_a_follow_up_gets_the_headers(store, tplqueue, client):
    app = App()
    app.returns["alarm"] = lambda: app.calls.append(dict(current_job().headers))
    flags = ("--header", "a=b=c", "--header", "d=", "--on-failure", "test.step/v1", '{"label": "alarm"}')
    run_id = tplqueue(*STEP, '{"label": "a", "fails": 1}', *flags).stdout.strip()
    async with worker_on(store, app.step) as queue:
        await queue.join()
    assert (client.info(run_id).status, app.calls) == (JobStatus.FAILED, ["a", "alarm", {"a": "b=c", "d": ""}])


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (["--at", "2030-01-31T09:00"], 2, "no time zone"),
        (["--at", "tomorrow"], 2, "not a time"),
        (["--expires", "2030-01-31"], 2, "no time zone"),
        (["--header", "tenant"], 2, "NAME=VALUE"),
        (["--replace"], 2, "needs --key"),
        (["--key-until", "started"], 2, "needs --key"),
        (["--key", "k", "--max-delay", "5"], 2, "needs --replace"),
        (["--delay", "2h", "--expires", "1h"], 1, "would expire"),
        (["--on-failure", "test.step/v1", "{}"], 1, "--on-failure: "),
    ],
)
def test_flags_that_make_no_sense_are_refused(tplqueue, client, flags, status, cause):
    assert cause in tplqueue(*STEP, '{"label": "a"}', *flags, status=status).stderr
    assert client.statistics().runs == 0
