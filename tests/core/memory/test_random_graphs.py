"""Random graphs under failures, retries, fan-out, sharing, cancellations, lanes and pauses."""

import asyncio
import random
from collections import Counter, defaultdict

import pytest

from tests.core.helpers import PATIENCE, BoomError, Recorder, Tries, echo
from tplqueue import CancelToken, Job, JobRoot, JobStatus, ParallelQueue, current_job


class Scenario:
    """Builds jobs whose bodies note every breach of the rules that they can see."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.slots = self.random.randint(1, 5)
        self.queue = ParallelQueue("random", self.slots, capacity=None)
        self.jobs, self.runs = [], []
        self.lanes = defaultdict(list)
        self.required, self.doomed, self.starts = {}, {}, Counter()
        self.cancelled = set()
        self.active = set()
        self.paused = False
        self.breaches = []

    def check(self, holds, rule):
        if not holds:
            self.breaches.append(rule)

    def make(self, kind, candidates, ahead, *, may_grow=True):
        pick = self.random
        turns, failures = pick.randrange(4), pick.choice([0, 0, 0, 0, 1, 2])
        policy = Tries(pick.randint(1, 3), 0, pick.random() < 0.5)
        grows = may_grow and pick.random() < 0.15

        async def body():
            attempt = current_job().attempt
            self.check(job not in self.active, "attempts overlap")
            self.active.add(job)
            self.starts[job] += 1
            self.check(self.starts[job] == attempt <= policy.max_attempts, "attempts miscounted")
            self.check(len(self.active) <= self.slots, "too many jobs at once")
            self.check(all(d.status.finished for d in job.dependencies), "a dependency is unfinished")
            self.check(not self.lacks_input(job), "a required dependency did not succeed")
            self.check(all(run.status.finished for run in ahead), "overtook in its lane")
            self.check(current_job().root_id not in self.cancelled, "started after a cancel")
            self.check(not self.paused or (attempt > 1 and policy.immediate), "started while paused")
            try:
                for _ in range(turns):
                    await asyncio.sleep(0)
            finally:
                self.active.remove(job)
            if attempt <= failures:
                raise BoomError
            return self.make(Job, [], ahead, may_grow=False) if grows else None

        job = kind(body, retry=policy)
        self.required[job] = []
        self.doomed[job] = None if grows else failures >= policy.max_attempts
        for dependency in candidates:
            allowed = pick.random() < 0.3
            job.after(dependency, allow_failure=allowed)
            if not allowed:
                self.required[job].append(dependency)
        self.jobs.append(job)
        return job

    def lacks_input(self, job):
        return any(d.status is not JobStatus.SUCCEEDED for d in self.required[job])

    def some(self, jobs, most):
        return self.random.sample(jobs, min(len(jobs), self.random.randint(0, most)))

    async def enqueue(self, token):
        lane = self.random.choice([None, None, "a", "b"])
        ahead = list(self.lanes[lane]) if lane else []
        shared = [job for job in self.jobs if job.queue_id and not isinstance(job, JobRoot)]
        own = []
        for _ in range(self.random.randrange(7)):
            own.append(self.make(Job, self.some(own, 3) + self.some(shared, 1), ahead))
        used = {dependency for job in own for dependency in job.dependencies}
        root = self.make(JobRoot, [job for job in own if job not in used], ahead)
        options = {"priority": self.random.randrange(3)} | ({"lane": lane} if lane else {})
        run = await self.queue.enqueue(root, token=token, **options)
        self.lanes[lane].append(run)
        self.runs.append((root, run, token))

    async def play(self):
        token = CancelToken()
        for _ in range(60):
            roll = self.random.random()
            if roll < 0.35:
                await self.enqueue(token if self.random.random() < 0.2 else None)
            elif roll < 0.43 and self.runs:
                _, run, _ = self.random.choice(self.runs)
                run.cancel()
                self.cancelled.add(run.id)
            elif roll < 0.45:
                token.cancel()
                self.cancelled.update(run.id for _, run, its in self.runs if its is token)
                token = CancelToken()
            elif roll < 0.55:
                self.paused = not self.paused
                (self.queue.pause if self.paused else self.queue.resume)()
            for _ in range(self.random.randrange(4)):
                await asyncio.sleep(0)
        self.paused = False
        self.queue.resume()
        await self.queue.join()


@pytest.mark.parametrize("seed", range(60))
async def test_the_rules_hold_for_random_work(seed):
    scenario, recorder = Scenario(seed), Recorder()
    async with asyncio.timeout(PATIENCE), scenario.queue as queue:
        queue.subscribe(recorder)
        await scenario.play()
        statistics = queue.statistics()
        every_slot = asyncio.Barrier(scenario.slots)  # passable only if no slot has leaked
        await queue.enqueue(JobRoot(echo, [Job(every_slot.wait) for _ in range(scenario.slots)]))

    assert scenario.breaches == []
    assert (statistics.runs, statistics.running, statistics.ready, statistics.waiting) == (0,) * 4
    events, last_of_run = defaultdict(list), {}
    for event in recorder.events:
        events[event.job_id].append(event)
        last_of_run[event.root_id] = event.job_id

    jobs = [job for job in scenario.jobs if job.queue_id]
    for job in jobs:
        last = events[job.id][-1]
        assert [event for event in events[job.id] if event.status.finished] == [last]
        assert last.status is job.status
        if job.status is JobStatus.CANCELLED:
            assert last.root_id in scenario.cancelled
        elif scenario.lacks_input(job):
            assert (job.status, scenario.starts[job]) == (JobStatus.SKIPPED, 0)
        elif scenario.doomed[job] is not None:
            assert job.status is (JobStatus.FAILED if scenario.doomed[job] else JobStatus.SUCCEEDED)
    totals = Counter(job.status.name.lower() for job in jobs)
    assert {name: getattr(statistics, name) for name in totals} == totals

    for root, run, _ in scenario.runs:
        assert last_of_run[run.id] == root.id
        assert run.status is (JobStatus.FAILED if root.status is JobStatus.SKIPPED else root.status)
