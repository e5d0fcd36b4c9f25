"""One transaction of a worker: record what has happened, act on what is due, and lease what is next."""

import math
import operator
import time
from collections.abc import Sequence

import attrs

from tplqueue._ledger.encoding import edges_of
from tplqueue._ledger.notes import notes_of
from tplqueue._ledger.pauses import Pauses, read_pauses
from tplqueue._ledger.reports import Report, ReportKind
from tplqueue._ledger.selection import Demand, Selection, select
from tplqueue._ledger.transitions import HELD_STAGES, TIMED_STAGES, Ledger
from tplqueue._ledger.waiting import arrive, concerned_by, expire, wake
from tplqueue.contracts.cache import Transaction
from tplqueue.contracts.rows import JobKey, JobRow, Stage

_MOST_TIMERS = 500
_TIMED_BUT_NOT_HELD = [stage for stage in TIMED_STAGES if stage not in HELD_STAGES]
_NO_DEMAND, _NO_PAUSES = Demand(), Pauses()
_ENDINGS = (ReportKind.SUCCEEDED, ReportKind.FAILED)
_likeness = operator.attrgetter(
    "kind", "row.stage", "row.size", "row.notes", "history", "attempts", "progress", "result_of"
)


@attrs.define
class Request:
    """What a worker brings to a transaction."""

    queue: str
    reports: Sequence[Report] = ()
    cancels: Sequence[str] = ()
    wakes: Sequence[str] = ()
    checks: Sequence[JobRow] = ()
    """Leases to look at, in case they are lost or their runs cancelled."""
    timers: bool = False
    takeovers: bool = True
    """Whether the timers include those of leases."""
    demand: Demand = _NO_DEMAND
    pauses: Pauses = _NO_PAUSES
    """As last read. They are read again with the timers."""
    token: str = ""
    lease: float = 0.0


@attrs.define
class Response:
    """What a worker takes from a transaction, once it has committed."""

    ledger: Ledger
    pauses: Pauses
    lost: list[JobRow] = attrs.field(factory=list)
    cancelled: set[str] = attrs.field(factory=set)
    woken: dict[str, float] = attrs.field(factory=dict)
    """By job id, when leased jobs were last woken."""
    selection: Selection = attrs.field(factory=Selection)
    clock_offset: float = 0.0
    """What turns the cache's time into the monotonic clock's."""
    next_timer: float = math.inf
    """Seconds until a row that it saw is due."""


def transact(transaction: Transaction, request: Request) -> Response:
    """Do all that a request asks for."""
    ledger, reports = Ledger(transaction, request.queue), request.reports
    response = Response(ledger, read_pauses(transaction, request.queue) if request.timers else request.pauses)
    due = _find_due(transaction, request, response) if request.timers else []
    asked = [(run_id, 0) for run_id in (*request.cancels, *request.wakes)]
    roots = transaction.get(asked, lock=False) if asked else []
    if concerned := [*(report.row for report in reports), *due, *concerned_by(ledger, due), *roots]:
        if not (due or roots) and _are_lone_successes(reports):
            ledger.trust(concerned)
        else:
            ledger.lock(concerned, _dependents(reports))
        for run_id in request.cancels:
            ledger.cancel(run_id)
        response.lost += [report.row for report in reports if not ledger.record(report)]
        for run_id in request.wakes:
            if (root := ledger.rows.get((run_id, 0))) is not None:
                wake(ledger, root)
        for seen in sorted(due, key=lambda row: row.sequence):
            if (row := ledger.rows.get((seen.run_id, seen.number))) is None:
                continue
            if row.stage is Stage.ARRIVED:
                arrive(ledger, row)
            elif row.number or not expire(ledger, row):
                ledger.fire((row.run_id, row.number))
        ledger.settle()
        now = transaction.now()
        for row in ledger.rows.values():
            if row.cancelled:
                response.cancelled.add(row.run_id)
            if request.wakes and (woken := notes_of(row).get("woken")):
                response.woken[row.id] = woken
            if row.finished_at is None:
                times = (row.due_at or math.inf, (not row.number and row.expires_at) or math.inf)
                response.next_timer = min(response.next_timer, min(times) - now)
    if request.checks:
        _check(transaction, request.checks, response)
    response.selection = selection = select(ledger, _unpaused(request.demand, response.pauses))
    if selection.has_expired:
        response.next_timer = 0
    if selection.rows:
        ledger.lease(selection.rows, request.token, request.lease)
    if selection.starts or selection.retry_at != math.inf:
        response.clock_offset = time.monotonic() - transaction.now()
    ledger.finish()
    return response


def _unpaused(demand: Demand, pauses: Pauses) -> Demand:
    if pauses == _NO_PAUSES:
        return demand
    left = {limits: [each for each in ids if not pauses.stop(each)] for limits, ids in demand.payload_ids.items()}
    return attrs.evolve(demand, payload_ids={limits: ids for limits, ids in left.items() if ids})


def _dependents(reports: Sequence[Report]) -> list[JobKey]:
    """Name the jobs that these endings will release, as far as their rows tell, to lock them in the same trip."""
    ended = (report.row for report in reports if report.row.edges and report.kind in _ENDINGS)
    return [(row.run_id, number) for row in ended for number, _ in edges_of(row.edges)[1]]


def _are_lone_successes(reports: Sequence[Report]) -> bool:
    """Whether they all end, alike, runs of one job. No other job depends on those.

    A transaction that took such rows on trust and then failed has left them ended, so the next one reads them.
    """
    kinds = set(map(_likeness, reports))
    return len(kinds) == 1 and kinds.pop()[:5] == (ReportKind.SUCCEEDED, Stage.LEASED, 1, None, ())


def went_through(transaction: Transaction, response: Response) -> bool:
    """Whether a transaction whose commit raised has left a trace that only it could. If not, it is safe to repeat."""
    granted = {(row.run_id, row.number): row.token for row in response.selection.rows}
    let_go = {(row.run_id, row.number): row.token for row in response.ledger.let_go}
    for row in transaction.get(list(granted | let_go), lock=False):
        key = (row.run_id, row.number)
        ended = row.token == let_go.get(key) and row.stage not in HELD_STAGES
        if row.token is not None and (ended or row.token == granted.get(key)):
            return True
    return False


def _find_due(transaction: Transaction, request: Request, response: Response) -> list[JobRow]:
    now, queue = transaction.now(), request.queue
    stages = []
    for row in transaction.timed(queue, TIMED_STAGES if request.takeovers else _TIMED_BUT_NOT_HELD, None, 1):
        wait = 0.0 if row.stage is Stage.ARRIVED or row.due_at is None else row.due_at - now
        response.next_timer = min(response.next_timer, wait)  # when it is due, look again at once for the next
        if wait <= 0:
            stages.append(row.stage)
    expiries = [root.expires_at or 0 for root in transaction.expiring(queue, None, 1)]
    response.next_timer = min(response.next_timer, min(expiries, default=math.inf) - now)
    # An arrival is due whatever its time says, or a clock that stepped back would stall its lane.
    due = transaction.timed(queue, [Stage.ARRIVED], None, _MOST_TIMERS) if Stage.ARRIVED in stages else []
    due += transaction.due(queue, now, _MOST_TIMERS) if Stage.DELAYED in stages else []
    due += transaction.expiring(queue, now, _MOST_TIMERS) if expiries and expiries[0] <= now else []
    others = [stage for stage in stages if stage not in (Stage.ARRIVED, Stage.DELAYED)]
    return due + transaction.timed(queue, others, now, _MOST_TIMERS) if others else due


def _check(transaction: Transaction, leased: Sequence[JobRow], response: Response) -> None:
    keys = {key for row in leased for key in ((row.run_id, 0), (row.run_id, row.number))}
    found = {(row.run_id, row.number): row for row in transaction.get(sorted(keys), lock=False)}
    response.cancelled.update(row.run_id for row in found.values() if row.cancelled)
    for row in leased:
        current = found.get((row.run_id, row.number))
        if current is None or current.token != row.token:
            response.lost.append(row)
        elif woken := notes_of(current).get("woken"):
            response.woken[row.id] = woken
