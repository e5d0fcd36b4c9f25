"""What a worker tells the ledger about a job that it holds."""

import enum

import attrs

from tplqueue._durable.packing import PackedJob
from tplqueue.contracts.rows import JobRow


class News(enum.IntEnum):
    """What has become of a leased job."""

    STILL_HELD = enum.auto()
    HANDED_BACK = enum.auto()
    SUCCEEDED = enum.auto()
    REPLACED = enum.auto()
    REQUEUED = enum.auto()
    FAILED = enum.auto()


@attrs.define
class Report:
    """One piece of news. `row` is the job as it was leased, and so carries the lease's token."""

    row: JobRow
    news: News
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
    false_start: bool = False
    """The cache may have been told that the job runs alone, but it never began."""
