import asyncio
import random
from collections import Counter

import pytest

from tests.adapters.events.orders import OrderEvent, Paid, Placed
from tests.core.helpers import NEVER, BoomError, Gate, Tries, outcome, settle
from tplqueue import CancelToken, JobCancelled, JobFailed, QueueClosed, QueueFull, RunNotFound, current_job
from tplqueue_adapters.events import EventQueue, _queue


class Shop:
    """A queue whose handler fails at `Placed` while it is broken, and waits at a gate for `Paid`."""

    def __init__(self, **options):
        self.queue = EventQueue("orders", **{"retry": None, **options})
        self.queue.handler(self.handle)
        self.gate = Gate()
        self.broken = True
        self.handled = []

    async def handle(self, event: OrderEvent):
        if isinstance(event, Paid):
            await self.gate.hold()
        elif self.broken:
            raise BoomError(event.number)
        self.handled.append(event.number)

    async def fail(self, number=0, **options):
        await outcome(await self.queue.enqueue(Placed(number), **options))
        return self.queue.dead_letters()[0]

    def dead(self):
        return [letter.event.number for letter in self.queue.dead_letters()]


async def test_what_still_fails_after_its_retries_is_logged_and_kept_newest_first(caplog):
    shop = Shop(retry=Tries(3))
    async with shop.queue:
        letter = await shop.fail(1)
        await shop.fail(2)
    assert (letter.event, letter.handler, letter.attempts) == (Placed(1), shop.handle, 3)
    assert shop.dead() == [2, 1]
    *retried, record = (record for record in caplog.records if letter.id in record.getMessage())
    assert [each.levelname for each in (*retried, record)] == ["WARNING", "WARNING", "ERROR"]
    assert (record.name, record.exc_info[1]) == ("tplqueue.queue.orders", letter.error)


async def test_a_replay_goes_only_to_the_handler_that_failed_with_a_fresh_budget():
    shop, mailed = Shop(retry=Tries(2)), []

    @shop.queue.handler
    async def mail(event: Placed):
        mailed.append(event)

    async with shop.queue as queue:
        letter = await shop.fail(1)
        assert isinstance(await outcome(await queue.retry(letter.id)), JobFailed)
        (again,) = queue.dead_letters()
        assert again.attempts == 2
        shop.broken = False
        await (await queue.retry(again.id))
    assert (shop.handled, mailed, shop.dead()) == ([1], [Placed(1)], [])


async def test_a_replay_joins_the_back_of_its_lane_without_its_delay_or_token():
    shop, token = Shop(max_parallelism=4), CancelToken()
    token.cancel()
    async with shop.queue as queue:
        letter = await shop.fail(1, lane="ada", delay=NEVER, token=token)
        shop.broken = False
        await queue.enqueue(Paid(2), lane="ada")
        await queue.retry(letter.id)
        await settle()
        shop.gate.open()
    assert shop.handled == [2, 1]


async def test_a_letter_is_dropped_or_replayed_only_once():
    shop = Shop()
    async with shop.queue as queue:
        letter = await shop.fail()
        queue.drop(letter.id)
        with pytest.raises(RunNotFound, match=letter.id):
            await queue.retry(letter.id)
        with pytest.raises(RunNotFound, match=letter.id):
            queue.drop(letter.id)
    assert shop.dead() == []


async def test_a_replay_that_is_given_up_or_refused_keeps_its_letter():
    shop = Shop(capacity=1)
    async with shop.queue as queue:
        letter = await shop.fail(1)
        await queue.enqueue(Paid(2))
        replay = asyncio.create_task(queue.retry(letter.id))
        await settle()
        replay.cancel()
        await settle()
        shop.gate.open()
    with pytest.raises(QueueClosed):
        await queue.retry(letter.id)
    assert queue.dead_letters() == [letter]


@pytest.mark.parametrize("how", ["grace", "exception", "interrupted aclose"])
async def test_a_forced_close_leaves_dead_letters_and_tells_of_each(how, caplog):
    told = []
    shop = Shop(on_dead_letter=told.append)
    with pytest.raises(BoomError):
        async with shop.queue as queue:
            await queue.enqueue_many(map(Paid, range(4)))
            await shop.gate.reached()
            if how == "grace":
                await queue.aclose(grace=0.001)
            elif how == "interrupted aclose":
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(queue.aclose(), 0.01)
            raise BoomError
    letters = sorted(queue.dead_letters(), key=lambda letter: letter.event.number)
    assert [letter.attempts for letter in letters] == [1, 0, 0, 0]
    assert {type(letter.error) for letter in letters} == {JobCancelled}
    assert Counter(told) == Counter(letters)
    assert sum(record.args[0] for record in caplog.records if "kept as dead letters" in record.msg) == 4


async def test_a_cancelled_event_leaves_a_letter_only_for_the_handlers_that_had_not_finished():
    shop = Shop(max_parallelism=2)

    @shop.queue.handler
    async def quick(event: Paid):
        pass

    async with shop.queue as queue:
        run = await queue.enqueue(Paid())
        await settle()
        run.cancel()
        assert isinstance(await outcome(run), JobCancelled)
    assert [letter.handler for letter in queue.dead_letters()] == [shop.handle]


async def test_at_the_limit_new_events_are_refused_and_no_letter_is_forgotten():
    shop = Shop(max_dead_letters=2)
    async with shop.queue as queue:
        await queue.enqueue_many(map(Placed, range(3)))
        await queue.join()
        with pytest.raises(QueueFull, match=r"3 dead letters .* retry or drop"):
            await queue.enqueue(Placed(3))
        assert shop.dead() == [2, 1, 0]
        shop.broken = False
        for letter in queue.dead_letters():
            await queue.retry(letter.id)
        await queue.enqueue(Placed(4))
    assert shop.handled == [2, 1, 0, 4]


async def test_a_callback_that_raises_is_logged_and_loses_nothing(caplog):
    shop = Shop(on_dead_letter=lambda letter: 1 / 0)
    async with shop.queue as queue:
        await queue.enqueue_many([Placed(1), Placed(2)])
    assert shop.dead() == [2, 1]
    assert [record.exc_info[0] for record in caplog.records if "on_dead_letter" in record.getMessage()] == [
        ZeroDivisionError
    ] * 2


async def test_a_slow_callback_holds_up_no_event_and_may_drop_its_letter():
    gate, archive = Gate(), []

    async def file_away(letter):
        await gate.hold()
        archive.append(letter.event.number)
        shop.queue.drop(letter.id)

    shop = Shop(on_dead_letter=file_away)
    async with shop.queue:
        await shop.fail(1)
        await shop.fail(2)
        gate.open()
    assert (archive, shop.dead()) == ([1, 2], [])


async def test_join_waits_for_a_callback_and_for_what_it_replays():
    async def mend(letter):
        await settle()
        shop.broken = False
        await shop.queue.retry(letter.id)

    shop = Shop(on_dead_letter=mend)
    async with shop.queue as queue:
        await queue.enqueue(Placed(1))
        await queue.join()
        assert (shop.handled, shop.dead()) == ([1], [])


async def test_a_stuck_callback_cannot_hang_a_forced_close(monkeypatch, caplog):
    monkeypatch.setattr(_queue, "_LAST_CALL", 0.01)
    shop = Shop(on_dead_letter=Gate().hold)
    async with shop.queue as queue:
        await shop.fail(1)
        await shop.fail(2)
        await queue.aclose(grace=0)
    assert shop.dead() == [2, 1]
    assert "before on_dead_letter had dealt with 2 dead letters" in caplog.text


@pytest.mark.parametrize("seed", range(20))
async def test_each_handler_finishes_an_accepted_event_or_leaves_one_letter(seed):
    chance, finished, runs = random.Random(seed), [], []
    queue = EventQueue("orders", max_parallelism=chance.choice([1, 3, None]), capacity=8, retry=Tries(2))

    def make_handler():
        async def handle(event: Placed):
            for _ in range(chance.randrange(3)):
                await asyncio.sleep(0)
            if chance.random() < 0.3:
                raise BoomError
            if not current_job().cancelled:  # a call that ends after its cancellation counts as cancelled
                finished.append((event.number, handle))

        return queue.handler(handle)

    handlers = [make_handler() for _ in range(chance.randint(1, 3))]
    async with queue:
        for number in range(40):
            runs.append(await queue.enqueue(Placed(number), lane=chance.choice([None, "a", "b"])))
            if chance.random() < 0.2:
                chance.choice(runs[-5:]).cancel()
            if chance.random() < 0.2 and (letters := queue.dead_letters()):
                await queue.retry(chance.choice(letters).id)
        await queue.aclose(grace=0)
    dead = [(letter.event.number, letter.handler) for letter in queue.dead_letters()]
    assert Counter(finished + dead) == Counter((number, handler) for number in range(40) for handler in handlers)
