"""Choosing the ready jobs that a worker is to lease: in their order, and within their limits."""

import json
import math
from collections.abc import Mapping, Sequence

import attrs

from tplqueue._graph.limits import Concurrency, Limit, Rate
from tplqueue._graph.permits import UNGROUPED, Verdict, bucket_of
from tplqueue._ledger.limit_state import LimitState, line_name, permits_of
from tplqueue._ledger.ready import Finder
from tplqueue._ledger.transitions import SUSPECT_LOSSES, Ledger
from tplqueue.contracts.rows import JobRow


@attrs.frozen(kw_only=True)
class Demand:
    """What a worker has room for."""

    worker_id: str = ""
    most: int = 0
    free_slots: float = 0
    """How many of the jobs would start at once. The others would be prefetched."""
    payload_ids: Mapping[tuple[Limit, ...], Sequence[str]] = attrs.field(factory=dict)
    """By their limits."""
    turn: str = ""
    grouped: bool = True
    suspects: bool = True
    lead: float = 0.0
    window: float = 0.0
    """A rate may give it a start that is from `lead` to `lead + window` seconds away."""


@attrs.define
class Selection:
    rows: list[JobRow] = attrs.field(factory=list)
    starts: dict[str, float] = attrs.field(factory=dict)
    """By job id, the cache's time at which a job under a rate is to start."""
    turn: str = ""
    saw_groups: bool = False
    retry_at: float = math.inf
    """When more may be found, though nothing has changed."""
    overdue: set[str] = attrs.field(factory=set)
    """Other queues in which a permit is held by a lease that is due, and which may have no worker left to end it."""


@attrs.define
class _Line:
    name: str
    limits: tuple[Limit, ...]
    permits: str | None
    is_closed: bool = False
    closed_groups: set[str] = attrs.field(factory=set)


def select(ledger: Ledger, demand: Demand) -> Selection:
    """Choose jobs, after `settle`. Their limits are locked now, after every row that the transaction waits for."""
    transaction = ledger.transaction
    grouped = demand.grouped or any(row.group for row in ledger.readied)
    finder = Finder(transaction, ledger.queue, demand.turn, grouped, demand.suspects, ledger.rows)
    limited = {limits: ids for limits, ids in demand.payload_ids.items() if limits and demand.most}
    if limited and not finder.find([each for ids in limited.values() for each in ids], 1, lock=False):
        limited = {}
    finder.floor, selection, selector = -math.inf, Selection(turn=demand.turn), None
    freed = {name for row in ledger.let_go if row.permits for name in permits_of(row)}
    if names := sorted(freed.union(limit.name for limits in limited for limit in limits)):
        transaction.lock_limits(names)
        selector = _Limits(LimitState(transaction, names), demand, selection)
    plain = demand.payload_ids.get((), ()) if demand.most else ()
    rows = finder.find(plain, demand.most, lock=True) if plain else []
    if selector is not None:
        rows += [row for limits, ids in limited.items() for row in selector.find(finder, limits, ids)]
    for row in finder.in_order(rows) if limited or finder.saw_groups else rows:
        row.permits = None
        if selector is not None and (admitted := selector.admit(row)) is not True:
            if admitted is None:
                break
            continue
        selection.rows.append(row)
        if len(selection.rows) == demand.most or row.losses >= SUSPECT_LOSSES:  # a suspect has to run alone
            break
    if selection.rows:
        selection.turn = selection.rows[-1].group or ""
    selection.saw_groups = finder.saw_groups
    if finder.floor > -math.inf and selection.rows:
        selection.retry_at = -math.inf
    if selector is not None:
        selector.conclude(ledger, freed)
    return selection


class _Limits:
    def __init__(self, state: LimitState, demand: Demand, selection: Selection) -> None:
        self._state = state
        self._demand = demand
        self._selection = selection
        self._lines: dict[str, _Line] = {}
        self._elsewhere: dict[str, float] = {}

    def find(self, finder: Finder, own: tuple[Limit, ...], payload_ids: Sequence[str]) -> list[JobRow]:
        """Find as many of some payload ids' jobs as their limits might let through, and one more."""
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
        line.is_closed = False
        for limit in limits:
            if not limit.per_group and isinstance(limit, Rate):
                most = min(most, int(self._demand.window / limit.interval) + limit.burst + 1)
            elif not limit.per_group:
                most = min(most, max(0, limit.n - state.permits.of((limit.name, "")).held) + 1)
        rows = finder.find(payload_ids, most, lock=True, skip=line.closed_groups)
        if not rows:
            state.permits.leave(line.name, [limit for limit in limits if not limit.per_group], "")
        return rows

    def _ask(self, line: _Line, group: str, priority: int) -> Verdict:
        demand, selection = self._demand, self._selection
        verdict = self._state.permits.ask(
            line.name, line.limits, group, priority, self._state.now, demand.lead, demand.window
        )
        selection.retry_at = min(selection.retry_at, verdict.retry_at)
        if any(own for _, own in verdict.blocked_by):
            line.closed_groups.add(group)
        elif verdict.blocked_by:
            line.is_closed = True
        return verdict

    def admit(self, row: JobRow) -> bool | None:
        """Take a job's permits if it can have them. `None` means that it is next, but must not be prefetched."""
        line, group, permits = self._lines.get(row.payload_id), row.group or "", self._state.permits
        if line is None:
            return True
        if line.is_closed or group in line.closed_groups:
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
