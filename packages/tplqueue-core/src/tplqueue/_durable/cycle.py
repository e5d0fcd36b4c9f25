"""One transaction of a worker: record what has happened, act on what is due, and lease what is next."""

import math
from collections.abc import Callable, Mapping, Sequence

import attrs

from tplqueue._durable.leases import Lease
from tplqueue._durable.ledger import HELD_STAGES, TIMED_STAGES, Ledger
from tplqueue._durable.outcomes import Outcome, read_outcomes
from tplqueue._durable.packing import payload_of
from tplqueue._durable.reports import Report
from tplqueue._durable.shortcut import record_unread
from tplqueue._plugins.handlers import Handler
from tplqueue.contracts.cache import Transaction
from tplqueue.contracts.rows import BlobKey, JobKey, JobRow, Stage

_MOST_TIMERS = 500


@attrs.define
class Request:
    """What a worker brings to a cycle."""

    queue: str
    reports: Sequence[Report] = ()
    cancels: Sequence[str] = ()
    checks: Sequence[JobRow] = ()
    """Leases to look at, in case they are lost or their runs cancelled."""
    hopeful: bool = True
    """Whether to try the shortcut."""
    timers: bool = False
    wanted: int = 0
    handlers: Mapping[str, Handler] = attrs.field(factory=dict)
    token: str = ""
    lease: float = 0.0
    suspects: bool = True
    """Whether to lease jobs that have to run alone."""
    followed: Callable[[str], int] | None = None
    """For a run's id, how many of its jobs' outcomes someone in this process waits for."""


@attrs.define
class Response:
    """What a worker takes from a cycle, once it has committed."""

    ledger: Ledger
    lost: list[JobRow] = attrs.field(factory=list)
    cancelled: set[str] = attrs.field(factory=set)
    grants: list[Lease] = attrs.field(factory=list)
    outcomes: list[Outcome] = attrs.field(factory=list)
    next_timer: float = math.inf
    """Seconds until a row that this cycle saw is due."""


def run_cycle(transaction: Transaction, request: Request) -> Response:
    """Do all that a request asks for."""
    ledger = Ledger(transaction, request.queue)
    response = Response(ledger)
    due = _find_due(transaction, request.queue, response) if request.timers else []
    roots = transaction.get([(run_id, 0) for run_id in request.cancels], lock=False) if request.cancels else []
    concerned = [*(report.row for report in request.reports), *due, *roots]
    if concerned and not (request.hopeful and not due and not roots and record_unread(ledger, request.reports)):
        ledger.lock_runs({row.run_id: row.lane for row in concerned})
        ledger.load([(row.run_id, row.number) for row in concerned if row.number])
        for root in roots:
            ledger.cancel(root.run_id)
        response.lost += [report.row for report in request.reports if not ledger.record(report)]
        for row in due:
            ledger.fire((row.run_id, row.number))
        ledger.settle()
        now = transaction.now()
        for row in ledger.rows.values():
            if row.cancelled:
                response.cancelled.add(row.run_id)
            if row.due_at is not None and row.finished_at is None:
                response.next_timer = min(response.next_timer, row.due_at - now)
    if request.checks:
        _check(transaction, request.checks, response)
    if request.wanted:
        rows = ledger.lease(list(request.handlers), request.wanted, request.token, request.lease, request.suspects)
        response.grants = _grants(transaction, rows) if rows else []
    if request.followed is not None:
        roots = [row for row in ledger.ended if not row.number]
        if followed := [(root.run_id, number) for root in roots for number in range(request.followed(root.run_id))]:
            response.outcomes = read_outcomes(transaction, _rows(ledger, followed))
    ledger.finish()
    return response


def went_through(transaction: Transaction, response: Response) -> bool:
    """Whether a cycle whose commit raised has left a trace that only it could. If not, it is safe to repeat."""
    granted = {(grant.row.run_id, grant.row.number): grant.row.token for grant in response.grants}
    let_go = {(row.run_id, row.number): row.token for row in response.ledger.let_go}
    for row in transaction.get(list(granted | let_go), lock=False):
        key = (row.run_id, row.number)
        ended = row.token == let_go.get(key) and row.stage not in HELD_STAGES
        if row.token is not None and (ended or row.token == granted.get(key)):
            return True
    return False


def _find_due(transaction: Transaction, queue: str, response: Response) -> list[JobRow]:
    now = transaction.now()
    stages = []
    for row in transaction.timed(queue, TIMED_STAGES, None, 1):
        wait = 0.0 if row.stage is Stage.ARRIVED or row.due_at is None else row.due_at - now
        response.next_timer = min(response.next_timer, wait)  # when it is due, look again at once for the next
        if wait <= 0:
            stages.append(row.stage)
    # An arrival is due whatever its time says, or a clock that stepped back would stall its lane.
    due = transaction.timed(queue, [Stage.ARRIVED], None, _MOST_TIMERS) if Stage.ARRIVED in stages else []
    others = [stage for stage in stages if stage is not Stage.ARRIVED]
    return due + transaction.timed(queue, others, now, _MOST_TIMERS) if others else due


def _check(transaction: Transaction, leased: Sequence[JobRow], response: Response) -> None:
    keys = {key for row in leased for key in ((row.run_id, 0), (row.run_id, row.number))}
    found = {(row.run_id, row.number): row for row in transaction.get(sorted(keys), lock=False)}
    response.cancelled.update(row.run_id for row in found.values() if row.cancelled)
    for row in leased:
        current = found.get((row.run_id, row.number))
        if current is None or current.token != row.token:
            response.lost.append(row)


def _grants(transaction: Transaction, rows: list[JobRow]) -> list[Lease]:
    keys: list[BlobKey] = [(row.run_id, row.number, "payload") for row in rows if row.payload is None]
    blobs = transaction.read(keys) if keys else {}
    return [Lease(row, payload_of(row, blobs)) for row in rows]


def _rows(ledger: Ledger, keys: Sequence[JobKey]) -> list[JobRow]:
    """Fetch finished rows, without locking them."""
    missing = [key for key in keys if key not in ledger.rows]
    at_hand = [ledger.rows[key] for key in keys if key in ledger.rows]
    return at_hand + ledger.transaction.get(missing, lock=False) if missing else at_hand
