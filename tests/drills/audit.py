"""What a drill's journal must show. Each check yields the guarantees that it finds broken.

Handlers note `start` and `end`, with a mark for each execution. The drill notes its faults, the jobs that the cache
called `acknowledged` at the time, each job that was `blamed` as a dead letter, and afterwards each run's `result` and
each `lease lost` and each process that `died`, as a worker logged them.
"""

import itertools
import math
from collections import Counter, defaultdict

from tests.drills.jobs import LEASE, SHORT, SLOTS

_LOSSES_ALONE = 3
_REPEATS_A_SLOT = 2
_LATEST = 50  # the starts of a process that may count as its latest jobs
_STALLS = ("freeze", "gil held")
_DEATHS = ("kill", "kill process", "died")
_WRITE_LOCK = "kept SQLite's other writers waiting"


class Audit:
    """`parents` has every job whose enqueue returned, and `lanes` has lists of jobs that must go one by one.

    The jobs named in `apart` have no one result to give, and are audited elsewhere.
    """

    def __init__(self, entries, parents, lanes=(), apart=()):
        self._entries = entries
        self._apart = set(apart)
        self._lost = {(entry.name, entry.worker) for entry in entries if entry.event == "lease lost"}
        self._snoozed = {entry.mark for entry in entries if entry.event == "snooze"}
        self._last_seen = {entry.pid: entry.time for entry in entries if entry.event in ("start", "end")}
        self._stalled = self._met_with(*_STALLS)
        self._parents = parents
        self.starts = defaultdict(list)
        self._results = defaultdict(set)  # the marks that the cache gave out as a job's result
        self._ended = {}  # where in the journal each execution ended
        self.blamed = {entry.name for entry in entries if entry.event == "blamed"}
        # A dead letter leaves its lane, and its retry joins at the back.
        lanes = ([name for name in lane if name not in self.blamed] for lane in lanes)
        self._ahead = {later: earlier for lane in lanes for earlier, later in itertools.pairwise(lane)}
        for place, entry in enumerate(entries):
            if entry.event == "start":
                self.starts[entry.name].append(entry)
                for parent, mark in zip(parents.get(entry.name, ()), entry.inputs, strict=False):
                    self._results[parent].add(mark)
            elif entry.event == "end":
                self._ended[entry.name, entry.mark] = place
            elif entry.event == "result":
                self._results[entry.name].add(entry.mark)
        self.stale = []
        """The starts that a thawed worker made of jobs which were acknowledged while it was frozen."""

    def violations(self):
        checks = self._outcomes, self._order, self._reruns, self._doubles, self._repeats, self._blame, self._deaths
        return [violation for check in checks for violation in check()]

    def _met_with(self, *events):
        """Return the processes that any of these befell."""
        return {entry.worker for entry in self._entries if entry.event in events}

    def may_be_stale(self, start):
        """Whether an execution may have gone on without its lease."""
        is_suspect = start.pid in self._stalled or (start.name, start.pid) in self._lost
        return is_suspect and start.mark not in self._results[start.name]

    def _repeated(self):
        """Yield the executions that were neither acknowledged nor snoozed, and that no worker said it had lost."""
        for name, starts in self.starts.items():
            if self._results[name]:
                done = self._results[name] | self._snoozed
                yield from (s for s in starts if s.mark not in done and (name, s.pid) not in self._lost)

    def _ended_before(self, name, place):
        """Whether the acknowledged execution had. Another may end at any time, on a worker that lost the lease."""
        marks = self._results[name] or [start.mark for start in self.starts[name]]
        return any(self._ended.get((name, mark), place) < place for mark in marks)

    def _outcomes(self):
        for name in self._parents:
            if not self._ended_before(name, len(self._entries)):
                yield f"{name} was lost"
            elif len(self._results[name]) > 1:
                yield f"{name} was acknowledged with two different results"
        for name in self.starts:
            if name not in self._parents and name not in self._apart:
                yield f"{name} ran but is in no stored run"

    def _order(self):
        begun = set()
        for place, entry in enumerate(self._entries):
            if entry.event != "start":
                continue
            name, parents = entry.name, self._parents.get(entry.name, ())
            begun.add(name)
            if len(entry.inputs) != len(parents):
                yield f"{name} got {len(entry.inputs)} inputs from {len(parents)} dependencies"
            for parent in parents:
                if not self._ended_before(parent, place):
                    yield f"{name} started before its dependency {parent} had ended"
            if (ahead := self._ahead.get(name)) is not None and not self._ended_before(ahead, place):
                yield f"{name} {'overlapped' if ahead in begun else 'overtook'} {ahead} in its lane"

    def _reruns(self):
        """A freeze can fall between a slot's last look at its lease and the handler's first line. Nothing else can."""
        acknowledged, frozen, spare = {}, {}, Counter()
        for place, entry in enumerate(self._entries):
            names = ()
            if entry.event in _STALLS:
                frozen[entry.worker], spare[entry.worker] = place, SLOTS
            elif entry.event == "acknowledged":
                names = entry.names
            elif entry.event == "start":
                if entry.name in acknowledged:
                    was_open = spare[entry.pid] and frozen[entry.pid] < acknowledged[entry.name]
                    if was_open and entry.mark not in self._results[entry.name]:
                        spare[entry.pid] -= 1
                        self.stale.append(entry)
                    else:
                        yield f"{entry.name} ran again after it was acknowledged"
                ahead = self._ahead.get(entry.name)
                names = [name for name in (*self._parents.get(entry.name, ()), ahead) if name in self._parents]
            for name in names:
                if self._ended_before(name, place):
                    acknowledged.setdefault(name, place)

    def _doubles(self):
        """Every execution but the acknowledged one must have lost its lease, or the job was released twice."""
        dead, freed = self._met_with(*_DEATHS), self._met_with("kill process", "died")
        for start in self._repeated():
            # A dead process cannot say what it lost. But unless its supervisor freed it, its lease took time to end.
            free_at = self._last_seen[start.pid] if start.pid in freed else math.inf
            too_soon = min(start.time + LEASE / 4, free_at)
            others = (other for other in self.starts[start.name] if other is not start)
            if start.pid not in dead or any(start.time <= other.time < too_soon for other in others):
                yield f"{start.name} fired twice, with no lease lost"

    def repeats(self):
        """Count the jobs that ran again for each process that died, unless some of its latest jobs were short."""
        seconds = defaultdict(list)
        for entry in self._entries:
            if entry.event == "start":
                seconds[entry.pid].append(entry.seconds)
        bounded = {pid for pid in self._met_with(*_DEATHS) if min(seconds[pid][-_LATEST:], default=0) >= SHORT}
        return Counter(start.pid for start in self._repeated() if start.pid in bounded)

    def _repeats(self):
        for pid, count in self.repeats().items():
            if count > _REPEATS_A_SLOT * SLOTS:
                yield f"the death of process {pid} repeated {count} jobs, on {SLOTS} slots"

    def _blame(self):
        """A dead letter is fair only for a job that nobody could tell from one that kills its workers."""
        harmed = self._met_with(*_DEATHS, "freeze", "freeze supervisor", "silence")
        outages = [entry.time for entry in self._entries if entry.event in ("cut", "crash")]
        alone = defaultdict(list)
        for entry in self._entries:
            if entry.event == "start":
                alone[entry.name] = [*alone[entry.name], entry] if entry.alone else []
            elif entry.event == "blamed":
                starts = alone.pop(entry.name, [])
                if len(starts) < _LOSSES_ALONE:
                    yield f"{entry.name} became a dead letter after {len(starts)} starts alone: {entry.error}"
                elif not any(s.pid in harmed or any(0 < t - s.time < 2 * LEASE for t in outages) for s in starts):
                    yield f"{entry.name} became a dead letter, though no fault befell it: {entry.error}"

    def _deaths(self):
        """A process may die of the drill's signal or of a deadly job. One that stalls may be killed for it."""
        deadly = {s.pid for starts in self.starts.values() for s in starts if hasattr(s, "deadly")}
        doomed = deadly | self._met_with("kill process")
        for entry in self._entries:
            if entry.event != "died" or entry.worker in doomed or _WRITE_LOCK in entry.cause:
                continue
            if entry.worker not in self._stalled or "because" not in entry.cause:
                yield f"process {entry.worker} {entry.cause}, for no fault of the drill's"

    def shared(self, graphs, seat_of):
        """Return the graphs, each a list of names, in which every seat did a job that was acknowledged."""

        def seats(names):
            return {seat_of[s.pid] for name in names for s in self.starts[name] if s.mark in self._results[name]}

        return [names for names in graphs if seats(names) == set(seat_of.values())]


def audit_sharing(shared):
    if not shared:
        yield "there is no graph of which every worker did a share"


def audit_schedule(runs, skipped, occasions):
    """`runs` has the occasion of each of the schedule's stored runs, and `occasions` is the range that has passed."""
    for occasion, count in Counter(runs).items():
        if count > 1:
            yield f"occasion {occasion} fired {count} times"
        if occasion not in occasions:
            yield f"occasion {occasion} fired, but the cursor has not passed it"
    if not runs:
        yield "the schedule never fired"
    if len(runs) + skipped != len(occasions):
        yield f"{len(runs)} runs and {skipped} skipped do not add up to {len(occasions)} occasions"


def audit_server(log):
    yield from (f"the server logged {line}" for line in log.splitlines() if "deadlock detected" in line)
