"""A stored job while this process holds it."""

import functools
import math
import os
import socket
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextvars import Context
from typing import Any

import attrs

from tplqueue._graph.limits import Limit, Rate
from tplqueue._ledger.encoding import options_of
from tplqueue._ledger.history import Entry
from tplqueue._ledger.notes import notes_of
from tplqueue._ledger.outcomes import StoredOutcome
from tplqueue._ledger.reports import Report, ReportKind
from tplqueue.contracts.rows import JobRow

_NOTHING: dict[str, Any] = {}
_LATE_IN_A_PERIOD = 0.024
_ALWAYS_IN_TIME, _NEVER_IN_TIME = 0.01, 0.25


@functools.lru_cache(maxsize=256)
def _tolerance(limits: tuple[Limit, ...]) -> float:
    """Return how many seconds late a job under these limits may start."""
    rates = [rate for rate in limits if isinstance(rate, Rate)]
    allowed = min(max(rate.per * _LATE_IN_A_PERIOD, rate.interval / 4) for rate in rates)
    # A start that is missed costs a whole interval, which may be a day.
    return min(max(allowed, _ALWAYS_IN_TIME), max(_NEVER_IN_TIME, min(rate.interval for rate in rates) / 50))


@attrs.define(weakref_slot=False, on_setattr=attrs.setters.NO_OP)
class LeaseScope:
    """The dispatcher's `Scope` for a stored job, whose run is not in this process."""

    id: str
    context: Context
    headers: Mapping[str, str]
    enqueued_at: float
    cancelled: bool = False
    """Whether the job must stop here: its run was cancelled, its lease was lost, or the queue is closing."""


class Lease:
    """A leased row, which is the dispatcher's `Runnable` for a stored job."""

    __slots__ = (
        "_clock_offset", "alone", "attempts", "charged", "claimed_alone", "enqueued_at", "error", "granted", "history",
        "id", "inputs", "is_unreadable", "lacks_data", "limits", "lost", "name", "options", "owner", "payload",
        "progress", "reading", "root_id", "row", "safe_until", "saved_progress", "size", "snoozes", "start_at",
        "stop_by", "timeout", "told", "woken",
    )  # fmt: skip
    is_data = True

    def __init__(self, row: JobRow, limits: tuple[Limit, ...], context: Context, now: float) -> None:
        self.row = row
        self.limits = limits
        self.start_at: float | None = None
        """The start that a rate has reserved for it, by the monotonic clock."""
        self.id, self.name, self.root_id = row.id, row.name or row.payload_id, row.run_id
        self.options = _NOTHING if row.options is None else options_of(row)
        self.owner = LeaseScope(row.run_id, context, self.options.get("headers", _NOTHING), row.enqueued_at)
        notes = notes_of(row)
        self.snoozes, self.woken = notes.get("snoozes", 0), notes.get("woken")
        self.history: list[Entry] = []
        self.told = 0
        """How many entries of its history are on record."""
        self._clock_offset = (row.started_at or now) - now
        self.enqueued_at = now - ((row.started_at or 0) - row.enqueued_at)  # by our clock, and not the cache's
        self.attempts = self.charged = row.attempts
        """The attempts that have begun, and those of them that count against the job."""
        self.progress = self.saved_progress = row.progress
        self.granted = math.inf
        """When it joined the jobs that wait for a slot, by the monotonic clock."""
        self.safe_until = -math.inf
        """Before this, nobody can have reclaimed it."""
        self.alone = self.claimed_alone = self.lost = False
        self.lacks_data = row.payload is None
        self.payload = None if row.payload is None else row.payload.encode()
        self.inputs: Sequence[StoredOutcome] | None = None
        self.size = 0
        """The bytes that were read ahead for it."""
        self.reading: Future[Any] | None = None
        """The read that may bring its data, along with that of other jobs."""
        self.error: Exception | None = TimeoutError(notes["timed_out"]) if "timed_out" in notes else None
        """What its next attempt fails with, in place of running."""
        self.is_unreadable = False
        self.stop_by = math.inf
        """When the attempt that is running timed out or will, or was called off."""
        self.timeout: float | None = None

    def begin_attempt(self, now: float) -> None:
        self.attempts += 1

    def has_missed_its_start(self, now: float) -> bool:
        """Whether starting now could crowd the starts after it."""
        return self.start_at is not None and now > self.start_at + _tolerance(self.limits)

    def remember(self, outcome: str, duration: float | None, error: BaseException | None = None) -> None:
        """Add the attempt that has just ended to its history."""
        now = time.time() + self._clock_offset
        entry = Entry(attempt=self.attempts, outcome=outcome, started_at=now - (duration or 0), finished_at=now)
        entry = attrs.evolve(entry, process=f"{socket.gethostname()}:{os.getpid()}")
        self.history.append(entry if error is None else entry.with_error(error))

    def untold(self) -> tuple[Entry, ...]:
        return tuple(self.history[self.told :])

    def has_overrun(self, duration: float | None) -> bool:
        """Whether an attempt that took this long has timed out."""
        return self.timeout is not None and duration is not None and duration >= self.timeout

    def report(self, kind: ReportKind, duration: float | None = None) -> Report:
        """Begin a report on this lease."""
        return Report(self.row, kind, self.charged, self.progress, duration, self.alone)
