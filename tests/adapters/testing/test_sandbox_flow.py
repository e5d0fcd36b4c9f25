"""A sandbox under limits and pauses."""

import pytest

from tests.stored.helpers import Step
from tplqueue import Concurrency, Rate, handler
from tplqueue_adapters.testing import Sandbox

HOUR = 3600


def sandbox_under(*limits):
    """Return a sandbox, and the list that gets the label of each job and the minute at which it started."""
    starts = []

    @handler(limits=limits)
    async def step(payload: Step):
        starts.append((payload.label, round(sandbox.skipped.total_seconds() / 60)))

    sandbox = Sandbox([step])
    return sandbox, starts


def test_the_clock_jumps_to_each_start_that_a_rate_allows():
    sandbox, starts = sandbox_under(Rate("api", 2, per=HOUR, burst=2), Concurrency("one", 1))
    sandbox.client.enqueue_many([Step("a")] * 5)
    sandbox.drain()
    assert [minute for _, minute in starts] == [0, 0, 30, 60, 90]


def test_each_group_keeps_its_own_pace_among_delays():
    sandbox, starts = sandbox_under(Rate("api", 1, per=HOUR, per_group=True))
    sandbox.client.enqueue_many([Step("a")] * 3, group="a")
    sandbox.client.enqueue_many([Step("b")] * 2, group="b", delay=600)
    sandbox.drain()
    assert starts == [("a", 0), ("b", 10), ("a", 60), ("b", 70), ("a", 120)]


def test_a_drain_with_a_duration_leaves_what_the_rate_allows_later():
    sandbox, starts = sandbox_under(Rate("api", 1, per=HOUR))
    sandbox.client.enqueue_many([Step("a")] * 4)
    sandbox.drain(1.5 * HOUR)
    assert (len(starts), round(sandbox.skipped.total_seconds() / 60)) == (2, 90)
    sandbox.drain()
    assert [minute for _, minute in starts] == [0, 60, 120, 180]


@pytest.mark.parametrize("payload_id", [None, Step.payload_id])
def test_paused_jobs_are_left_until_the_pause_ends(payload_id):
    sandbox, starts = sandbox_under()
    sandbox.client.pause(payload_id)
    with pytest.raises(RuntimeError, match="cannot end during a pause"):
        sandbox.run(Step("a"), group="g")
    sandbox.drain()
    assert starts == []
    sandbox.client.resume(payload_id)
    sandbox.drain()
    assert starts == [("a", 0)]
