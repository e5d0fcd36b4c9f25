"""A drill: workers kept alive, loads kept fed, faults dealt at random moments, and the audit of it all."""

import contextlib
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import attrs

from tests.drills.audit import Audit, audit_schedule, audit_sharing
from tests.drills.audit_life import audit_endings, audit_follow_ups, audit_last_payloads, audit_snoozes, ending
from tests.drills.audit_limits import audit_concurrency, audit_permits, audit_rate
from tests.drills.backups import Backups, damage, store_path
from tests.drills.jobs import CLOSED, number_of
from tests.drills.lives import FOLLOW_UP
from tests.drills.orphans import survivors
from tests.drills.rogues import ROGUES
from tests.system.fleet import PATIENCE, wait_until
from tplqueue import CacheUnavailable, DuplicateKey, JobCancelled, JobFailed, RunNotFound
from tplqueue_adapters.schedules import read_schedules


@attrs.frozen
class Report:
    figures: dict
    violations: list


class Drill:
    def __init__(self, fleet, crew, producer, graphs, lanes, limited, lives, rogues):
        self._fleet = fleet
        self._client = fleet.client
        self._crew = crew
        self._producer = producer
        self._graphs = graphs
        self._lanes = lanes
        self._limited = limited
        self._lives = lives
        self._rogues = rogues
        self._revived = {}
        self._last_fault = 0
        self._violations = []
        self._file = store_path(fleet.cache_url)

    def run(self, faults, random):
        """Deal each of `faults`, which name the crew's methods or rogue jobs, let the work finish, and report."""
        began, dealt = time.monotonic(), Counter()
        self._crew.heal()
        with self._feeding():
            for fault in faults:
                if not self._let_work(random.uniform(0, 2 * self._graphs.size / len(faults))):
                    break
                getattr(self._rogues if fault in ROGUES else self._crew, fault)()
                dealt[f"faults: {fault.replace('_', ' ')}"] += 1
                self._last_fault = time.time()
            self._crew.heal()
        self._outlast_rogues()
        self._graphs.add(0)  # one graph meets a whole crew, however the faults fell
        self._close_schedule()
        while self._drain():
            self._violations += audit_permits(self._client.statistics().limits)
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

        loads = [self._lanes, self._graphs, self._limited, self._lives]
        if self._file:
            loads.append(Backups(self._file, self._fleet.journal, "producer"))
        for load in loads:
            load.begin()
        with ThreadPoolExecutor(len(loads)) as threads:
            feeders = [threads.submit(keep_fed, load) for load in loads]
            try:
                yield
            finally:
                over.set()
        for feeder in feeders:
            feeder.result()

    def _outlast_rogues(self):
        try:
            wait_until(lambda: self._crew.staff() or self._rogues.have_ended(), 2 * PATIENCE)
        except TimeoutError:
            self._violations.append("a rogue job never came to an end")
        leaky = [entry.pid for entry in self._fleet.journal.entries("leaked")]
        self._violations += [f"process {pid} leaked, and was not replaced" for pid in survivors(lambda: leaky)]
        self._crew.heal()

    def _close_schedule(self):
        now = self._client.now()
        try:
            wait_until(lambda: any((state.last_occasion or now) > now for state in read_schedules(self._client)))
        except TimeoutError:
            self._violations.append("the schedule stood still after the faults")
        self._fleet.open_gate(CLOSED)

    def _drain(self):
        """Wait until every run has ended, reviving each dead letter once. Return False if the work stands still."""
        seen, deadline = None, 0
        while True:
            self._crew.staff()
            statistics = self._client.statistics()
            dead_letters = [dead for dead in self._client.dead_letters() if self._is_new(dead)]
            for dead in dead_letters:
                with contextlib.suppress(DuplicateKey):  # a singleton waits for its successor
                    self._revive(dead)
            if not (statistics.runs or dead_letters):
                return True
            if statistics.succeeded != seen:
                seen, deadline = statistics.succeeded, time.monotonic() + PATIENCE
            elif time.monotonic() > deadline:
                self._violations.append(f"no job has succeeded for {PATIENCE} s, with {statistics}")
                self._crew.dismiss()
                return False
            time.sleep(0.2)

    def _is_new(self, dead):
        return dead.id not in self._revived and dead.name not in self._rogues.deadly

    def _revive(self, dead):
        if dead.name not in self._lives.doomed:
            for failure in dead.errors:
                self._fleet.journal.note("blamed", failure.name, error=str(failure.error))
        self._client.retry(dead.id)
        self._revived[dead.id] = dead.name

    def _audit(self):
        succeeded, lives = self._client.runs("succeeded", None), self._lives
        ticks = [run for run in succeeded if run.name.startswith("occasion/")]
        follow_ups = [run.name for run in succeeded if run.name.startswith(FOLLOW_UP)]
        allowed = lives.endings | dict.fromkeys(self._rogues.deadly, ("failed",))
        endings = {name: ending(self._client.info(self._producer.runs[name])) for name in allowed}
        apart = {name for name in endings if endings[name] != "succeeded"}
        runs = {**self._producer.runs, **{run.name: run.id for run in ticks}}
        runs = {name: run_id for name, run_id in runs.items() if name not in apart}
        self._violations += collect_results(self._client, self._fleet.journal, runs.items())
        lanes = [*self._lanes.order.values(), lives.singletons, sorted({run.name for run in ticks})]
        parents = {name: [] for name in runs} | self._graphs.parents
        entries = self._fleet.journal.entries()
        audit = Audit(entries, parents, lanes, [*apart, *follow_ups])
        limited = [e for e in entries if hasattr(e, "group") and not audit.may_be_stale(e)]
        deaths = Counter([*self._revived.values(), *(name for name in endings if endings[name] == "failed")])
        shared = audit.shared(self._graphs.members, self._crew.seat_of)
        (state,) = read_schedules(self._client)
        occasions = range(number_of(state.since) + 1, number_of(state.last_occasion or state.since) + 1)
        self._violations += [
            *audit.violations(),
            *audit_sharing(shared),
            *audit_concurrency(entries, limited),
            *audit_rate([start.time for start in limited]),
            *audit_snoozes(entries),
            *audit_endings(endings, allowed, entries),
            *audit_last_payloads(lives.changes, endings),
            *audit_follow_ups({name: deaths[name] for name in allowed}, follow_ups),
            *(damage(self._file) if self._file else []),
            *audit_schedule([int(run.name.partition("/")[2]) for run in ticks], state.skipped, occasions),
        ]
        events = Counter(entry.event for entry in entries)
        ended = Counter(endings.values())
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
            "starts before the last fault": sum(e.event == "start" and e.time < self._last_fault for e in entries),
            "starts cut short": events["start"] - events["end"],
            "leases lost by live workers": len({(e.name, e.worker) for e in entries if e.event == "lease lost"}),
            "stale starts after a thaw": len(audit.stale),
            "most starts of one job": max(map(len, audit.starts.values())),
            "most repeats after one death": max(audit.repeats().values(), default=0),
            "deaths of supervised processes": events["died"],
            "innocent dead letters": len(audit.blamed),
            "starts under limits": len(limited),
            "snoozes": events["snooze"],
            "runs expired": ended["expired"],
            "runs replaced": ended["replaced"],
            "singletons": len(lives.singletons),
            "follow-ups": len(follow_ups),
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
        except (JobFailed, JobCancelled) as error:
            yield f"{name} failed: {error}"
