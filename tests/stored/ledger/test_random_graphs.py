"""Seeded random graphs: the same outcomes in memory and in a cache, and sound ones whatever operators do."""

import asyncio
import contextlib
import random
from collections import Counter, defaultdict
from typing import ClassVar

import attrs
import pytest

from tests.core.helpers import PATIENCE, BoomError
from tests.stored.helpers import ended, tries, worker_on
from tplqueue import (
    CacheUnavailable,
    DataJob,
    DataJobRoot,
    Failure,
    JobFailed,
    JobStatus,
    Kernel,
    ParallelQueue,
    current_job,
)

SEEDS = range(5)
SPLIT = {"kind": "split", "max_attempts": 3, "immediate_delay": 0, "delayed_delay": 0}
POLICIES = [None, None, tries(2), tries(3), SPLIT]


@attrs.frozen
class Node:
    payload_id: ClassVar[str] = "test.node/v1"

    name: str
    """Its run's name, then its place in each graph down to its own."""
    fails: int
    fans_out: bool
    needs: tuple[str, ...]


def graph(name, top, seed):
    """Build the graph that a name and a seed stand for. Its last job has that name, and needs all the others."""
    dice, jobs, loose = random.Random(f"{seed} {name}"), [], {}
    for left in range(dice.randint(0, 5), -1, -1):
        needs = dice.sample(jobs, dice.randint(0, min(3, len(jobs))))
        needs += [] if left else [job for job in loose if job not in needs]
        own = f"{name}.{left}" if left else name
        fans_out = name.count("+") < 2 and dice.random() < 0.15
        node = Node(own, dice.choice([0, 0, 0, 0, 0, 1, 1, 2]), fans_out, tuple(job.name for job in needs))
        job = (DataJob if left else top)(node, name=own, retry=dice.choice(POLICIES))
        for need in needs:
            job.after(need, allow_failure=dice.random() < 0.4)
            loose.pop(need, None)
        jobs.append(job)
        loose[job] = None
    return jobs[-1]


class World:
    """Thirty random runs, and what their jobs did."""

    def __init__(self, seed):
        dice = random.Random(seed)
        self.seed = seed
        self.lanes = {f"r{n}": dice.choice([None, "a", "b"]) for n in range(30)}
        self.priorities = {name: dice.randint(0, 2) for name in self.lanes}
        self.attempts = defaultdict(list)
        self.inputs = {}
        self.forgiven = set()
        """The runs whose jobs fail no more."""
        self.returned = Counter()
        self.running = Counter()
        self.turns = defaultdict(list)
        self.faults = []

    async def enqueue(self, queue, name):
        root = graph(name, DataJobRoot, self.seed)
        return await queue.enqueue(root, lane=self.lanes[name], priority=self.priorities[name])

    async def handle(self, node: Node, inputs: list):
        run = node.name.replace("+", ".").partition(".")[0]
        lane = self.lanes[run]
        if lane and any(self.lanes[other] == lane and other != run for other in +self.running):
            self.faults.append(f"{node.name} overlaps another run of its lane")
        for need, given in zip(node.needs, inputs, strict=True):
            if not isinstance(given, Failure) and not self.returned[need]:
                self.faults.append(f"{node.name} started before {need} returned")
        if lane and self.turns[lane][-1:] != [run]:
            self.turns[lane].append(run)
        self.attempts[node.name].append(current_job().attempt)
        self.inputs[node.name] = ["failure" if isinstance(given, Failure) else given for given in inputs]
        self.running[run] += 1
        try:
            await asyncio.sleep(random.Random(node.name).choice([0, 0, 0.002]))
        finally:
            self.running[run] -= 1
        if current_job().attempt <= node.fails and run not in self.forgiven:
            raise BoomError(node.name)
        self.returned[node.name] += 1
        return graph(f"{node.name}+", DataJob, self.seed) if node.fans_out else node.name


async def outcomes_on(queue, world):
    endings = defaultdict(list)
    queue.subscribe(lambda event: event.status.finished and endings[event.name].append(event.status))
    async with queue:
        runs = [await world.enqueue(queue, name) for name in world.lanes]
        results = [await ended(run) for run in runs]
    assert world.faults == []
    return {
        "results": ["failed" if type(result) is JobFailed else result for result in results],
        "statuses": [run.status for run in runs],
        "endings": endings,
        "attempts": world.attempts,
        "inputs": world.inputs,
        "turns": world.turns,
    }


@pytest.mark.parametrize("seed", SEEDS)
async def test_the_same_graphs_have_the_same_outcomes_in_memory_and_in_a_cache(cache_url, seed):
    here, there = World(seed), World(seed)
    in_memory = await outcomes_on(ParallelQueue("default", 3, kernel=Kernel([here.handle])), here)
    stored = await outcomes_on(worker_on(cache_url, there.handle, slots=3), there)
    assert stored == in_memory
    assert {status for statuses in stored["endings"].values() for status in statuses} == {
        JobStatus.SUCCEEDED,
        JobStatus.FAILED,
        JobStatus.SKIPPED,
    }


@pytest.mark.parametrize("seed", SEEDS)
async def test_two_workers_keep_every_promise_through_cancels_retries_and_broken_commits(line, client, seed, caplog):
    world, dice, trouble = World(seed), random.Random(seed), random.Random(seed)
    ids, cancelled, retries = {}, set(), []

    def break_some(rows):
        if trouble.random() < 0.03:
            raise CacheUnavailable("the connection broke")

    def retry_a_dead_letter():
        if letters := client.dead_letters():
            letter = dice.choice(letters)
            if dice.random() < 0.7:
                world.forgiven.add(letter.name)
            retries.append(letter.name)
            client.retry(letter.id)
        return bool(letters)

    caches = [line(), line()]
    caches[0].before_commit = caches[1].after_commit = break_some
    async with contextlib.AsyncExitStack() as stack, asyncio.timeout(6 * PATIENCE):
        for cache in caches:
            queue = await stack.enter_async_context(worker_on(cache, world.handle, slots=3, lease=3600))
        for name, lane in world.lanes.items():
            ids[name] = await client.aenqueue(graph(name, DataJobRoot, seed), lane=lane)
            if dice.random() < 0.25 and await asyncio.to_thread(
                client.cancel, ids[victim := dice.choice(list(ids)[-4:])]
            ):
                cancelled.add(victim)
            if dice.random() < 0.5:
                await asyncio.to_thread(retry_a_dead_letter)
        await queue.join()
        while await asyncio.to_thread(retry_a_dead_letter):
            await queue.join()

    assert world.faults == []
    assert retries
    assert "deadlock" not in caplog.text  # a worker would live through one, and only say so
    for name, run_id in ids.items():
        jobs = client.jobs(run_id)
        assert jobs[0].status is (JobStatus.CANCELLED if name in cancelled else JobStatus.SUCCEEDED)
        assert all(job.status.finished and world.returned[job.name] <= 1 for job in jobs)
        assert all(world.returned[job.name] for job in jobs if job.status is JobStatus.SUCCEEDED)
    for turns in world.turns.values():
        firsts = list(dict.fromkeys(turns))
        assert firsts == sorted(firsts, key=list(ids).index)
        assert all(turns.count(name) <= 1 + retries.count(name) for name in firsts)
