"""Reading rows into records. Nothing here locks or writes."""

import json
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import get_args

import attrs

from tplqueue._client.info import CacheStatistics, JobInfo, Obstacle, RunInfo, RunState, RunSummary, WorkerInfo
from tplqueue._client.obstacles import Obstacles
from tplqueue._graph import rules
from tplqueue._graph.job import moment
from tplqueue._ledger.encoding import edges_of, options_of, read_edges
from tplqueue._ledger.notes import notes_of
from tplqueue._ledger.outcomes import name_of, status_at, status_of, unpack_error
from tplqueue._ledger.ready import Finder
from tplqueue._ledger.transitions import DEAD_STAGES, HELD_STAGES
from tplqueue._observe.events import Progress
from tplqueue.contracts.cache import Transaction
from tplqueue.contracts.rows import BlobKey, JobRow, Stage
from tplqueue.contracts.status import JobStatus
from tplqueue.contracts.values import unknown

MOST_LISTED = 1_000
_FEW = 10  # ready jobs, which tell why a large run stands still
_SPREAD = 10
_MOST_GROUPS = 100
_WIDEST_FAN_OUT = 25_000  # ready jobs that a list of runs reads past; a cache's finder cannot skip them
_LATEST = datetime(9999, 1, 1, tzinfo=UTC).timestamp()  # a delay may be longer than a datetime can tell
_NOTABLE = (*HELD_STAGES, Stage.DELAYED, Stage.FAILED)
_ENDED = {"succeeded": (Stage.SUCCEEDED,), "failed": DEAD_STAGES, "cancelled": (Stage.CANCELLED,)}


def sample(transaction: Transaction, root: JobRow, limit: int | None) -> list[JobRow]:
    """Return a run's rows by number: the first `limit`, as many again that run or have failed, and a few ready."""
    if root.size == 1:
        return [root]
    rows = transaction.of_run(root.run_id, list(Stage), limit)
    if limit is not None and root.size > limit:
        last = rows[-1].number if rows else 0
        ready = transaction.of_run(root.run_id, [Stage.READY], min(limit, _FEW))
        later = {row.number: row for row in (*ready, *transaction.of_run(root.run_id, _NOTABLE, limit))}
        rows += [later[number] for number in sorted(later) if number > last]
    return rows


def outlined(transaction: Transaction, rows: Sequence[JobRow]) -> list[JobRow]:
    """Add to a sample a few jobs of each stage that leads to the root, since a fan-out may have crowded them out."""
    root, found = rows[0], {row.number: row for row in rows}
    frontier, reached, followed = [root], {0}, Counter[str]()
    while frontier and len(rows) < root.size and len(reached) < MOST_LISTED:
        numbers = {row.replacement for row in frontier if row.replacement is not None}
        for inputs, _ in map(edges_of, read_edges(transaction, frontier)):
            numbers.update(inputs[:: len(inputs) // _SPREAD + 1], inputs[-_SPREAD:])
        fresh = transaction.get([(root.run_id, n) for n in sorted(numbers - reached)[:MOST_LISTED]], lock=False)
        reached |= numbers
        frontier = []
        for row in fresh:
            found.setdefault(row.number, row)
            followed[row.payload_id] += 1
            if followed[row.payload_id] <= _SPREAD:
                frontier.append(row)
    return [found[number] for number in sorted(found)]


def run_info(transaction: Transaction, root: JobRow) -> RunInfo:
    """Describe a run, at a cost in memory that does not grow with its size."""
    rows = sample(transaction, root, MOST_LISTED)
    payloads: dict[str, Counter[JobStatus]] = {}
    if root.size > MOST_LISTED:
        for tally in transaction.tally(root.queue, root.run_id):
            payloads.setdefault(tally.payload_id or "", Counter())[status_at(tally.stage)] += tally.jobs
    else:
        for row in rows:
            payloads.setdefault(row.payload_id, Counter())[status_of(row)] += 1
    counts = sum(payloads.values(), Counter[JobStatus]())
    failed: list[BlobKey] = [
        (r.run_id, r.number, "error") for r in rows if r.stage is Stage.FAILED and r.source is None
    ]
    errors = transaction.read(failed[:MOST_LISTED]) if failed else {}
    if root.finished_at is not None:
        status = rules.run_status(status_at(root.stage))
    else:
        begun = counts.keys() - {JobStatus.STORED} or any(row.attempts for row in rows)
        status = JobStatus.RUNNING if begun else JobStatus.STORED
    return RunInfo(
        id=root.run_id,
        queue=root.queue,
        name=name_of(root),
        payload_id=root.payload_id,
        status=status,
        counts=counts,
        payloads=payloads,
        progress={row.id: progress for row in rows if (progress := _progress(row)) is not None},
        errors=tuple(unpack_error(errors[key]) for key in failed if key in errors),
        lane=root.lane,
        group=root.group,
        cancel_reason=notes_of(root).get("reason"),
        successor=notes_of(root).get("successor"),
        expires_at=moment(root.expires_at and min(root.expires_at, _LATEST)),
        priority=root.priority,
        key=options_of(root).get("key"),
        enqueued_at=datetime.fromtimestamp(root.enqueued_at, UTC),
        finished_at=moment(root.finished_at),
    )


def job_infos(transaction: Transaction, root: JobRow, rows: Sequence[JobRow]) -> list[JobInfo]:
    """Describe some of a run's jobs."""
    blobs = transaction.read([(row.run_id, row.number, "error") for row in rows if _has_error(row)])
    obstacles = _obstacles(transaction, root.queue)
    ids = {row.number: row.id for row in rows}
    infos = []
    for row, edges in zip(rows, read_edges(transaction, rows), strict=True):
        inputs = [*edges_of(edges)[0], row.replacement]
        error = blobs.get((row.run_id, row.number, "error"))
        obstacle = obstacles.of(row, root)
        infos.append(
            JobInfo(
                id=row.id,
                run_id=row.run_id,
                name=name_of(row),
                payload_id=row.payload_id,
                status=status_of(row),
                attempts=row.attempts,
                dependencies=tuple(ids[number] for number in inputs if number in ids),
                waits_for=obstacle,
                limit=obstacles.limit_on(row) if obstacle == "limit" else None,
                group=row.group,
                snoozes=notes_of(row).get("snoozes", 0),
                progress=_progress(row),
                error=None if error is None else unpack_error(error),
                enqueued_at=datetime.fromtimestamp(row.enqueued_at, UTC),
                due_at=_due(root if root.held else row) if obstacle in ("delay", "snooze", "unknown field") else None,
                started_at=moment(row.started_at),
                finished_at=moment(row.finished_at),
            )
        )
    return infos


def _due(row: JobRow) -> datetime | None:
    return moment(row.due_at and min(row.due_at, _LATEST))


def _has_error(row: JobRow) -> bool:
    own = row.source is None and row.replacement is None
    return own and (
        row.stage is Stage.FAILED
        or ((row.attempts + row.losses > 0 or "unreadable_since" in notes_of(row)) and row.finished_at is None)
    )


def _progress(row: JobRow) -> Progress | None:
    return None if row.progress is None else Progress(*json.loads(row.progress))


def workers(transaction: Transaction, queue: str) -> tuple[WorkerInfo, ...]:
    """List a queue's live workers."""
    marks = sorted(transaction.marks(queue, "worker").items())
    known = attrs.fields_dict(WorkerInfo).keys() - {"id"}  # a later version may say more
    return tuple(
        WorkerInfo(id=worker_id, **{key: value for key, value in json.loads(about).items() if key in known})
        for worker_id, about in marks
    )


def _obstacles(transaction: Transaction, queue: str) -> Obstacles:
    return Obstacles(transaction, queue, workers(transaction, queue))


def latest_roots(transaction: Transaction, queue: str, stages: Sequence[Stage], limit: int) -> list[JobRow]:
    """Return the roots of the runs that last ended at one of `stages`, newest first."""
    roots = transaction.timed(queue, stages, None, limit, latest=True)
    return sorted(roots, key=lambda root: (root.due_at, root.sequence), reverse=True)[:limit]


def runs(transaction: Transaction, queue: str, state: RunState, limit: int) -> list[RunSummary]:
    """List runs: ended ones newest first, and the others oldest first."""
    if state not in get_args(RunState):
        raise ValueError(unknown("state", state, get_args(RunState)))
    if state in _ENDED:
        return [_summary(root, state) for root in latest_roots(transaction, queue, _ENDED[state], limit)]
    most = max(limit, MOST_LISTED)  # of jobs, since many may belong to one run
    held = transaction.timed(queue, HELD_STAGES, None, most)
    if state == "running":
        return [_summary(root, state) for root in _unfinished_roots(transaction, held)[:limit]]
    obstacles = _obstacles(transaction, queue)
    ready = {tally.payload_id or "" for tally in transaction.tally(queue) if tally.stage is Stage.READY}
    rows = transaction.timed(queue, (Stage.ARRIVED, Stage.DELAYED), None, most)
    running = {row.run_id for row in held}
    for payload_id in sorted(ready, key=lambda payload_id: (payload_id in obstacles.handled, payload_id)):
        rows += _next_in_line(transaction, queue, payload_id, running, limit, max(limit, most // len(ready)))
    waiting = {row.run_id: row for row in rows if row.run_id not in running}
    roots = _unfinished_roots(transaction, list(waiting.values()))[:limit]
    return [_summary(root, state, obstacles.of(waiting[root.run_id], root)) for root in roots]


def _next_in_line(
    transaction: Transaction, queue: str, payload_id: str, running: set[str], runs: int, jobs: int
) -> list[JobRow]:
    """Read the first `jobs` ready jobs of a payload id, and on past any fan-out until they are of `runs` other runs."""
    while True:
        rows = Finder(transaction, queue).find([payload_id], jobs, lock=False)
        if len(rows) < jobs or jobs >= _WIDEST_FAN_OUT or len({row.run_id for row in rows} - running) >= runs:
            return rows
        jobs = min(jobs * 5, _WIDEST_FAN_OUT)


def _unfinished_roots(transaction: Transaction, rows: Sequence[JobRow]) -> list[JobRow]:
    roots = {row.run_id: row for row in rows if not row.number}
    others = transaction.get([(run_id, 0) for run_id in {row.run_id for row in rows} - roots.keys()], lock=False)
    unfinished = (root for root in (*roots.values(), *others) if root.finished_at is None)
    return sorted(unfinished, key=lambda root: (root.enqueued_at, root.sequence))


def _summary(root: JobRow, state: RunState, waits_for: Obstacle | None = None) -> RunSummary:
    return RunSummary(
        id=root.run_id,
        queue=root.queue,
        name=name_of(root),
        state=state,
        jobs=root.size,
        waits_for=waits_for,
        lane=root.lane,
        enqueued_at=datetime.fromtimestamp(root.enqueued_at, UTC),
        finished_at=moment(root.finished_at),
    )


def statistics(transaction: Transaction, queue: str) -> CacheStatistics:
    """Count a queue."""
    tallies = transaction.tally(queue)
    jobs = Counter[Stage]()
    for tally in tallies:
        jobs[tally.stage] += tally.jobs
    ready = {tally.payload_id or "": tally.jobs for tally in tallies if tally.stage is Stage.READY}
    heads = [row for payload_id in ready for row in Finder(transaction, queue).find([payload_id], 1, lock=False)]
    live = workers(transaction, queue)
    obstacles = Obstacles(transaction, queue, live)
    return CacheStatistics(
        runs=transaction.count_runs(queue, None),
        running=jobs[Stage.LEASED] + jobs[Stage.OVERDUE],
        ready=jobs[Stage.READY],
        waiting=jobs[Stage.ARRIVED] + jobs[Stage.BLOCKED] + jobs[Stage.DELAYED] + jobs[Stage.CANCELLING],
        succeeded=jobs[Stage.SUCCEEDED],
        failed=jobs[Stage.FAILED],
        cancelled=jobs[Stage.CANCELLED],
        skipped=jobs[Stage.SKIPPED],
        dead_letters=sum(tally.timed for tally in tallies if tally.stage in DEAD_STAGES),
        ready_by_payload=ready,
        unhandled={payload_id: count for payload_id, count in ready.items() if payload_id not in obstacles.handled},
        oldest_ready=moment(min((row.enqueued_at for row in heads), default=None)),
        workers=live,
        queue_paused=obstacles.pauses.queue,
        paused_payloads=tuple(sorted(obstacles.pauses.payload_ids)),
        limits=obstacles.limits(ready),
        ready_by_group=transaction.tally_groups(queue, _MOST_GROUPS),
    )
