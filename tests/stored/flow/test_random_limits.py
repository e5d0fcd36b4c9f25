"""Random work under random limits: none is exceeded and no permit is lost, in memory or on either database."""

import asyncio
import random
import time
from collections import Counter

import pytest

from tests.core.helpers import PATIENCE, BoomError, Tries
from tests.stored.flow.test_groups_and_limits import Both, Other
from tests.stored.helpers import Step, ended, eventually, tries
from tplqueue import Concurrency, DataJob, DataJobRoot, JobCancelled, JobFailed, Rate, current_job, handler

ATTEMPTS = 3
GROUPS = ("a", "b", "")
RATE = Rate("rate", 40, burst=2)


class Witness:
    """Makes handlers that count, apart from the queues, what runs under each limit. A label is `GROUP:NUMBER`."""

    def __init__(self, chance):
        self.chance = chance
        self.running, self.attempts, self.exceeded, self.starts = Counter(), Counter(), [], []
        self.release = asyncio.Event()

    def handler(self, kind, limits):
        async def run(payload: kind):
            group, _, number = payload.label.partition(":")
            shares = {(each, group if each.per_group else "") for each in limits if isinstance(each, Concurrency)}
            self.running.update(shares)
            self.exceeded += [(limit, key) for limit, key in shares if self.running[limit, key] > limit.n]
            self.attempts[payload.label] += 1
            self.starts += [time.monotonic()] * (RATE in limits)
            try:
                await (self.release.wait() if number == "hold" else asyncio.sleep(self.chance.uniform(0, 0.01)))
                if current_job().attempt <= payload.fails:
                    raise BoomError
            finally:
                self.running.subtract(shares)

        return handler(run, limits=limits)


def random_run(chance, number):
    """Return a root, and the payloads of its graph."""
    group = chance.choice(GROUPS)
    first, *others = payloads = [
        chance.choice([Step, Other, Both])(f"{group}:{number}.{place}", chance.choice([0, 0, 0, 1, 2, ATTEMPTS]))
        for place in range(chance.choice([1, 1, 3]))
    ]
    root = DataJobRoot(
        first,
        group=group or None,
        lane=chance.choice([None, None, "x", "y"]),
        priority=chance.choice([0, 0, 1]),
        retry=chance.choice([None, tries(ATTEMPTS), tries(ATTEMPTS, 0.01)]),
    )
    return root.after(*map(DataJob, others), allow_failure=True), payloads


@pytest.mark.parametrize("names", [("one",), ("one", "one"), ("one", "two")], ids=["alone", "workers", "queues"])
@pytest.mark.parametrize("seed", range(2))
async def test_limits_hold_and_no_permit_is_lost_through_failures_retries_lanes_and_cancels(queues, names, seed):
    chance = random.Random(f"{seed} {names}")
    shared, each_group = (
        Concurrency("shared", chance.randint(1, 3)),
        Concurrency("own", chance.randint(1, 2), per_group=True),
    )
    witness = Witness(random.Random(seed))
    limits = {Step: [shared], Other: [each_group], Both: [shared, each_group, RATE]}
    handlers = [witness.handler(*item) for item in limits.items()]
    async with queues(*handlers, names=names, slots=10, retry=Tries(ATTEMPTS, immediate=True), pulse=5) as opened:
        made = [random_run(chance, number) for number in range(30)]
        runs = [await chance.choice(opened).enqueue(root) for root, _ in made]
        began = time.monotonic()
        for queue in opened:
            queue.resume()
        for run in (cancelled := chance.sample(runs, 6)):
            await asyncio.sleep(chance.uniform(0, 0.03))  # only to vary what the cancel meets
            run.cancel()

        for run, (_, payloads) in zip(runs, made, strict=True):
            outcome = await ended(run)
            if run in cancelled:
                assert isinstance(outcome, JobCancelled | JobFailed | None)
                continue
            assert isinstance(outcome, JobFailed) if payloads[0].fails == ATTEMPTS else outcome is None
            assert [witness.attempts[each.label] for each in payloads] == [
                min(each.fails + 1, ATTEMPTS) for each in payloads
            ]
        # A busy machine can make a start late but never early, so only this bound is safe to assert.
        assert witness.starts
        assert all(at - began >= (count - RATE.burst) * RATE.interval for count, at in enumerate(witness.starts))

        # Every permit can be held at once, so none was lost.
        full = {(shared, ""): shared.n} | {(each_group, group): each_group.n for group in GROUPS}
        for group in GROUPS:
            await opened[-1].enqueue_many([Other(f"{group}:hold")] * 3, group=group or None)
        await opened[-1].enqueue_many([Step(":hold")] * 4)
        await eventually(lambda: witness.running >= Counter(full))
        witness.release.set()
        await asyncio.wait_for(opened[-1].join(), PATIENCE)
    assert witness.exceeded == []
