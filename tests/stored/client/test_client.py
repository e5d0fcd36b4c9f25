"""The blocking client's own calls."""

import contextlib
import os
import random
import time
from concurrent.futures import Executor
from datetime import UTC, datetime, timedelta

import attrs
import pytest

from tests.stored.helpers import Orphan, Step, ended, eventually, job, root, tries
from tplqueue import (
    CacheError,
    Client,
    CursorMove,
    CursorMoved,
    DataJobRoot,
    DuplicateKey,
    GraphError,
    JobFailed,
    JobStatus,
    Kernel,
    QueueFull,
    RunNotFound,
    SerializationError,
    hookimpl,
)
from tplqueue_adapters.caches.sqlite import MemoryCache


@pytest.mark.parametrize("call", ["info", "jobs", "result", "cancel", "retry", "drop"])
def test_an_unknown_id_is_named(call):
    with pytest.raises(RunNotFound, match="'nonesuch'"):
        getattr(Client("memory://"), call)("nonesuch")
    with pytest.raises(TypeError, match="a run's id is a string"):
        getattr(Client("memory://"), call)(17)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"if_exists": "ignore"}, ValueError),
        ({"key": " "}, ValueError),
        ({"lane": "nul\0"}, ValueError),
        ({"prioirty": 1}, TypeError),
        ({"token": object()}, TypeError),
        ({"connection": object()}, TypeError),
        ({"cursor": CursorMove("c", None, 17)}, ValueError),
    ],
)
def test_a_bad_option_stores_nothing_and_leaves_the_graph_free(options, error):
    client, graph = Client("memory://"), root("a")
    with pytest.raises(error):
        client.enqueue(graph, **options)
    assert (graph.status, client.statistics().runs) == (JobStatus.NEW, 0)


class Stamp:
    def headers(self):
        return {"tenant": "a"}

    def around(self, job):
        return contextlib.nullcontext()

    @hookimpl
    def tplqueue_middleware(self):
        return [self]


@pytest.mark.parametrize("serializer", ["json", "xml"])
@pytest.mark.parametrize("plugins", [(), (Stamp(),)], ids=["plain", "headers"])
def test_a_bare_payload_is_stored_just_as_its_root_would_be(serializer, plugins):
    rng = random.Random(7)
    every = {"name": "n\0", "retry": tries(3), "timeout": 5, "lane": "l", "priority": -2, "delay": 9, "key": "k"}
    for _ in range(25):
        options = dict(rng.sample(sorted(every.items()), rng.randint(0, 4)))
        payload, stored = Step(rng.choice(["a", "ż", "long" * 99])), []
        for item in (payload, DataJobRoot(payload)):
            cache = MemoryCache(clock=lambda: 1000.0)
            run_id = Client(cache, kernel=Kernel(plugins), serializer=serializer).enqueue(item, **options)
            with cache.transaction() as transaction:
                (row,) = transaction.get([(run_id, 0)], lock=False)
                assert row.id == run_id
                blobs = transaction.read([(run_id, 0, "payload"), (run_id, 0, "edges")])
                keys = transaction.marks("default", "key")
            stored.append((attrs.evolve(row, run_id="", id=""), list(blobs.values()), list(keys)))
        assert stored[0] == stored[1]


@attrs.frozen
class Heir(Step):
    pass


@pytest.mark.parametrize(
    ("payload", "options", "error", "complaint"),
    [
        (Step, {}, TypeError, "not its class"),
        (Heir("a"), {}, TypeError, "never inherited"),
        (Step(17), {}, SerializationError, "label"),
        (Step("a"), {"if_exists": "ignore"}, ValueError, "if_exists"),
        (Step("a"), {"prioirty": 1}, TypeError, "priority"),
        (Step("a"), {"executor": Executor()}, GraphError, "'test.step/v1' has an executor"),
    ],
)
def test_a_bad_bare_payload_is_refused_with_its_cause(payload, options, error, complaint):
    client = Client("memory://")
    with pytest.raises(error, match=complaint):
        client.enqueue(payload, **options)
    assert client.statistics().runs == 0


def test_a_client_connects_on_first_use_and_again_after_closing(cache_url):
    with Client(cache_url, create=False) as reader, Client(cache_url) as writer:
        with pytest.raises(CacheError):
            reader.statistics()
        run_id = writer.enqueue(Step("a"))
        writer.close()
        assert writer.info(run_id) == reader.info(run_id)


async def test_result_waits_for_the_outcome(worker, client):
    good, bad = client.enqueue_many([Step("good"), root("r").after(job("bad", fails=1))])
    with pytest.raises(TimeoutError, match=good):
        client.result(good, timeout=timedelta(milliseconds=5))
    async with worker() as queue:
        await queue.join()
    assert client.result(good) == "good"
    with pytest.raises(JobFailed, match=r"job 'bad' failed: .*BoomError: bad"):
        client.result(bad)


async def test_a_job_cannot_block_on_a_run_of_its_own_queue(worker):
    def wait(payload: Orphan, client: Client):
        client.result(client.enqueue(Step("child")))

    async with worker(wait, slots=1) as queue:
        assert "can deadlock" in str(await ended(await queue.enqueue(Orphan())))


async def test_info_jobs_and_statistics_tell_where_a_run_stands(worker, app, client):
    gate, before = app.gate("running"), client.now()
    app.returns["done"] = lambda: time.sleep(0.01)  # after a very short job, the worker would lease "ready" ahead
    graph = root("r").after(job("running").after(job("done")), job("ready"))
    run_id = client.enqueue(graph, lane="l", priority=3, key="k")
    info = client.info(run_id)
    assert (info.id, info.name, info.queue, info.status) == (graph.id, "r", "default", JobStatus.STORED)
    assert (info.lane, info.priority, info.key, info.finished_at) == ("l", 3, "k", None)
    assert before <= info.enqueued_at <= client.now()
    async with worker(slots=1) as queue:
        await gate.reached()
        await eventually(lambda: client.statistics().workers and client.statistics().running == 1)
        info, statistics = client.info(run_id), client.statistics()
        waits = {info.name: info.waits_for for info in client.jobs(run_id)}
    assert (info.status, info.counts) == (JobStatus.RUNNING, {"succeeded": 1, "running": 1, "stored": 2})
    assert (info.payloads, info.counts[JobStatus.FAILED]) == ({Step.payload_id: info.counts}, 0)
    assert waits == {"r": "dependency", "done": None, "running": None, "ready": "slot"}
    assert (statistics.runs, statistics.ready, statistics.waiting, statistics.succeeded) == (1, 1, 1, 1)
    assert (statistics.unhandled, statistics.oldest_ready) == ({}, info.enqueued_at)
    (live,) = statistics.workers
    assert (live.id, live.pid, live.slots, live.payload_ids) == (queue.id, os.getpid(), 1, (Step.payload_id,))


async def test_a_short_list_of_jobs_still_shows_those_that_failed(queue):
    run = await queue.enqueue(root("r").after(*map(job, "abcd"), job("bad", fails=1)))
    await ended(run)
    assert [info.name for info in queue.client.jobs(run.id, limit=2)] == ["r", "a", "bad"]


def test_the_time_is_the_caches(line):
    cache = line()
    cache.ahead = timedelta(days=2).total_seconds()
    assert Client(cache).now() > datetime.now(UTC) + timedelta(days=1)


def test_a_cursor_moves_only_from_the_value_that_it_holds(client, cache_url):
    create = CursorMove("b", None, "1")
    assert client.move_cursors(create, CursorMove("a", "0", "1"), create) == [True, False, False]
    assert client.move_cursors(CursorMove("b", "1", "2"), CursorMove("a", None, "")) == [True, True]
    assert (client.cursors(), client.cursor("b"), client.cursor("c")) == ({"a": "", "b": "2"}, "2", None)
    assert client.move_cursors(CursorMove("b", "2", None)) == [True]
    assert client.cursors() == {"a": ""}
    with Client(cache_url, "other") as other:
        assert other.cursors() == {}


def test_a_cursor_and_an_enqueue_happen_together_or_not_at_all(client, cache_url):
    client.enqueue(Step("a"), key="k", cursor=CursorMove("c", None, "1"))
    with pytest.raises(CursorMoved):
        client.enqueue(Step("stale"), cursor=CursorMove("c", None, "2"))
    with pytest.raises(DuplicateKey):
        client.enqueue(Step("taken"), key="k", if_exists="raise", cursor=CursorMove("c", "1", "2"))
    with Client(cache_url, capacity=1) as small, pytest.raises(QueueFull):
        small.enqueue(Step("no room"), cursor=CursorMove("c", "1", "2"))
    assert (client.cursor("c"), client.statistics().runs) == ("1", 1)


async def test_a_client_can_enqueue_from_a_coroutine(client, queue):
    first = await client.aenqueue(Step("a"), key="k")
    again, second = await client.aenqueue_many([root("again", key="k"), Step("b")])
    await queue.join()
    assert (again, client.result(first), client.result(second)) == (first, "a", "b")


def test_a_delay_beyond_the_calendar_can_be_shown(client):
    (info,) = client.jobs(client.enqueue(Step("a"), delay=timedelta.max))
    assert (info.waits_for, info.due_at.year) == ("delay", 9999)
