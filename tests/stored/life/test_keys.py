"""Keys that end, and runs that replace others."""

import asyncio

import pytest

from tests.core.helpers import NEVER, PATIENCE
from tests.stored.helpers import Step, ended, eventually, job, root, tries
from tplqueue import Client, DuplicateKey, JobCancelled, JobStatus, QueueFull


@pytest.mark.parametrize("fails", [0, 1])
async def test_a_singletons_key_is_free_once_it_has_finished(queue, client, app, fails):
    gate, options = app.gate("a"), {"key": "k", "key_until": "finished"}
    first = await queue.enqueue(Step("a", fails), **options)
    await gate.reached()
    assert client.enqueue(Step("b"), **options) == first.id
    gate.open()
    await ended(first)
    assert await ended(await queue.enqueue(Step("c"), **options)) == "c"


@pytest.mark.parametrize("key_until", ["started", "finished"])
def test_a_cancel_frees_the_key(client, key_until):
    client.cancel(first := client.enqueue(Step("a"), key="k", key_until=key_until))
    assert client.enqueue(Step("b"), key="k", key_until=key_until) != first


async def test_a_pending_runs_key_is_free_once_any_job_has_started(queue, client, app):
    gate, options = app.gate("b"), {"key": "k", "key_until": "started"}
    first = await queue.enqueue(root("a").after(job("b")), delay=NEVER, **options)
    assert client.enqueue(Step("c"), **options) == first.id
    first.wake()
    await gate.reached()
    assert (second := client.enqueue(Step("d"), delay=NEVER, **options)) != first.id
    gate.open()
    await ended(first)
    assert client.enqueue(Step("e"), **options) == second


async def test_retrying_a_dead_singleton_retakes_its_key_or_raises(worker, client):
    options = {"key": "k", "key_until": "finished"}
    async with worker() as queue:
        await ended(dead := await queue.enqueue(Step("a", 1), **options))
    other = client.enqueue(Step("b"), **options)
    with pytest.raises(DuplicateKey):
        client.retry(dead.id)
    assert client.info(dead.id).status is JobStatus.FAILED
    client.cancel(other)
    client.retry(dead.id)
    assert client.enqueue(Step("c"), **options) == dead.id


async def test_the_last_payload_of_a_debounce_wins_and_each_names_its_successor(queue, client, app):
    options = {"key": "k", "if_exists": "replace", "delay": NEVER, "on_failure": Step("alarm")}
    runs = [await queue.enqueue(Step(label), **options) for label in "abc"]
    runs[-1].wake()
    await queue.join()
    assert app.calls == ["c"]
    error = await ended(runs[0])
    assert isinstance(error, JobCancelled)
    assert (error.reason, error.successor) == ("replaced", runs[1].id)
    assert client.info(runs[1].id).successor == runs[2].id


async def test_the_last_of_one_batch_wins(queue, app):
    await queue.enqueue_many(map(Step, "abc"), key="k", if_exists="replace")
    await queue.join()
    assert app.calls == ["c"]


async def test_a_change_that_comes_during_a_run_or_between_its_attempts_is_not_dropped(queue, app):
    first = await queue.enqueue(Step("a", 1), key="k", if_exists="replace", retry=tries(2, NEVER))
    await eventually(lambda: app.calls)
    assert await ended(await queue.enqueue(Step("b"), key="k", if_exists="replace")) == "b"
    while not first.status.finished:
        first.wake()
        await asyncio.sleep(0.01)
    assert await first == "a"


async def test_a_run_that_can_be_replaced_is_not_prefetched(worker, app):
    async with worker(slots=1) as queue:
        await asyncio.gather(*await queue.enqueue_many([Step("quick")] * 30))
        gate = app.gate("busy")
        await queue.enqueue_many([Step("busy"), root("a", key="k", key_until="started")])
        await gate.reached()
        await queue.enqueue(Step("b"), key="k", if_exists="replace")
        gate.open()
        await queue.join()
    assert app.calls[30:] == ["busy", "b"]


async def test_max_delay_bounds_how_long_a_steady_stream_puts_a_run_off(queue, app):
    async with asyncio.timeout(PATIENCE):
        while not app.calls:
            await queue.enqueue(Step("a"), key="k", if_exists="replace", delay=NEVER, max_delay=0.2)
            await asyncio.sleep(0.02)
    assert app.calls[0] == "a"


def test_a_replacement_needs_no_room(cache_url):
    with Client(cache_url, capacity=1) as client:
        for label in "abc":
            last = client.enqueue(Step(label), key="k", if_exists="replace")
        with pytest.raises(QueueFull):
            client.enqueue(Step("d"), key="other", if_exists="replace")
        assert [run.id for run in client.runs("waiting")] == [last]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"key_until": "started"}, "needs key="),
        ({"if_exists": "replace"}, "needs key="),
        ({"key": "k", "key_until": "done"}, "'started' or 'finished'"),
        ({"key": "k", "key_until": "finished", "if_exists": "replace"}, "has not started"),
        ({"key": "k", "max_delay": 5}, "needs if_exists='replace'"),
    ],
)
def test_options_that_make_no_sense_are_refused(client, options, cause):
    with pytest.raises(ValueError, match=cause):
        client.enqueue(Step("a"), **options)


async def test_a_pending_runs_key_ends_with_its_expiry_though_no_worker_has_looked(client):
    first = client.enqueue(Step("a"), key="k", key_until="started", expires=0.05)
    await eventually(lambda: client.enqueue(Step("b"), key="k", key_until="started") != first)


def test_the_last_payload_wins_though_the_clock_has_stepped_back(line):
    client = Client(cache := line())
    first = client.enqueue(Step("a"), key="k", if_exists="replace")
    cache.ahead = -60
    second = client.enqueue(Step("b"), key="k", if_exists="replace")
    assert (client.info(first).successor, client.info(second).finished_at) == (second, None)
