"""A stored job while this process holds it."""

import collections.abc
import typing
from collections.abc import Mapping, Sequence
from contextvars import Context
from typing import Any

from tplqueue._dispatch.settings import NO_HEADERS
from tplqueue._durable.outcomes import Outcome
from tplqueue._durable.packing import options_of
from tplqueue._durable.reports import News, Report
from tplqueue._graph.data import DataJob, routed
from tplqueue._graph.job import Job
from tplqueue._graph.rules import Failure
from tplqueue._plugins.kernel import Kernel
from tplqueue._plugins.services import alternatives
from tplqueue.contracts.retry import RetrySpec
from tplqueue.contracts.rows import JobRow, Stage
from tplqueue.contracts.status import JobStatus

_ENQUEUED = JobStatus.ENQUEUED


class Lease:
    """A leased row with all that its job needs. It is that job's owner, in the place that a run has in memory."""

    __slots__ = (
        "_cancelled",
        "_context",
        "_headers",
        "_retry",
        "alone",
        "attempts",
        "claimed_alone",
        "granted",
        "granted_at",
        "id",
        "inputs",
        "job",
        "lost",
        "payload",
        "progress",
        "row",
        "since_last_start",
    )
    _root = None  # it may well be on another worker
    _context: Context
    _headers: Mapping[str, str]
    _retry: RetrySpec | None

    def __init__(self, row: JobRow, payload: bytes) -> None:
        self.id = row.run_id
        self.row = row
        self.payload = payload
        self.inputs: Sequence[Outcome] | None = None
        """Read once the lease is on record, so that a worker which they kill is a loss to this job."""
        self.since_last_start = 0.0
        self.attempts = row.attempts
        self.progress = row.progress
        self.granted = self.granted_at = 0.0
        """When the loop was given it, by the monotonic clock and by the wall clock."""
        self.alone = self.claimed_alone = self.lost = self._cancelled = False
        self.job: LeasedJob | None = None
        """Set while it has a slot."""

    def report(self, news: News, duration: float | None = None) -> Report:
        """Begin a report on this lease."""
        return Report(self.row, news, self.attempts, self.progress, duration, self.alone)


class LeasedJob(DataJob[Any]):
    """A job rebuilt from its row. Each attempt decodes afresh, so none sees what another did to the payload."""

    __slots__ = ("_kernel",)
    _owner: Lease

    def __init__(self, lease: Lease, kernel: Kernel) -> None:
        Job.__init__(self, routed)
        row = lease.row
        lease._headers, lease._retry = NO_HEADERS, None
        if row.options or row.name:
            self._options = options = {**options_of(row), "name": row.name}
            lease._headers, lease._retry = options.get("headers", NO_HEADERS), options.get("run_retry")
        self._id = row.id
        self._status = _ENQUEUED
        self._attempt = lease.attempts
        if row.started_at is not None:  # both times are the cache's, whose clock may differ from ours
            self._enqueued_at = lease.granted_at - (row.started_at - row.enqueued_at)
        self._owner = lease
        self._kernel = kernel

    def _payload_id(self) -> str:
        return self._owner.row.payload_id

    def _payload_class(self) -> type:
        return self._kernel._registry.payloads.values[self._owner.row.payload_id]

    def _arguments(self) -> tuple[Any]:
        lease = self._owner
        return (self._kernel.serializer(lease.row.serializer).loads(lease.payload, self._payload_class()),)

    def _inputs(self) -> list[Any]:
        parameter = self._kernel._registry.handlers.values[self._payload_id()].inputs
        expected = _item_type(parameter and parameter.annotation)
        return [
            given.result(self._kernel, {}, expected) if given.row.stage is Stage.SUCCEEDED else given.failure()
            for given in self._owner.inputs or ()
        ]


def _item_type(annotation: Any) -> Any:
    """Return `X` for `list[X]` or `list[X | Failure]`: all there is to go by when a payload class is not here."""
    if typing.get_origin(annotation) not in (list, collections.abc.Sequence, collections.abc.Iterable):
        return None
    items = [kind for item in typing.get_args(annotation) for kind in alternatives(item) if kind is not Failure]
    return None if not items or Any in items or object in items else typing.Union[*items]
