"""A load of runs that snooze, expire, replace each other, share a key or fail, each timed to race with the workers."""

import contextlib
import itertools
import time
from datetime import timedelta

from tests.drills.jobs import SHORT, Approval, Doomed, FollowUp, Task
from tests.system.fleet import wait_until
from tplqueue import DataJobRoot

FOLLOW_UP = "follow-up/"
_LEAD = 20
_RACE = 0.04  # seconds: about what a worker takes to start a job


def follow_up_of(name):
    return DataJobRoot(FollowUp(FOLLOW_UP + name, SHORT), name=FOLLOW_UP + name)


class Lives:
    """Like lanes, these outrank the graphs but keep to their pace."""

    pause = 0.05

    def __init__(self, producer, random, fleet, graphs):
        self.endings = {}
        """The ways in which each run may end, by its name. Each of these has a follow-up."""
        self.doomed = set()
        self.changes = []
        """The runs of each debounce, in order."""
        self.singletons = []
        """The runs that got the singleton's key, in order."""
        self._producer = producer
        self._random = random
        self._fleet = fleet
        self._graphs = graphs
        self._numbers = itertools.count()
        self._steps = [self._approve, self._expire, self._debounce, self._run_singletons, self._fail]
        self._turns = itertools.cycle(self._steps)

    def begin(self):
        for step in self._steps:
            step()

    def feed(self):
        if len(self.endings) < _LEAD + self._graphs.seen_ended / 2:
            next(self._turns)()

    def _moment(self):
        return self._random.uniform(SHORT, _RACE)

    def _root(self, what, kind=Task):
        name = f"{what}-{next(self._numbers)}"
        return DataJobRoot(kind(name, self._moment()), name=name, priority=3)

    def _enqueue(self, root, *endings, **options):
        self._producer.enqueue(root, on_failure=follow_up_of(root.name), **options)
        self.endings[root.name] = endings
        return root.name

    def _approve(self):
        name = self._enqueue(self._root("approval", Approval), "succeeded")
        with contextlib.suppress(TimeoutError):
            wait_until((self._fleet.folder / f"{name}.asked").exists, 10 * _RACE)
        time.sleep(self._moment() - SHORT)
        self._fleet.open_gate(f"{name}.approved")
        self._producer.insist(name, lambda: self._producer.client.wake(self._producer.runs[name]))

    def _expire(self):
        """One run may just start in time, and another is held up in its lane until it is too late."""
        self._enqueue(self._root("urgent"), "succeeded", "expired", expires=self._moment())
        head, moment = self._root("head"), timedelta(seconds=_RACE)
        now = self._producer.insist(head.name, self._producer.client.now)
        self._enqueue(head, "succeeded", lane=head.name, at=now + 4 * moment)
        self._enqueue(self._root("late"), "expired", lane=head.name, expires=now + 3 * moment)

    def _debounce(self):
        options, names = {"key": f"debounce-{len(self.changes)}", "if_exists": "replace"}, []
        for delay in (60, self._moment(), 0, self._moment()):
            names.append(self._enqueue(self._root("change"), "succeeded", "replaced", delay=delay, **options))
            time.sleep(self._moment() / 2)
        self.changes.append(names)

    def _run_singletons(self):
        for _ in range(3):
            root, runs = self._root("singleton"), self._producer.runs
            run_id = self._producer.enqueue(root, key="singleton", key_until="finished")
            if self.singletons and run_id == runs[self.singletons[-1]]:
                del runs[root.name]
            else:
                self.singletons.append(root.name)
            time.sleep(self._moment())

    def _fail(self):
        self.doomed.add(self._enqueue(self._root("doomed", Doomed), "failed"))
