"""Limits and groups on an event queue."""

import asyncio
from collections import Counter

import pytest

from tplqueue import Concurrency, Kernel, handler
from tplqueue_adapters.events import EventQueue


@pytest.mark.parametrize("strict", ["mark", "queue", "enqueue"])
async def test_the_limits_of_a_handler_and_of_an_enqueue_add_up(strict):
    kernel = Kernel(config={"limits": {"one": {"concurrency": 1}}})
    queue, running, seen = EventQueue("orders", max_parallelism=8, kernel=kernel), set(), []
    limits = {place: [Concurrency(place, 8)] for place in ("mark", "queue", "enqueue")} | {strict: ["one"]}

    @queue.handler(limits=limits["queue"])
    @handler(limits=limits["mark"])
    async def ship(event: int):
        running.add(event)
        await asyncio.sleep(0)
        seen.append(len(running))
        running.remove(event)

    async with queue:
        await queue.enqueue_many(range(5), limits=limits["enqueue"])
    assert seen == [1] * 5


@pytest.mark.parametrize("handlers", [1, 2])
async def test_groups_of_events_take_turns(handlers):
    queue, seen = EventQueue("orders", ordered=False, paused=True), []
    for _ in range(handlers):

        @queue.handler
        async def note(event: str):
            seen.append(event)

    async with queue:
        await queue.enqueue_many("a" * 20, group="a")
        await queue.enqueue_many("bb", group="b")
    assert Counter(seen[:12])["b"] == 2 * handlers


def test_a_group_on_a_handler_and_a_lone_limit_are_refused():
    queue = EventQueue("orders")

    async def ship(event: int): ...

    with pytest.raises(TypeError, match="give it to enqueue"):
        queue.handler(ship, group="a")
    queue.handler(ship, limits=[Concurrency("one", 1)])
    with pytest.raises(TypeError, match="limits must be a list"):
        queue.enqueue_nowait(1, limits="api")
