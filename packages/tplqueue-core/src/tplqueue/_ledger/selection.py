"""Choosing the ready jobs that a worker is to lease: in their order, and within their limits."""

import itertools
import json
import math
from collections.abc import Mapping, Sequence

import attrs

from tplqueue._graph.limits import Concurrency, Limit, Rate
from tplqueue._graph.permits import UNGROUPED, Verdict, bucket_of
from tplqueue._ledger.lease_terms import SUSPECT_LOSSES
from tplqueue._ledger.limit_state import LimitState, line_name, permits_of
from tplqueue._ledger.notes import notes_of
from tplqueue._ledger.ready import SLOTS, Finder, Turns
from tplqueue._ledger.transitions import Ledger
from tplqueue.contracts.cache import Transaction
from tplqueue.contracts.rows import JobRow

_MOST_TURNS = 1_000  # that a worker remembers, since there may be any number of priorities


@attrs.frozen(kw_only=True)
class Demand:
    """What a worker has room for."""

    worker_id: str = ""
    most: int = 0
    free_slots: float = 0
    """How many of the jobs would start at once. The others would be prefetched."""
    payload_ids: Mapping[tuple[Limit, ...], Sequence[str]] = attrs.field(factory=dict)
    """By their limits."""
    turns: Turns = attrs.field(factory=dict)
    grouped: bool = True
    limits_rest: bool = False
    """Whether no job under a limit could start at the last look, and the worker knows of no change since."""
    expects_none: bool = False
    """Whether the last look left no job, and the worker knows of no change since."""
    suspects: bool = True
    lead: float = 0.0
    window: float = 0.0
    """A rate may give it a start that is from `lead` to `lead + window` seconds away."""


@attrs.define
class Selection:
    rows: list[JobRow] = attrs.field(factory=list)
    starts: dict[str, float] = attrs.field(factory=dict)
    """By job id, the cache's time at which a job under a rate is to start."""
    turns: Turns = attrs.field(factory=dict)
    saw_groups: bool = False
    left_none: bool = False
    """Whether it has taken every job that it saw, and had room for more."""
    has_expired: bool = False
    """Whether it passed over a job whose run the timers have yet to expire."""
    retry_at: float = math.inf
    """When more may be found, though nothing has changed."""
    rest_until: float = -math.inf
    """Until then no job under a limit can start, unless something changes."""
    rested: bool = False
    """Whether it did without a look at those jobs."""
    overdue: set[str] = attrs.field(factory=set)
    """Other queues in which a permit is held by a lease that is due, and which may have no worker left to end it."""


@attrs.define
class _Line:
    name: str
    limits: tuple[Limit, ...]
    permits: str | None
    closed_groups: set[str] = attrs.field(factory=set)


def select(ledger: Ledger, demand: Demand) -> Selection:
    """Choose jobs, after `settle`. Their limits are locked now, after every row that the transaction waits for."""
    freed = {name for row in ledger.let_go if row.permits for name in permits_of(row)}
    if demand.expects_none and ledger.let_go and not (ledger.readied or freed):
        # Outcomes do not wait for a look that will hardly find anything. It follows their commit.
        return Selection(turns=demand.turns, retry_at=-math.inf)
    transaction = ledger.transaction
    grouped = demand.grouped or any(row.group for row in ledger.readied)
    finder = Finder(transaction, ledger.queue, demand.turns, grouped, demand.suspects, ledger.rows)
    selection, selector = Selection(turns=demand.turns), None
    plain = demand.payload_ids.get((), ()) if demand.most else ()
    rows = finder.find(plain, demand.most, lock=True) if plain else []
    limited = {limits: ids for limits, ids in demand.payload_ids.items() if limits and demand.most}
    if limited_ids := [each for ids in limited.values() for each in ids]:
        # A look costs more for each group that is held back. Other jobs need not pay for that in every transaction.
        changed = (row.payload_id for row in itertools.chain(ledger.readied, ledger.let_go))
        selection.rested = demand.limits_rest and len(rows) >= demand.most and set(limited_ids).isdisjoint(changed)
        if selection.rested or not attrs.evolve(finder, floors={}).find(limited_ids, 1, lock=False):
            limited = {}
    if names := sorted(freed.union(limit.name for limits in limited for limit in limits)):
        transaction.lock_limits(names)
        selector = _Limits(LimitState(transaction, names), demand, selection)
    lines = dict(selector.find(finder, limits, ids) for limits, ids in limited.items()) if selector else {}
    rows = _unexpired(rows, transaction, selection)
    lines = {line: _unexpired(found, transaction, selection) for line, found in lines.items()}
    if selector is None and not finder.saw_groups:
        _take_plain(rows, demand, selection)
        selection.left_none = len(selection.rows) == len(rows) < demand.most
    else:
        _take_in_turns(finder, rows, lines, selector, demand, selection)
    selection.saw_groups = finder.saw_groups or (selection.rested and demand.grouped)
    if selector is not None:
        selector.conclude(ledger, freed)
    if not any(lines.values()):
        selection.rest_until = selection.retry_at
    return selection


def _would_start_its_run(row: JobRow) -> bool:
    return row.notes is not None and row.started_at is None and "first" in notes_of(row)


def _unexpired(rows: list[JobRow], transaction: Transaction, selection: Selection) -> list[JobRow]:
    left = [
        row
        for row in rows
        if row.expires_at is None or row.expires_at > transaction.now() or not _would_start_its_run(row)
    ]
    selection.has_expired |= len(left) < len(rows)
    return left


def _must_wait_for_a_slot(row: JobRow, demand: Demand, selection: Selection) -> bool:
    """A run that can expire or be replaced is not prefetched, since a lease starts it for good."""
    return len(selection.rows) >= demand.free_slots and _would_start_its_run(row)


def _take_plain(rows: list[JobRow], demand: Demand, selection: Selection) -> None:
    for row in rows:
        if row.notes is not None and _must_wait_for_a_slot(row, demand, selection):
            break
        row.permits = None
        selection.rows.append(row)
        if row.losses >= SUSPECT_LOSSES:  # a suspect has to run alone
            break


def _take_in_turns(
    finder: Finder,
    plain: list[JobRow],
    lines: Mapping[str, list[JobRow]],
    selector: "_Limits | None",
    demand: Demand,
    selection: Selection,
) -> None:
    """The turns at the slots say which line goes next, and that line's own turns say which of its jobs."""
    line_of = {row.payload_id: line for line, rows in lines.items() for row in rows}
    waiting = {line: iter(finder.in_order(rows, line)) for line, rows in lines.items()}
    turns: dict[tuple[str, int], str] = {}
    floors, closed = finder.floors, selector.closed if selector else ()
    for place in finder.in_order(itertools.chain(plain, *lines.values())):
        if any(place.priority < floor and name not in closed for name, floor in floors.items()):
            break
        line = line_of.get(place.payload_id, SLOTS)
        row = place if line == SLOTS else next(waiting[line])
        row.permits = None
        if _must_wait_for_a_slot(row, demand, selection):
            break
        if selector is not None and (admitted := selector.admit(row)) is not True:
            if admitted is None:
                break
            continue
        selection.rows.append(row)
        turns[line, row.priority], turns[SLOTS, row.priority] = row.group or "", place.group or ""
        if len(selection.rows) == demand.most or row.losses >= SUSPECT_LOSSES:
            break
    earlier = [item for item in selection.turns.items() if item[0] not in turns]
    selection.turns = dict([*earlier, *turns.items()][-_MOST_TURNS:])
    if selection.rows and any(name not in closed for name in floors):
        selection.retry_at = -math.inf


class _Limits:
    def __init__(self, state: LimitState, demand: Demand, selection: Selection) -> None:
        self._state = state
        self._demand = demand
        self._selection = selection
        self._lines: dict[str, _Line] = {}
        self._elsewhere: dict[str, float] = {}
        self.closed: set[str] = set()
        """The lines of which no more jobs can start, in any group."""

    def find(self, finder: Finder, own: tuple[Limit, ...], payload_ids: Sequence[str]) -> tuple[str, list[JobRow]]:
        """Return a line's name, with as many of its jobs as their limits might let through, and one more."""
        state, most = self._state, self._demand.most
        names = [limit.name for limit in own if isinstance(limit, Concurrency)]
        limits = tuple(map(state.strictest, own))
        line = _Line(line_name(finder.queue, payload_ids), limits, json.dumps(names) if names else None)
        self._lines.update(dict.fromkeys(payload_ids, line))
        self._elsewhere |= {name: state.slots_elsewhere(name, self._demand.worker_id) for name in names}
        by_group = {limit.name for limit in limits if limit.per_group}
        for (name, group), allowance in list(state.permits.allowances.items()):
            if group and name in by_group and (waiter := allowance.waiters.get(line.name)):
                self._ask(line, "" if group == UNGROUPED else group, waiter.priority)
        self.closed.discard(line.name)
        for limit in limits:
            if not limit.per_group and isinstance(limit, Rate):
                most = min(most, int(self._demand.window / limit.interval) + limit.burst + 1)
            elif not limit.per_group:
                most = min(most, max(0, limit.n - state.permits.of((limit.name, "")).held) + 1)
        rows = finder.find(payload_ids, most, lock=True, skip=line.closed_groups, line=line.name)
        if not rows:
            state.permits.leave(line.name, [limit for limit in limits if not limit.per_group], "")
        return line.name, rows

    def _ask(self, line: _Line, group: str, priority: int) -> Verdict:
        demand, selection = self._demand, self._selection
        verdict = self._state.permits.ask(
            line.name, line.limits, group, priority, self._state.now, demand.lead, demand.window
        )
        selection.retry_at = min(selection.retry_at, verdict.retry_at)
        if any(own for _, own in verdict.blocked_by):
            line.closed_groups.add(group)
        elif verdict.blocked_by:
            self.closed.add(line.name)
        return verdict

    def admit(self, row: JobRow) -> bool | None:
        """Take a job's permits if it can have them. `None` means that it is next, but must not be prefetched."""
        line, group, permits = self._lines.get(row.payload_id), row.group or "", self._state.permits
        if line is None:
            return True
        if line.name in self.closed or group in line.closed_groups:
            return False
        if (verdict := self._ask(line, group, row.priority)).blocked_by:
            if group in line.closed_groups:  # its jobs may have hidden other groups'
                self._selection.retry_at = -math.inf
            return False
        if len(self._selection.rows) >= self._demand.free_slots and any(
            limit.n - permits.of(bucket_of(limit, group)).held <= self._elsewhere[limit.name]
            or permits.of(bucket_of(limit, group)).waiters.keys() - {line.name}
            for limit in line.limits
            if isinstance(limit, Concurrency)
        ):
            return None  # another job could use the permit meanwhile
        permits.take(line.name, line.limits, group, verdict.start)
        row.permits = line.permits
        if any(isinstance(limit, Rate) for limit in line.limits):
            self._selection.starts[row.id] = verdict.start
        return True

    def conclude(self, ledger: Ledger, freed: set[str]) -> None:
        """Save the state, wake the queues that wait for a freed permit, and note the leases that hold permits up."""
        state, selection = self._state, self._selection
        state.save()
        blocked = [(name, queue) for (name, _), queue, _ in state.blocked()]
        taken = any(row.permits for row in selection.rows)
        for queue in {queue for name, queue in blocked if name in freed and not (taken and queue == ledger.queue)}:
            ledger.transaction.notify(queue)
        wanted = {name for name, queue in blocked if queue == ledger.queue}
        for row in state.holders if wanted else ():
            if row.queue != ledger.queue and row.due_at is not None and wanted.intersection(permits_of(row)):
                selection.retry_at = min(selection.retry_at, row.due_at)
                selection.overdue.update([row.queue] if row.due_at <= state.now else [])
