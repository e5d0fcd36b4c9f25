"""Pauses, groups and limits on the command line."""

import asyncio
import json

import pytest

from tests.adapters.cli.support import complaint, lines, work
from tests.stored.helpers import App, Step, eventually, worker_on

STEP = Step.payload_id


@pytest.mark.parametrize("what", [(), (STEP,)])
def test_a_pause_shows_with_the_command_that_ends_it(cache_url, tplqueue, client, what):
    run_id = client.enqueue(Step("a"))
    paused = tplqueue("pause", *what)
    assert paused.stdout.startswith("Paused") and not paused.stderr
    assert "paused already" in tplqueue("pause", *what).stdout
    assert f"Paused: {STEP if what else 'the whole queue'}" in tplqueue("status").stdout
    shown = lines(tplqueue("show", run_id))
    assert any(line.endswith("| paused") for line in shown)
    (command,) = [line.partition("until: tplqueue ")[2] for line in shown if "is paused" in line]
    assert tplqueue(*command.split()).stdout.startswith("Resumed")
    assert work(cache_url) == ["a"]


def test_resume_says_what_is_still_paused(tplqueue, client):
    tplqueue("pause", f" '{STEP}' ")
    assert lines(tplqueue("resume")) == [
        "Nothing changed: the queue 'default' was not paused.",
        f"Still paused: {STEP}.",
    ]
    assert json.loads(tplqueue("pause", "--json").stdout) == {
        "queue": "default",
        "changed": True,
        "queue_paused": True,
        "paused_payloads": [STEP],
    }


def test_a_slip_in_a_pause_is_pointed_out(tplqueue, client):
    client.enqueue(Step("a"))
    assert STEP in tplqueue("pause", "test.stpe/v1").stderr
    assert "default" in tplqueue("pause", "--queue", "defualt").stderr
    assert "must not be blank" in complaint(tplqueue("pause", "", status=1))
    assert not client.statistics().queue_paused


async def test_show_names_the_group_and_the_limit(store, tplqueue, client):
    config = {"limits": {"api": {"rate": 1, "per": 3600, "payload_ids": [STEP]}}}
    enqueue = ("enqueue", STEP, '{"label": "a"}', "-m", "tests.stored.helpers", "--group", "north")
    _, run_id = [(await asyncio.to_thread(tplqueue, *enqueue)).stdout.strip() for _ in range(2)]
    async with worker_on(store, App().step, config=config):
        await eventually(lambda: client.jobs(run_id)[0].waits_for == "limit" and not client.statistics().running)
        shown = tplqueue("show", run_id).stdout
        assert "The limit api holds back 1 job" in tplqueue("status").stdout
        assert json.loads(tplqueue("status", "--json").stdout)["queues"][0]["limits"][0]["waiting"] == 1
    assert "group north" in shown and "waits for the limit api" in shown
