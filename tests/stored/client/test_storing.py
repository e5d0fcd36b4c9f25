"""What goes into a cache, and what is refused."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import ClassVar

import attrs
import pytest

from tests.core.helpers import Tries, noop
from tests.stored.helpers import Step, ended, fail_once, job, root, statuses, tries, worker_on
from tplqueue import (
    CacheUnavailable,
    Client,
    DataJob,
    DataJobRoot,
    GraphError,
    Job,
    JobFailed,
    JobStatus,
    Kernel,
    NoRetry,
    ParallelQueue,
    SerializationError,
    handler,
)
from tplqueue._ledger import encoding, transitions
from tplqueue_adapters.caches.sqlite import MemoryCache
from tplqueue_adapters.retry import LinearBackoff

MIB = 2**20


@attrs.frozen
class Nested:
    payload_id: ClassVar[str] = "test.nested/v1"

    items: list


def nested(depth):
    items = []
    for _ in range(depth - 1):
        items = [items]
    return Nested(items)


async def test_a_diamond_is_committed_intact_when_enqueue_returns(worker, client):
    a = job("a")
    async with worker(paused=True) as producer:
        run = await producer.enqueue(root("d").after(job("b").after(a), job("c").after(a)))
        jobs = client.jobs(run.id)
    names = {info.id: info.name for info in jobs}
    edges = {info.name: [names[key] for key in info.dependencies] for info in jobs}
    assert edges == {"d": ["b", "c"], "a": [], "b": ["a"], "c": ["a"]}
    assert names[a.id] == "a"
    assert (a.status, a.queue_id) == (JobStatus.STORED, producer.id)


async def test_a_graph_whose_commit_fails_leaves_nothing_and_can_be_enqueued_again(line, client, queue):
    cache = line()
    cache.before_commit = fail_once()
    producer, graph = Client(cache), root("b").after(job("a"))
    with pytest.raises(CacheUnavailable):
        producer.enqueue(graph)
    assert (client.statistics().runs, client.statistics().ready, graph.status) == (0, 0, JobStatus.NEW)
    assert await ended(await queue.get(producer.enqueue(graph))) == "b(a)"


@pytest.mark.parametrize(
    ("build", "error", "words"),
    [
        (lambda: root("r").after(Job(noop)), GraphError, "'noop' is a plain job"),
        (lambda: noop, GraphError, "plain job"),
        (lambda: job("a"), GraphError, "only a root"),
        (lambda: DataJobRoot(Step("r"), noop), GraphError, "names the handler"),
        (lambda: root("r", executor=ThreadPoolExecutor(1)), GraphError, "executor.*put it on the handler"),
        (lambda: root("r").after(root("inner", lane="own")), GraphError, "lane of its own"),
        (lambda: root("r").after(job("a", fails="1")), SerializationError, "fails"),
        (lambda: root("r", retry=Tries(2)), ValueError, "put it on the handler"),
        (lambda: root("r").after(job("a", retry=LinearBackoff(retry_on=OSError))), ValueError, "put it on the handler"),
        (lambda: root("r", retry="unheard-of"), ValueError, "unheard-of"),
        (lambda: Step("x" * (16 * MIB)), SerializationError, "16 MiB"),
        (lambda: nested(201), SerializationError, "200"),
    ],
)
async def test_a_refused_graph_keeps_its_whole_batch_out(queue, build, error, words):
    innocent = root("innocent").after(job("part"))
    with pytest.raises(error, match=words):
        await queue.enqueue_many([innocent, build()])
    assert queue.statistics().runs == 0
    assert (innocent.status, innocent.queue_id) == (JobStatus.NEW, None)
    assert await ended(await queue.enqueue(innocent)) == "innocent(part)"


def test_a_cycle_is_refused_with_its_path(client):
    a, b = job("a"), job("b")
    a.after(b.after(a))
    with pytest.raises(GraphError, match="a -> b -> a"):
        client.enqueue(root("r").after(a))


async def test_a_job_belongs_to_one_stored_graph(client, cache_url, app):
    shared = job("shared")
    first = root("first").after(shared)
    client.enqueue(first)
    with pytest.raises(GraphError, match="'shared' belongs to another graph"):
        client.enqueue(root("second").after(shared))
    with Client(cache_url, "other") as other, pytest.raises(GraphError, match="belongs to another graph"):
        other.enqueue(first)
    with pytest.raises(GraphError, match="already enqueued"):
        shared.after(job("late"))
    async with ParallelQueue("memory", kernel=Kernel([app.step])) as memory:
        with pytest.raises(GraphError, match="stored in a cache"):
            await memory.enqueue(root("third").after(shared))
    assert client.statistics().runs == 1


async def test_the_registered_handler_may_be_named(queue, app):
    assert await ended(await queue.enqueue(DataJobRoot(Step("a"), app.step))) == "a"


async def test_a_root_that_is_enqueued_again_is_the_same_run(queue, app):
    graph = root("a")
    runs = [*await asyncio.gather(queue.enqueue(graph), queue.enqueue(graph)), *await queue.enqueue_many([graph] * 2)]
    assert await ended(runs[0]) == "a"
    assert {*runs, await queue.enqueue(graph)} == {runs[0]}
    assert app.calls == ["a"]


async def test_a_cache_is_never_given_one_run_twice_in_a_batch():
    batches = []

    class Watched(MemoryCache):
        def insert(self, runs, connection=None):
            batches.append([run.rows[0].run_id for run in runs])
            return super().insert(runs, connection)

    first, second = root("a"), root("b")
    with closing(Watched()) as cache:
        async with worker_on(cache, paused=True) as producer:
            runs = await asyncio.gather(*map(producer.enqueue, (first, second, first)))
    assert batches == [[first.id, second.id]]
    assert [run.id for run in runs] == [first.id, second.id, first.id]


async def test_giving_up_on_one_enqueue_of_a_root_does_not_strand_another(queue):
    graph = root("a")
    first, second = asyncio.create_task(queue.enqueue(graph)), asyncio.create_task(queue.enqueue(graph))
    await asyncio.sleep(0)
    first.cancel()
    assert await ended(await second) == "a"


async def test_enqueues_that_overlap_share_a_commit(line, app):
    cache = line()
    async with worker_on(cache, paused=True) as producer:
        runs = await asyncio.gather(*(producer.enqueue(Step(str(n))) for n in range(50)))
        assert (cache.commits, producer.statistics().runs) == (1, 50)
    assert len({run.id for run in runs}) == 50


@pytest.mark.parametrize("policy", [LinearBackoff(3, 0), tries(3), "patient"])
async def test_a_stored_policy_is_rebuilt_by_the_worker(cache_url, app, policy):
    config = {"retry_policies": {"patient": tries(3)}}
    with Client(cache_url, kernel=Kernel(config=config)) as client:
        run_id = client.enqueue(root("b").after(job("a", fails=2, retry=policy)))
    async with worker_on(cache_url, app.step, config=config) as queue:
        assert await ended(await queue.get(run_id)) == "b(a)"
    assert app.attempts["a"] == [1, 2, 3]


async def test_a_policy_is_the_jobs_then_the_roots_then_the_handlers_then_the_queues(cache_url, app):
    @handler(retry=Tries(3))  # neither this nor the queue's could be stored
    async def step(payload: Step):
        return await app.step(payload, [])

    graph = root("r", retry=tries(2)).after(job("own", 9, retry=NoRetry()), job("roots", 9))
    async with worker_on(cache_url, step, retry=Tries(4)) as queue:
        await queue.enqueue_many([graph, root("handlers", 9)])
        await queue.join()
    async with worker_on(cache_url, app.step, retry=Tries(4)) as queue:
        await ended(await queue.enqueue(root("queues", 9)))
    assert app.attempts == {"own": [1], "roots": [1, 2], "handlers": [1, 2, 3], "queues": [1, 2, 3, 4]}


async def test_a_result_over_the_limit_fails_its_job_unretried(queue, app):
    app.returns["big"] = lambda: "x" * (16 * MIB)
    error = await ended(await queue.enqueue(root("big", retry=tries(3))))
    assert isinstance(error.__cause__, SerializationError)
    assert "16 MiB" in str(error)
    assert app.calls == ["big"]


async def test_a_large_payload_and_result_come_back_whole(queue):
    label = "0123456789abcdef" * (MIB // 16)
    assert await ended(await queue.enqueue(Step(label))) == label


async def test_a_graph_is_refused_when_it_has_too_many_jobs_at_enqueue_or_later(queue, app, monkeypatch):
    for module in (encoding, transitions):  # a million jobs would take the test's whole time to build
        monkeypatch.setattr(module, "MOST_JOBS", 3)
    with pytest.raises(GraphError, match="at most 3 jobs, and this one would have 4"):
        await queue.enqueue(root("r").after(job("a"), job("b"), job("c")))
    app.returns["grows"] = lambda: job("b").after(job("a"))
    run = await queue.enqueue(root("r").after(job("grows")))
    error = await ended(run)
    assert isinstance(error, JobFailed)
    assert "at most 3 jobs" in str(error)
    assert statuses(queue.client, run.id) == {"r": JobStatus.SKIPPED, "grows": JobStatus.FAILED}


async def test_any_text_will_do_as_a_name_and_as_an_error(queue, app):
    def fail():
        raise ValueError("\0 \udc80 '; DROP TABLE jobs; --" + "x" * MIB)

    app.returns["a"] = fail
    run = await queue.enqueue(root("r").after(DataJob(Step("a"), name="nul \0 and \udc80")))
    await ended(run)
    (failure,) = (await queue.info(run.id)).errors
    assert failure.name == r"nul \x00 and \udc80"
    assert str(failure.error).startswith(r"ValueError: \x00 \udc80 '; DROP TABLE jobs; --x")
    assert len(str(failure.error)) + len(failure.error.traceback) <= 64 * 2**10
