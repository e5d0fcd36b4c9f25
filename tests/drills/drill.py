"""A drill: workers kept alive, loads kept fed, faults dealt at random moments, and the audit of it all."""

import contextlib
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import attrs

from tests.drills.audit import Audit, audit_schedule, audit_sharing
from tests.drills.backups import Backups, damage, store_path
from tests.drills.crew import FAULTS
from tests.drills.jobs import CLOSED, number_of
from tests.system.fleet import PATIENCE, wait_until
from tplqueue import CacheUnavailable, JobFailed, RunNotFound
from tplqueue_adapters.schedules import read_schedules


@attrs.frozen
class Report:
    figures: dict
    violations: list


class Drill:
    def __init__(self, fleet, crew, producer, graphs, lanes):
        self._fleet = fleet
        self._client = fleet.client
        self._crew = crew
        self._producer = producer
        self._graphs = graphs
        self._lanes = lanes
        self._violations = []
        self._file = store_path(fleet.cache_url)

    def run(self, faults, random):
        """Deal each of `faults`, which name the crew's methods, let the work finish, and report."""
        began, dealt = time.monotonic(), Counter()
        self._crew.heal()
        with self._feeding():
            for fault in faults:
                if not self._let_work(random.uniform(0, 2 * self._graphs.size / len(faults))):
                    break
                getattr(self._crew, fault)()
                dealt[f"faults: {fault}"] += 1
            self._crew.heal()
        self._graphs.add(0)  # one graph meets a whole crew, however the faults fell
        self._close_schedule()
        while self._drain():
            self._crew.dismiss()
            if not self._client.statistics().runs:  # or else a last occasion was on its way
                break
        figures = dict(sorted(dealt.items())) | self._audit()
        return Report(figures | {"seconds": round(time.monotonic() - began)}, self._crew.violations + self._violations)

    def _let_work(self, jobs):
        """Count the gap between faults in jobs. By the clock, a slow machine would do them all after the last one."""
        goal = self._graphs.ended() + jobs
        try:
            return wait_until(lambda: self._crew.staff() or self._graphs.ended() >= goal, 2 * PATIENCE)
        except TimeoutError:
            self._violations.append("the graphs stood still between two faults")
            return False

    @contextlib.contextmanager
    def _feeding(self):
        over = threading.Event()

        def keep_fed(load):
            while not over.wait(load.pause):
                with contextlib.suppress(CacheUnavailable):
                    load.feed()

        loads = [self._lanes, self._graphs]
        if self._file:
            loads.append(Backups(self._file, self._fleet.journal, "producer"))
        for load in loads:
            load.begin()
        with ThreadPoolExecutor() as threads:
            feeders = [threads.submit(keep_fed, load) for load in loads]
            try:
                yield
            finally:
                over.set()
        for feeder in feeders:
            feeder.result()

    def _close_schedule(self):
        now = self._client.now()
        try:
            wait_until(lambda: any((state.last_occasion or now) > now for state in read_schedules(self._client)))
        except TimeoutError:
            self._violations.append("the schedule stood still after the faults")
        self._fleet.open_gate(CLOSED)

    def _drain(self):
        """Wait until every run has succeeded, reviving dead letters. Return False if the work stands still."""
        seen, deadline, revived = None, 0, set()
        while True:
            self._crew.staff()
            statistics = self._client.statistics()
            dead_letters = [dead for dead in self._client.dead_letters() if dead.id not in revived]
            for dead in dead_letters:
                for failure in dead.errors:
                    self._fleet.journal.note("blamed", failure.name, error=str(failure.error))
                self._client.retry(dead.id)
                revived.add(dead.id)
            if not (statistics.runs or dead_letters):
                return True
            if statistics.succeeded != seen:
                seen, deadline = statistics.succeeded, time.monotonic() + PATIENCE
            elif time.monotonic() > deadline:
                self._violations.append(f"no job has succeeded for {PATIENCE} s, with {statistics}")
                self._crew.dismiss()
                return False
            time.sleep(0.2)

    def _audit(self):
        ticks = [run for run in self._client.runs("succeeded", None) if run.name.startswith("occasion/")]
        runs = [*self._producer.runs.items(), *((run.name, run.id) for run in ticks)]
        self._violations += collect_results(self._client, self._fleet.journal, runs)
        lanes = [*self._lanes.order.values(), sorted({run.name for run in ticks})]
        parents = self._graphs.parents | {name: [] for lane in lanes for name in lane}
        entries = self._fleet.journal.entries()
        audit = Audit(entries, parents, lanes)
        shared = audit.shared(self._graphs.members, self._crew.seat_of)
        (state,) = read_schedules(self._client)
        occasions = range(number_of(state.since) + 1, number_of(state.last_occasion or state.since) + 1)
        self._violations += [
            *audit.violations(),
            *audit_sharing(shared),
            *(damage(self._file) if self._file else []),
            *audit_schedule([int(run.name.partition("/")[2]) for run in ticks], state.skipped, occasions),
        ]
        events = Counter(entry.event for entry in entries)
        last_fault = max((entry.time for entry in entries if entry.event in FAULTS), default=0)
        return {
            "graphs": len(self._graphs.members),
            "graphs that all workers shared": len(shared),
            "lanes": len(self._lanes.order),
            "runs in lanes": sum(map(len, self._lanes.order.values())),
            "enqueues that met an outage": len(self._producer.interrupted),
            "occasions": len(occasions),
            "occasions run": len(ticks),
            "occasions skipped": state.skipped,
            "jobs": len(parents),
            "starts": events["start"],
            "starts before the last fault": sum(e.event == "start" and e.time < last_fault for e in entries),
            "starts cut short": events["start"] - events["end"],
            "leases lost by live workers": len({(e.name, e.worker) for e in entries if e.event == "lease lost"}),
            "stale starts after a thaw": len(audit.stale),
            "most starts of one job": max(map(len, audit.starts.values())),
            "dead letters": len(audit.blamed),
            "backups in workers": events["backup in a worker"],
            "backups in the producer": events["backup in a producer"],
        }


def collect_results(client, journal, runs):
    """Note the result of each run, given as its name and id, and yield what is wrong with those that have none."""
    for name, run_id in runs:
        try:
            journal.note("result", name, mark=client.result(run_id, timeout=0))
        except RunNotFound:
            yield f"{name} is not in the store, though its enqueue returned"
        except TimeoutError:
            yield f"{name} is stranded"
        except JobFailed as error:
            yield f"{name} failed: {error}"
