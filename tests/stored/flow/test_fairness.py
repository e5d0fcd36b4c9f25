"""No group or job is starved by what other jobs do, alike in memory and on each database."""

import pytest

from tests.stored.flow.test_groups_and_limits import Other, Probe, drain
from tests.stored.helpers import Step, eventually, worker_on
from tplqueue import Client, Concurrency, DataJobRoot, Rate
from tplqueue_adapters.caches.postgres import PostgresCache


@pytest.fixture
def probe():
    return Probe()


async def test_jobs_of_a_lower_priority_go_past_a_group_that_a_limit_holds_back(queues, probe):
    async with queues(probe.handler(limits=[Rate("slow", 1, per=3600)]), probe.handler(Other)) as (queue,):
        await queue.enqueue_many([Step("held")] * 9, group="a", priority=5)
        await queue.enqueue(Other("other"))
        queue.resume()
        await eventually(lambda: sorted(probe.started) == ["held", "other"])


async def test_a_group_goes_past_one_that_is_held_back_at_many_higher_priorities(queues, probe):
    async with queues(probe.handler(limits=[Rate("slow", 1, per=3600, per_group=True)])) as (queue,):
        for priority in range(1, 12):
            await queue.enqueue(Step("a"), group="a", priority=priority)
        await queue.enqueue(Step("b"), group="b")
        queue.resume()
        await eventually(lambda: sorted(probe.started) == ["a", "b"])


async def test_groups_take_turns_at_a_limit_while_other_jobs_run_between(queues, probe):
    handlers = probe.handler(seconds=0.02, limits=[Concurrency("one", 1)]), probe.handler(Other, 0.006)
    async with queues(*handlers, slots=2) as (queue,):
        await queue.enqueue_many([Other("-")] * 40)
        for group in "abc":
            await queue.enqueue_many([Step(group)] * 4, group=group)
        await drain(queue)
    assert sorted([label for label in probe.started if label != "-"][:3]) == ["a", "b", "c"]


async def test_groups_take_turns_while_urgent_jobs_run_between(queues, probe):
    async def call_for_help(payload: Other):
        probe.started.append(payload.label)
        await queue.enqueue(Step("-"), priority=9)

    async with queues(probe.handler(seconds=0.006), call_for_help, slots=1) as (queue,):
        for group in "abc":
            await queue.enqueue_many([Other(group)] * 4, group=group)
        await drain(queue)
    assert sorted([label for label in probe.started if label != "-"][:3]) == ["a", "b", "c"]


@pytest.mark.parametrize("limit", [Rate("r", 20, per_group=True), Concurrency("c", 1, per_group=True)])
async def test_a_held_back_group_goes_on_though_other_jobs_fill_every_slot(queues, probe, limit):
    async with queues(probe.handler(seconds=0.02, limits=[limit]), probe.handler(Other, 0.01), slots=2) as (queue,):
        await queue.enqueue_many([Step("a")] * 3, group="a", priority=1)
        await queue.enqueue_many([Other("-")] * 80)
        await drain(queue)
    assert probe.started[:70].count("a") == 3


async def test_a_worker_looks_past_the_groups_whose_jobs_another_is_leasing(postgres_url, probe):
    groups = [f"g{number}" for number in range(9)]
    with Client(postgres_url) as client:
        client.enqueue_many([DataJobRoot(Step(group), group=group) for group in groups])
    cache = PostgresCache(postgres_url)
    cache.open(create=False)
    try:
        with cache.transaction() as transaction:
            assert len(transaction.ready_of_groups("default", [Step.payload_id], 0, groups[:8], 1, lock=True)) == 8
            async with worker_on(postgres_url, probe.handler(), slots=2, pulse=60):
                await eventually(lambda: probe.started == ["g8"])
    finally:
        cache.close()
