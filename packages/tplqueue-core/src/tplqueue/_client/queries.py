"""Reading rows into records. Nothing here locks or writes."""

import functools
import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from tplqueue._client.info import CacheStatistics, JobInfo, RunInfo, RunState, RunSummary, Wait
from tplqueue._client.obstacles import Obstacles, future, is_running
from tplqueue._client.presence import gone_workers
from tplqueue._graph import rules
from tplqueue._graph.job import moment
from tplqueue._ledger.encoding import edges_of, read_edges
from tplqueue._ledger.notes import notes_of
from tplqueue._ledger.outcomes import name_of, origin_of, status_at, status_of, unpack_error
from tplqueue._ledger.ready import Finder
from tplqueue._ledger.transitions import DEAD_STAGES, HELD_STAGES
from tplqueue._observe.events import Progress
from tplqueue.contracts.cache import Transaction
from tplqueue.contracts.rows import BlobKey, JobRow, Stage
from tplqueue.contracts.status import JobStatus

MOST_LISTED = 1_000
_FEW = 10  # ready jobs, which tell why a large run stands still
_SPREAD = 10
_MOST_GROUPS = 100
_NOTABLE = (*HELD_STAGES, Stage.DELAYED, Stage.FAILED)


def sample(transaction: Transaction, root: JobRow, limit: int) -> list[JobRow]:
    """Return a run's rows by number: the first `limit`, as many again that run or have failed, and a few ready."""
    if root.size == 1:
        return [root]
    rows = transaction.of_run(root.run_id, list(Stage), limit)
    if root.size > limit:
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


def run_info(transaction: Transaction, root: JobRow, obstacles: Obstacles) -> RunInfo:
    """Describe a run, at a cost in memory that does not grow with its size."""
    rows = sample(transaction, root, MOST_LISTED)
    payloads = _counts_by_payload(transaction, root, rows, obstacles.now)
    counts = sum(payloads.values(), Counter[JobStatus]())
    failed: list[BlobKey] = [
        (r.run_id, r.number, "error") for r in rows if r.stage is Stage.FAILED and r.source is None
    ]
    if root.stage in DEAD_STAGES:
        failed = list(dict.fromkeys([(root.run_id, origin_of(root), "error"), *failed]))
    errors = transaction.read(failed[:MOST_LISTED]) if failed else {}
    if root.finished_at is not None:
        status = rules.run_status(status_at(root.stage))
    else:
        begun = counts.keys() - {JobStatus.STORED} or any(row.attempts for row in rows)
        status = JobStatus.RUNNING if begun else JobStatus.STORED
    return RunInfo(
        **_facts(root, *obstacles.of_run(root)),
        status=status,
        counts=counts,
        payloads=payloads,
        progress={row.id: progress for row in rows if (progress := _progress(row)) is not None},
        errors=tuple(unpack_error(errors[key]) for key in failed if key in errors),
        successor=notes_of(root).get("successor"),
        expires_at=future(root.expires_at),
        priority=root.priority,
    )


def _facts(root: JobRow, state: RunState, wait: Wait | None) -> dict[str, Any]:
    """Return the fields that a `RunInfo` and a `RunSummary` share."""
    return {
        "id": root.run_id,
        "queue": root.queue,
        "name": name_of(root),
        "payload_id": root.payload_id,
        "state": state,
        "wait": wait,
        "cause": root.cause if state == "failed" else None,
        "cancel_reason": notes_of(root).get("reason"),
        "key": root.key,
        "lane": root.lane,
        "group": root.group,
        "enqueued_at": datetime.fromtimestamp(root.enqueued_at, UTC),
        "finished_at": moment(root.finished_at),
    }


def _counts_by_payload(
    transaction: Transaction, root: JobRow, rows: Sequence[JobRow], now: float
) -> dict[str, Counter[JobStatus]]:
    payloads = defaultdict[str, Counter[JobStatus]](Counter)
    if root.size <= MOST_LISTED:
        for row in rows:
            payloads[row.payload_id][_status(row, now)] += 1
        return dict(payloads)
    for tally in transaction.tally(root.queue, root.run_id):
        payloads[tally.payload_id or ""][status_at(tally.stage)] += tally.jobs
    if any(counts[JobStatus.RUNNING] for counts in payloads.values()):  # a stage does not tell if the worker is alive
        for row in transaction.of_run(root.run_id, HELD_STAGES, None):
            if not is_running(row, now) and payloads[row.payload_id][JobStatus.RUNNING]:
                payloads[row.payload_id].update({JobStatus.RUNNING: -1, JobStatus.STORED: 1})
    return {payload_id: +counts for payload_id, counts in payloads.items()}


def job_infos(transaction: Transaction, root: JobRow, rows: Sequence[JobRow]) -> list[JobInfo]:
    """Describe some of a run's jobs."""
    blobs = transaction.read([(row.run_id, row.number, "error") for row in rows if _has_error(row)])
    obstacles = Obstacles(transaction, root.queue)
    ids = {row.number: row.id for row in rows}
    infos = []
    for row, edges in zip(rows, read_edges(transaction, rows), strict=True):
        inputs = [*edges_of(edges)[0], row.replacement]
        error = blobs.get((row.run_id, row.number, "error"))
        wait = obstacles.of(row, root)
        infos.append(
            JobInfo(
                id=row.id,
                run_id=row.run_id,
                name=name_of(row),
                payload_id=row.payload_id,
                number=row.number,
                status=_status(row, obstacles.now),
                attempts=row.attempts,
                dependencies=tuple(ids[number] for number in inputs if number in ids),
                waits_for=None if wait is None else wait.obstacle,
                wait=wait,
                group=row.group,
                snoozes=notes_of(row).get("snoozes", 0),
                progress=_progress(row),
                error=None if error is None else unpack_error(error),
                enqueued_at=datetime.fromtimestamp(row.enqueued_at, UTC),
                due_at=None if wait is None else wait.until,
                started_at=moment(row.started_at),
                finished_at=moment(row.finished_at),
            )
        )
    return infos


def _status(row: JobRow, now: float) -> JobStatus:
    return JobStatus.STORED if row.stage in HELD_STAGES and not is_running(row, now) else status_of(row)


def _has_error(row: JobRow) -> bool:
    own = row.source is None and row.replacement is None
    return own and (
        row.stage is Stage.FAILED
        or ((row.attempts + row.losses > 0 or "unreadable_since" in notes_of(row)) and row.finished_at is None)
    )


def _progress(row: JobRow) -> Progress | None:
    return None if row.progress is None else Progress(*json.loads(row.progress))


def latest_roots(transaction: Transaction, queue: str, stages: Sequence[Stage], limit: int) -> list[JobRow]:
    """Return the roots of the runs that last ended at one of `stages`, newest first."""
    roots = transaction.timed(queue, stages, None, limit, latest=True)
    return sorted(roots, key=lambda root: (root.due_at, root.sequence), reverse=True)[:limit]


def summaries(transaction: Transaction, roots: Sequence[JobRow]) -> list[RunSummary]:
    """Describe runs, of any queues, in a line each."""
    obstacles = functools.cache(functools.partial(Obstacles, transaction))
    return [_summary(root, *obstacles(root.queue).of_run(root)) for root in roots]


def _summary(root: JobRow, state: RunState, wait: Wait | None) -> RunSummary:
    return RunSummary(**_facts(root, state, wait), jobs=root.size, waits_for=None if wait is None else wait.obstacle)


def statistics(transaction: Transaction, queue: str) -> CacheStatistics:
    """Count a queue."""
    tallies = transaction.tally(queue)
    jobs = Counter[Stage]()
    for tally in tallies:
        jobs[tally.stage] += tally.jobs
    ready = {tally.payload_id or "": tally.jobs for tally in tallies if tally.stage is Stage.READY}
    heads = [row for payload_id in ready for row in Finder(transaction, queue).find([payload_id], 1, lock=False)]
    obstacles, held = Obstacles(transaction, queue), jobs[Stage.LEASED] + jobs[Stage.OVERDUE]
    late = transaction.timed(queue, HELD_STAGES, obstacles.now, held) if held else []
    abandoned = min(held, sum(not is_running(row, obstacles.now) for row in late))
    return CacheStatistics(
        runs=transaction.count_runs(queue, None),
        running=held - abandoned,
        abandoned=abandoned,
        ready=jobs[Stage.READY],
        waiting=abandoned + jobs[Stage.ARRIVED] + jobs[Stage.BLOCKED] + jobs[Stage.DELAYED] + jobs[Stage.CANCELLING],
        succeeded=jobs[Stage.SUCCEEDED],
        failed=jobs[Stage.FAILED],
        cancelled=jobs[Stage.CANCELLED],
        skipped=jobs[Stage.SKIPPED],
        dead_letters=sum(tally.timed for tally in tallies if tally.stage in DEAD_STAGES),
        ready_by_payload=ready,
        unhandled={payload_id: count for payload_id, count in ready.items() if payload_id not in obstacles.handled},
        oldest_ready=moment(min((row.enqueued_at for row in heads), default=None)),
        workers=obstacles.workers,
        gone_workers=gone_workers(transaction, queue),
        queue_paused=obstacles.pauses.queue,
        paused_payloads=tuple(sorted(obstacles.pauses.payload_ids)),
        limits=obstacles.limits(ready),
        ready_by_group=transaction.tally_groups(queue, _MOST_GROUPS),
    )
