"""What a worker tells the ledger about a job that it holds."""

import enum
from typing import Self

import attrs

from tplqueue._ledger.encoding import PackedJob
from tplqueue._ledger.history import Entry
from tplqueue._ledger.outcomes import pack_error
from tplqueue.contracts.rows import JobRow


class ReportKind(enum.IntEnum):
    """What has become of a leased job."""

    STILL_HELD = enum.auto()
    HANDED_BACK = enum.auto()
    SUCCEEDED = enum.auto()
    REPLACED = enum.auto()
    REQUEUED = enum.auto()
    SNOOZED = enum.auto()
    UNREADABLE = enum.auto()
    FAILED = enum.auto()


@attrs.define
class Report:
    """What a worker says of one job. `row` is the job as it was leased, and so carries the fencing token."""

    row: JobRow
    kind: ReportKind
    attempts: int
    progress: str | None
    duration: float | None = None
    alone: bool = False
    data: bytes | None = None
    """The result, or the error."""
    result_of: str | None = None
    error: BaseException | None = None
    delay: float = 0.0
    graph: list[PackedJob] | None = None
    history: tuple[Entry, ...] = ()
    """The attempts under this lease that did not succeed, and that no earlier report has told."""
    timed_out: str | None = None
    """For a job that is handed back, the message of the timeout that its next worker is to charge."""
    false_start: bool = False
    """The cache may have been told that the job runs alone, but it never began."""

    def with_error(self, error: BaseException) -> Self:
        """Attach an exception, as itself and as bytes."""
        self.error, self.data = error, pack_error(self.row, error)
        return self
