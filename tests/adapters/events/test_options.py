"""The options that an event queue shares with the other queues."""

import logging
from datetime import UTC, datetime

import pytest

from tplqueue import JobCancelled, current_job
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


@pytest.mark.parametrize("handlers", [1, 2])
async def test_an_event_that_expires_is_a_dead_letter_whose_retry_keeps_only_its_headers(handlers):
    queue, seen = EventQueue("orders"), []
    for _ in range(handlers):

        @queue.handler
        async def ship(event: int):
            seen.append(dict(current_job().headers))

    async with queue:
        queue.pause()
        with pytest.raises(JobCancelled, match="expired"):
            await (await queue.enqueue(1, at=datetime.now(UTC), expires=0.01, headers={"user": "7"}))
        queue.resume()
        for letter in queue.dead_letters():
            assert letter.error.reason == "expired"
            await (await queue.retry(letter.id))
        with pytest.raises(TypeError, match="use on_dead_letter"):
            await queue.enqueue(1, on_failure=print)
    assert seen == [{"user": "7"}] * handlers
