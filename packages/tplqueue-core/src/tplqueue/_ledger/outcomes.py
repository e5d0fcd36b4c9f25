"""Results and errors, on their way into a cache and out of it."""

import json
import traceback
from collections.abc import Sequence
from typing import Any

import attrs

from tplqueue._graph import rules
from tplqueue._graph.rules import Failure
from tplqueue._ledger.encoding import as_text
from tplqueue._ledger.notes import notes_of
from tplqueue._ledger.results import result_type
from tplqueue._plugins.kernel import Kernel
from tplqueue.contracts.cache import Transaction
from tplqueue.contracts.causes import cause_of
from tplqueue.contracts.errors import SerializationError, StoredError
from tplqueue.contracts.rows import BlobKey, JobRow, Stage
from tplqueue.contracts.status import JobStatus

_LONGEST_SUMMARY = 4 * 2**10
_LONGEST_TRACEBACK = 60 * 2**10

_STATUSES = {
    Stage.LEASED: JobStatus.RUNNING,
    Stage.OVERDUE: JobStatus.RUNNING,
    Stage.SUCCEEDED: JobStatus.SUCCEEDED,
    Stage.FAILED: JobStatus.FAILED,
    Stage.CANCELLED: JobStatus.CANCELLED,
    Stage.SKIPPED: JobStatus.SKIPPED,
}


def status_at(stage: Stage) -> JobStatus:
    """Return the status that users know a stage by."""
    return _STATUSES.get(stage, JobStatus.STORED)


def status_of(row: JobRow) -> JobStatus:
    """Return a stored job's status, which its row tells more finely than its stage alone."""
    if row.stage is Stage.DELAYED and "delayed_by" in notes_of(row):
        return JobStatus.SNOOZED
    if row.stage is Stage.DELAYED and row.attempts:
        return JobStatus.REQUEUED
    if row.stage is Stage.BLOCKED and row.replacement is not None:
        return JobStatus.RUNNING
    return status_at(row.stage)


def name_of(row: JobRow) -> str:
    """Return a stored job's name."""
    return row.name or row.payload_id


def origin_of(row: JobRow) -> int:
    """Return the number of the job whose result or error stands for this one's."""
    return row.number if row.source is None else row.source


def pack_error(row: JobRow, error: BaseException) -> bytes:
    """Encode a job's exception as text that any cache can hold."""
    return json.dumps(
        {
            "job_id": row.id,
            "name": name_of(row),
            "summary": as_text(rules.summary(error), _LONGEST_SUMMARY),
            "traceback": as_text("".join(traceback.format_exception(error)), _LONGEST_TRACEBACK),
        },
        ensure_ascii=False,
    ).encode()


def cause_in(data: bytes) -> str:
    """Return the cause of the error that `pack_error` wrote."""
    return cause_of(json.loads(data)["summary"])


def unpack_error(data: str | bytes) -> Failure:
    """Decode what `pack_error` wrote."""
    fields = json.loads(data)
    return Failure(fields["job_id"], fields["name"], StoredError(fields["summary"], fields["traceback"]))


@attrs.define
class StoredOutcome:
    """A job's row, with the bytes of its result or error if it has ended with any."""

    row: JobRow
    data: bytes | None

    def failure(self) -> Failure:
        """Say why a job that has ended did not succeed."""
        if self.data is None:
            name, notes = name_of(self.row), notes_of(self.row)
            return Failure(self.row.id, name, rules.cancellation(name, notes.get("reason"), notes.get("successor")))
        return unpack_error(self.data)

    def result(self, kernel: Kernel, classes: dict[str, type], expected: Any = None) -> Any:
        """Decode a result, as the type that wrote it if its payload class is known here, or else as `expected`."""
        written_by = self.row.result_of
        if written_by is None:
            return None
        if self.data is None:
            raise SerializationError(f"the result of job {name_of(self.row)!r} has been deleted")
        if (kind := result_type(self.row, kernel, classes, expected)) is None:
            raise SerializationError(
                f"the result of job {name_of(self.row)!r} has the result_type of the payload {written_by!r}, whose "
                "class is not known here; pass that class to Kernel.register"
            )
        return kernel.serializer(self.row.serializer).loads(self.data, kind)


def read_outcomes(transaction: Transaction, rows: Sequence[JobRow]) -> list[StoredOutcome]:
    """Fetch the results and errors that go with rows."""
    keys = [blob_key(row) for row in rows]
    wanted = list({key: None for key in keys if key is not None})
    blobs = transaction.read(wanted) if wanted else {}
    return [StoredOutcome(row, None if key is None else blobs.get(key)) for row, key in zip(rows, keys, strict=True)]


def blob_key(row: JobRow) -> BlobKey | None:
    """Return where an ended job's result or error is, if it has one."""
    if row.stage is Stage.SUCCEEDED:
        return None if row.result_of is None else (row.run_id, origin_of(row), "result")
    if row.stage is Stage.FAILED or row.stage is Stage.SKIPPED:
        return (row.run_id, origin_of(row), "error")
    return None
