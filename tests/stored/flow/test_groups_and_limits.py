"""Turns and limits, alike in memory and on each database. The pulse is long, so a missed wake-up shows."""

import asyncio
import itertools
import time
from collections import Counter
from typing import ClassVar

import attrs
import pytest

from tests.core.helpers import PATIENCE, BoomError, Gate, Tries
from tests.stored.helpers import Step, ended, eventually
from tplqueue import Concurrency, DataJob, DataJobRoot, Rate, current_job, handler


@attrs.frozen
class Other(Step):
    payload_id: ClassVar[str] = "test.other/v1"


@attrs.frozen
class Both(Step):
    payload_id: ClassVar[str] = "test.both/v1"


class Probe:
    """Makes handlers that note their starts, and how many of each label ran at once."""

    def __init__(self):
        self.started, self.times, self.now, self.most, self.gates = [], [], Counter(), Counter(), {}

    def handler(self, kind=Step, seconds=0, **options):
        async def run(payload: kind):
            self.started.append(payload.label)
            self.times.append(time.monotonic())
            self.now.update(keys := [payload.label[0], "all"])
            self.most |= self.now
            try:
                await (self.gates[payload.label].hold() if payload.label in self.gates else asyncio.sleep(seconds))
                if current_job().attempt <= payload.fails:
                    raise BoomError
            finally:
                self.now.subtract(keys)

        return handler(run, **options)


@pytest.fixture
def probe():
    return Probe()


async def drain(*queues):
    for queue in queues:
        queue.resume()
    async with asyncio.timeout(PATIENCE):
        for queue in queues:
            await queue.join()


@pytest.mark.parametrize("slots", [1, 4])
async def test_groups_take_turns_and_each_keeps_its_order(queues, probe, slots):
    async with queues(probe.handler(), slots=slots) as (queue,):
        for group, count in {"a": 30, "b": 30, None: 30, "c": 3}.items():
            await queue.enqueue_many([Step(f"{group or 'n'}{number:02}") for number in range(count)], group=group)
        await drain(queue)
    assert Counter(label[0] for label in probe.started[:12]) == dict.fromkeys("abnc", 3)
    assert sorted(probe.started, key=lambda label: label[0]) == sorted(probe.started)


async def test_priority_comes_before_turns(queues, probe):
    async with queues(probe.handler(), slots=1) as (queue,):
        for priority, group in itertools.product(range(8), ["a", None, "b"]):
            await queue.enqueue_many([Step(str(priority))] * 2, group=group, priority=priority)
        await drain(queue)
    assert probe.started == sorted(probe.started, reverse=True)


async def test_a_runs_jobs_and_fan_outs_inherit_its_group_unless_they_have_their_own(queues, probe):
    async def plan(payload: Other):
        return DataJob(Step("a")).after(*(DataJob(Step("a")) for _ in range(4)), DataJob(Step("b"), group="b"))

    probe.gates["a"] = gate = Gate()
    async with queues(probe.handler(limits=[Concurrency("one", 1, per_group=True)]), plan) as (queue,):
        await queue.enqueue(DataJobRoot(Step("a")).after(DataJob(Other("plan"))), group="a")
        await queue.enqueue(Step("none"))
        queue.resume()
        await eventually(lambda: sorted(probe.started) == ["a", "b", "none"])
        gate.open()
        await drain(queue)
    assert (probe.most["a"], probe.started.count("a")) == (1, 6)


async def test_a_name_is_shared_by_handlers_and_queues_and_none_is_starved(queues, probe):
    handlers = [probe.handler(kind, 0.005, limits=[Concurrency("db", 2)]) for kind in (Step, Other)]
    probe.gates["a"] = gate = Gate()
    async with queues(*handlers, Probe().handler(Both), names=("first", "second")) as (first, second):
        await first.enqueue_many([Step("a")] * 30 + [Other("b")] * 5)
        first.resume()
        await eventually(lambda: gate.calls == 2)
        *_, unlimited = await second.enqueue_many([Step("c")] * 5 + [Both("-")])
        second.resume()
        await ended(unlimited)  # so the second queue has asked for a permit
        del probe.gates["a"]
        gate.open()
        await drain(first, second)
    assert (probe.most["all"], len(probe.started), probe.started.index("c") < 30) == (2, 40, True)


async def test_a_job_that_waits_for_a_limit_holds_no_slot_and_others_go_past(queues, probe):
    probe.gates["a"] = gate = Gate()
    limits = {Step: ["x"], Both: ["x", "y"], Other: ["y"]}
    handlers = [probe.handler(kind, limits=[Concurrency(name, 1) for name in names]) for kind, names in limits.items()]
    async with queues(*handlers, slots=2) as (queue,):
        await queue.enqueue_many([Step("a"), Step("a"), Both("both")])
        queue.resume()
        await gate.reached()
        for _ in range(3):
            await ended(await queue.enqueue(Other("past")))
        gate.open()
        await drain(queue)
    assert probe.started[:4] == ["a", "past", "past", "past"]


async def test_a_job_that_needs_two_limits_is_not_starved_by_those_that_need_one(queues, probe):
    x, y = Concurrency("x", 1), Concurrency("y", 1)
    handlers = probe.handler(Step, 0.011, limits=[x]), probe.handler(Other, 0.017, limits=[y])
    async with queues(*handlers, probe.handler(Both, limits=[x, y])) as (queue,):
        await queue.enqueue_many([Step("x"), Other("y"), Both("both"), *[Step("x"), Other("y")] * 40])
        queue.resume()
        await eventually(lambda: "both" in probe.started)
    assert probe.started.index("both") < 60


async def test_permits_go_to_the_groups_in_turn(queues, probe):
    async with queues(probe.handler(limits=[Concurrency("one", 1)])) as (queue,):
        for group in "abc":
            await queue.enqueue_many([Step(group)] * 5, group=group)
        await drain(queue)
    assert all(len(set(probe.started[at : at + 3])) == 3 for at in range(0, 15, 3))


async def test_a_rate_spreads_starts_and_retries_alike(queues, probe):
    async with queues(probe.handler(limits=[Rate("api", 25)]), retry=Tries(3, immediate=True)) as (queue,):
        await queue.enqueue_many([Step("a", fails=2)] * 4)
        began = time.monotonic()
        await drain(queue)
    assert len(probe.times) == 12
    # A busy machine can make a start late, which shortens the gap after it, so count from the beginning.
    assert all(at - began >= (count - 1) / 25 for count, at in enumerate(probe.times))


async def test_a_burst_starts_at_once_and_each_group_has_its_own(queues, probe):
    config = {"limits": {"api": {"rate": 1, "per": 3600, "burst": 3, "per_group": True, "payload_ids": ["test.s*"]}}}
    async with queues(probe.handler(), probe.handler(Other), config=config) as (queue,):
        for group in ("a", "b", None):
            await queue.enqueue_many([Step(group or "n")] * 20, group=group)
        queue.resume()
        await eventually(lambda: len(probe.started) >= 9)
        await ended(await queue.enqueue(Other("other")))
    assert Counter(probe.started) == {"a": 3, "b": 3, "n": 3, "other": 1}


async def test_cancelling_jobs_that_wait_or_run_loses_no_permit(queues, probe):
    probe.gates["held"] = gate = Gate()
    async with queues(probe.handler(limits=[Concurrency("one", 1)])) as (queue,):
        runs = await queue.enqueue_many([Step("held"), Step("waits"), Step("last")])
        queue.resume()
        await gate.reached()
        runs[1].cancel()
        await ended(runs[1])
        runs[0].cancel()
        await drain(queue)
    assert probe.started == ["held", "last"]
