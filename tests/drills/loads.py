"""The work of a drill, fed from threads that carry on through every fault."""

import itertools
import re
import time
from collections import defaultdict

from tests.benchmarks.workflows import Workflow
from tests.drills.jobs import RATE, SHORT, Limited, Task
from tests.system.fleet import PATIENCE
from tplqueue import CacheUnavailable, DataJob, DataJobRoot

_LONGEST = 0.25
_LEAD = 100
_END = re.compile(rb'"end", "name": "graph/')


def random_workflow(random, size):
    parents = [sorted(random.sample(range(job), min(job, random.randint(0, 3)))) for job in range(size)]
    return Workflow("random", parents, [random.expovariate(1) for _ in parents])


class Producer:
    """Enqueues as an application should: after an error, again with the same root and key, until a call returns."""

    def __init__(self, client):
        self.client = client
        self.runs = {}
        """The id that each enqueue returned, by its root's name."""
        self.interrupted = set()

    def enqueue(self, root, **options):
        options.setdefault("key", root.name)
        self.runs[root.name] = self.insist(root.name, lambda: self.client.enqueue(root, **options))
        return self.runs[root.name]

    def insist(self, name, call):
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                return call()
            except CacheUnavailable:
                if time.monotonic() > deadline:
                    raise
                self.interrupted.add(name)
                time.sleep(0.02)


class Graphs:
    """Runs every workflow at once, and each again whenever it has finished."""

    pause = 0.5

    def __init__(self, producer, journal, workflows, slot_seconds, shortest):
        self.parents = {}
        self.members = []
        """The names of each graph's jobs."""
        self._producer = producer
        self._journal = journal
        self._workflows = workflows
        self._shortest = shortest
        self.size = sum(len(workflow.parents) for workflow in workflows)
        self._mean = slot_seconds / self.size
        self._read = self.seen_ended = 0
        self._current = {}
        self._turns = itertools.cycle(range(len(workflows)))
        self._acknowledged = set()

    def begin(self):
        for index in range(len(self._workflows)):
            self.add(index)

    def feed(self):
        """Write down which jobs of one graph the cache calls acknowledged by now, and renew it if that is all."""
        index = next(self._turns)
        jobs = self._producer.client.jobs(self._current[index], limit=None)
        finished = {job.name for job in jobs if job.status == "succeeded"}
        self._journal.note("acknowledged", "", names=sorted(finished - self._acknowledged))
        self._acknowledged |= finished
        if len(finished) == len(jobs):
            self.add(index)

    def ended(self):
        """Count the executions of the graphs' jobs that have ended, reading only what is new in the journal."""
        with self._journal.path.open("a+b") as file:
            file.seek(self._read)
            self.seen_ended += len(_END.findall(file.read()))
            self._read = file.tell()
        return self.seen_ended

    def add(self, index):
        workflow, jobs = self._workflows[index], []
        scale = self._mean * len(workflow.seconds) / sum(workflow.seconds)
        for parents, seconds in zip(workflow.parents, workflow.seconds, strict=True):
            jobs.append(self._job(DataJob, workflow, min(seconds * scale, _LONGEST), [jobs[n] for n in set(parents)]))
        root = self._job(DataJobRoot, workflow, 0, jobs)  # after every job, so that it sees every result
        self.members.append([job.name for job in (*jobs, root)])
        self._current[index] = self._producer.enqueue(root)

    def _job(self, kind, workflow, seconds, dependencies):
        name = f"graph/{workflow.name}/{len(self.parents)}"
        self.parents[name] = [dependency.name for dependency in dependencies]
        return kind(Task(name, max(seconds, self._shortest)), name=name).after(*dependencies)


class Lanes:
    """Feeds each lane in turn a few runs on end, whose priorities tempt the later ones to overtake.

    They outrank the graphs, or they would wait behind those until the faults were over. But they keep to
    the graphs' pace, or on a crowded machine they would take every slot.
    """

    pause = 0.05

    def __init__(self, producer, random, count, graphs):
        self.order = defaultdict(list)
        self._producer = producer
        self._random = random
        self._count = count
        self._graphs = graphs
        self._turns = itertools.cycle(range(count))

    def begin(self):
        for _ in range(self._count):
            self.feed()

    def feed(self):
        if sum(map(len, self.order.values())) > self._graphs.seen_ended + 3 * self._count + _LEAD:
            return
        lane = f"lane-{next(self._turns)}"
        for _ in range(self._random.randint(1, 3)):
            name = f"{lane}/{len(self.order[lane])}"
            root = DataJobRoot(Task(name, self._random.uniform(SHORT, 0.06)), name=name)
            self._producer.enqueue(root, lane=lane, priority=self._random.randint(1, 2))
            self.order[lane].append(name)


class LimitedJobs:
    """Feeds batch after batch: slow jobs that press on the concurrency limits, then quick ones on the rate."""

    pause = 0.1

    def __init__(self, producer, random, graphs):
        self._producer = producer
        self._random = random
        self._graphs = graphs
        self._sent = 0
        self._last = None

    def begin(self):
        for seconds in [4 / RATE.n] * 5 + [SHORT] * 15:
            name, group = f"limited/{self._sent}", f"group-{self._random.randrange(3)}"
            root = DataJobRoot(Limited(name, seconds, group), name=name)
            self._last = self._producer.enqueue(root, group=group, priority=2)
            self._sent += 1

    def feed(self):
        if self._sent < self._graphs.seen_ended / 2 and self._producer.client.info(self._last).status.finished:
            self.begin()
