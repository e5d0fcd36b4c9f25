"""What went into a run's jobs, what came out, and how each attempt ended. None of it needs the application's code."""

from collections.abc import Sequence
from typing import Any

import attrs

from tplqueue._client.info import AttemptInfo, JobAttempts, JobData
from tplqueue._client.obstacles import is_running
from tplqueue._client.presence import gone_workers, workers
from tplqueue._graph.job import moment
from tplqueue._ledger.history import Entry, read_history
from tplqueue._ledger.lease_terms import holder_of
from tplqueue._ledger.outcomes import blob_key, name_of
from tplqueue._ledger.transitions import HELD_STAGES
from tplqueue._plugins.kernel import Kernel
from tplqueue.contracts.cache import Transaction
from tplqueue.contracts.errors import TplqueueError
from tplqueue.contracts.rows import BlobKey, JobRow, Stage
from tplqueue.contracts.serializer import MOST_BYTES


def job_data(transaction: Transaction, kernel: Kernel, rows: Sequence[JobRow]) -> list[JobData]:
    """Decode payloads and results as plain data, for as many of the jobs as fit in memory with ease."""
    wanted: list[tuple[BlobKey | None, BlobKey | None]] = [
        (
            (row.run_id, row.number, "payload") if row.payload is None else None,
            blob_key(row) if row.stage is Stage.SUCCEEDED else None,
        )
        for row in rows
    ]
    keys = list(dict.fromkeys(key for pair in wanted for key in pair if key is not None))
    blobs = dict(zip(keys, transaction.read_some(keys, 4 * MOST_BYTES) if keys else (), strict=False))
    found = []
    for row, (payload_key, result_key) in zip(rows, wanted, strict=True):
        payload = (row.payload or "").encode() if payload_key is None else blobs.get(payload_key)
        found.append(
            JobData(
                id=row.id,
                number=row.number,
                name=name_of(row),
                payload_id=row.payload_id,
                payload=_plain(kernel, row, payload),
                result=None if result_key is None else _plain(kernel, row, blobs.get(result_key)),
                has_result=row.stage is Stage.SUCCEEDED,
                left_out=any(key is not None and key not in blobs for key in (payload_key, result_key)),
            )
        )
    return found


def _plain(kernel: Kernel, row: JobRow, data: bytes | None) -> Any:
    try:
        return None if data is None else kernel.serializer(row.serializer).loads(data, Any)
    except TplqueueError:  # its serializer is not installed here, or needs the class
        return data


def job_attempts(transaction: Transaction, rows: Sequence[JobRow]) -> list[JobAttempts]:
    """Join each job's history to the attempt that its row tells of."""
    queue, now = rows[0].queue, transaction.now()
    known = (*gone_workers(transaction, queue), *workers(transaction, queue))
    processes: dict[str | None, str] = {worker.id: f"{worker.host}:{worker.pid}" for worker in known}
    found = []
    for row in rows:
        entries, left_out = read_history(transaction, row)
        infos = [_info(entry, processes) for entry in (*entries, *_latest(row, entries, now))]
        found.append(
            JobAttempts(id=row.id, number=row.number, name=name_of(row), attempts=tuple(infos), left_out=left_out)
        )
    return found


def _latest(row: JobRow, entries: Sequence[Entry], now: float) -> list[Entry]:
    if row.stage in HELD_STAGES:
        number, outcome, finished_at = row.attempts + 1, "running" if is_running(row, now) else "lost", None
    elif row.stage is Stage.SUCCEEDED or row.replacement is not None:
        number, outcome, finished_at = row.attempts, "succeeded", row.finished_at if row.replacement is None else None
    else:
        return []
    started_at = max([row.started_at or 0, *(entry.finished_at or 0 for entry in entries[-1:])])  # a retry in its slot
    return [
        Entry(attempt=number, outcome=outcome, started_at=started_at, finished_at=finished_at, worker=holder_of(row))
    ]


def _info(entry: Entry, processes: dict[str | None, str]) -> AttemptInfo:
    changes: dict[str, Any] = {
        "started_at": moment(entry.started_at),
        "finished_at": moment(entry.finished_at),
        "process": entry.process or processes.get(entry.worker),
    }
    return AttemptInfo(**attrs.asdict(entry) | changes)
