"""A stored queue's bound on unfinished runs."""

import asyncio

import pytest

from tests.stored.helpers import Orphan, Step, ended, eventually, job, root
from tplqueue import Client, JobStatus, QueueClosed, QueueFull


@pytest.fixture
def small(cache_url):
    with Client(cache_url, capacity=2) as client:
        yield client


def test_a_client_is_refused_at_capacity_until_a_run_ends(small):
    first = small.enqueue(root("r").after(job("a"), job("b"), job("c")))
    with pytest.raises(QueueFull, match="room for 1 more runs, not 2"):
        small.enqueue_many([Step("a"), Step("b")])
    small.enqueue(Step("a"))
    refused = root("refused")
    with pytest.raises(QueueFull):
        small.enqueue(refused)
    assert (small.statistics().runs, refused.status) == (2, JobStatus.NEW)
    small.cancel(first)
    assert small.enqueue(refused) == refused.id


def test_a_taken_key_needs_no_room(small):
    first, _ = small.enqueue_many([root("a", key="k"), root("b")])
    assert small.enqueue(Step("again"), key="k") == first
    with pytest.raises(QueueFull):
        small.enqueue(Step("new"), key="other")


def test_one_producer_never_overshoots(cache_url):
    with Client(cache_url, capacity=300) as client:
        client.enqueue(Step("earns an allowance"))
        client.enqueue_many([Step("a")] * 297)
        client.enqueue(Step("b"))
        client.enqueue(Step("c"))
        with pytest.raises(QueueFull):
            client.enqueue(Step("d"))


async def test_producers_wait_at_capacity_and_are_served_in_order(worker, app):
    async with worker(capacity=1, paused=True) as queue:
        await queue.enqueue(Step("a"))
        producers = []
        for label in "bcde":
            producers.append(asyncio.create_task(queue.enqueue(Step(label))))
            await eventually(lambda: queue.statistics().waiting_producers == len(producers))
        producers.pop(1).cancel()
        assert queue.statistics().runs == 1
        queue.resume()
        await ended(asyncio.gather(*producers))
        await queue.join()
    assert app.calls == ["a", "b", "d", "e"]


async def test_room_made_elsewhere_lets_a_producer_in(worker, client):
    first = client.enqueue(Step("a"))
    async with worker(capacity=1, paused=True) as queue:
        producer = asyncio.create_task(queue.enqueue(Step("b")))
        await eventually(lambda: queue.statistics().waiting_producers)
        client.cancel(first)
        assert (await ended(producer)).status is JobStatus.STORED


async def test_more_graphs_than_the_capacity_go_in_as_room_is_made(worker):
    async with worker(capacity=2) as queue:
        runs = await ended(queue.enqueue_many(map(Step, "abcde")))
        assert [await ended(run) for run in runs] == list("abcde")


async def test_closing_turns_waiting_producers_away_with_their_graphs_unclaimed(worker, client):
    graphs = [root("b"), root("c")]
    async with worker(capacity=1, paused=True) as queue:
        await queue.enqueue(Step("a"))
        producers = [asyncio.create_task(queue.enqueue(graph)) for graph in graphs]
        await eventually(lambda: queue.statistics().waiting_producers == 2)
    assert [type(await ended(producer)) for producer in producers] == [QueueClosed] * 2
    assert ([graph.status for graph in graphs], client.statistics().runs) == ([JobStatus.NEW] * 2, 1)


async def test_a_job_may_enqueue_through_its_workers_client_though_the_queue_is_full(worker, app):
    def spawn(payload: Orphan, client: Client):
        return client.enqueue(Step("child"))

    async with worker(spawn, capacity=1) as queue:
        child = await ended(await queue.enqueue(Orphan()))
        assert await ended(await queue.get(child)) == "child"
