"""What a queue and a job can be given."""

import enum
import logging
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from tests.core.helpers import boom, echo, outcome
from tplqueue import BlockingQueue, FifoQueue, Job, JobRoot, ParallelQueue, Retry, current_job


@pytest.mark.parametrize("kind", [ParallelQueue, FifoQueue])
async def test_a_queue_takes_an_id_and_a_logger(kind, recorder, caplog):
    root = JobRoot(boom)
    async with kind("test", id="orders-1", logger=logging.getLogger("shop.jobs")) as queue:
        queue.subscribe(recorder)
        await outcome(await queue.enqueue(root))
    assert {queue.id, root.queue_id, *(event.queue_id for event in recorder.events)} == {"orders-1"}
    assert [record.name for record in caplog.records] == ["shop.jobs"]


async def test_two_queues_with_one_id_are_still_two_queues():
    async def ask():
        return await (await other.enqueue(JobRoot(echo, 1)))

    async with ParallelQueue("a", id="same") as queue, ParallelQueue("b", id="same") as other:
        assert await (await queue.enqueue(ask)) == 1


def test_a_queue_tells_its_slots():
    queues = ParallelQueue("a", 3), ParallelQueue("b", None), FifoQueue("c"), BlockingQueue(ParallelQueue("d"))
    assert [queue.max_parallelism for queue in queues] == [3, None, 1, 8]


@pytest.mark.parametrize("option", ["capacity", "max_parallelism"])
def test_the_error_for_a_limit_of_zero_says_how_to_ask_for_none(option):
    with pytest.raises(ValueError, match=f"{option} must be 1 or more, not 0; for no limit, give None"):
        ParallelQueue("test", **{option: 0})


async def test_a_delay_until_a_time_that_has_passed_is_no_delay(queue):
    when = datetime.now(UTC) - timedelta(seconds=1)
    assert await (await queue.enqueue(JobRoot(echo, 1), delay=when - datetime.now(UTC))) == 1
    assert Retry(-0.5).delay == 0


def test_a_huge_name_is_refused():
    with pytest.raises(ValueError, match="name must fit in 10,000 characters") as refusal:
        Job(echo, name="x" * 10**8)
    assert len(str(refusal.value)) < 200


async def test_a_member_of_an_enum_names_a_queue_by_its_value(caplog):
    class Name(str, enum.Enum):  # noqa: UP042
        MAIL = "mail"

    async with ParallelQueue(Name.MAIL) as queue:
        job = await (await queue.enqueue(JobRoot(current_job, name=Name.MAIL)))
    assert (f"{job.queue} {job.name}", type(queue.name)) == ("mail mail", str)


async def test_a_priority_may_be_an_array_librarys_whole_number():
    order = []
    async with ParallelQueue("test", 1, paused=True) as queue:
        for priority in np.array([0, 2, 1]):
            await queue.enqueue(JobRoot(order.append, priority), priority=priority)
    assert order == [2, 1, 0]
