"""The options that an event queue shares with the other queues."""

import logging

import pytest

from tplqueue_adapters.events import EventQueue


@pytest.mark.parametrize("slots", [1, 3, None])
async def test_observers_get_the_id_that_it_was_given(slots):
    queue, ids = EventQueue("orders", id="orders-1", max_parallelism=slots), set()

    @queue.handler
    async def ship(event: int): ...

    queue.subscribe(lambda event: ids.add(event.queue_id))
    async with queue:
        await queue.enqueue(1)
    assert (queue.id, ids, queue.max_parallelism) == ("orders-1", {"orders-1"}, slots)


async def test_everything_is_logged_to_the_logger_that_it_was_given(caplog):
    async def file_away(letter):
        raise OSError("no archive")

    queue = EventQueue("orders", logger=logging.getLogger("shop"), retry=None, on_dead_letter=file_away)

    @queue.handler
    async def ship(event: int):
        raise ValueError("no stock")

    async with queue:
        await queue.enqueue(1)
        (await queue.enqueue(2, delay=60)).cancel()
    assert {record.name for record in caplog.records} == {"shop"}
    assert all(text in caplog.text for text in ("no stock", "no archive", "kept as dead letters"))


@pytest.mark.parametrize("option", ["capacity", "max_parallelism", "max_dead_letters"])
def test_the_error_for_a_limit_of_zero_says_how_to_ask_for_none(option):
    with pytest.raises(ValueError, match=f"{option}.*for no limit, give None"):
        EventQueue("orders", **{option: 0})
