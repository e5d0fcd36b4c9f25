"""Events for what has been committed to a cache."""

import threading
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tplqueue._ledger.outcomes import name_of, origin_of, status_at
from tplqueue._ledger.reports import Report, ReportKind
from tplqueue._ledger.transitions import DEAD_STAGES, Ledger
from tplqueue._observe.hub import Hub
from tplqueue.contracts.rows import JobRow
from tplqueue.contracts.status import JobStatus


class _Subject(NamedTuple):
    id: str
    name: str
    root_id: str
    attempts: int
    enqueued_at: None = None


class StoredEvents:
    """Publishes this process's changes to stored jobs, from whichever thread committed them."""

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._lock = threading.Lock()
        self._unannounced: dict[str, Sequence[JobRow]] = {}

    def expect(self, rows: Sequence[JobRow]) -> None:
        """Note a run that is about to be stored. A worker may lease it before its producer hears of the commit."""
        if self._hub.listeners:
            self._unannounced[rows[0].run_id] = rows

    def forget(self, run_id: str) -> None:
        """Drop an expected run that was not stored after all."""
        self._unannounced.pop(run_id, None)

    def stored(self, run_id: str) -> None:
        """Announce an expected run, unless that has been done."""
        if self._unannounced:
            with self._lock:
                if (rows := self._unannounced.get(run_id)) is not None:
                    for row in (*rows[1:], rows[0]):
                        self._publish(row, JobStatus.STORED)
                    self._unannounced.pop(run_id, None)

    def committed(self, ledger: Ledger, reports: Iterable[Report] = (), leased: Iterable[JobRow] = ()) -> None:
        """Announce what a transaction did, given the reports that it accepted."""
        if not self._hub.listeners:
            return
        by_key = {(report.row.run_id, report.row.number): report for report in reports}
        for key, report in by_key.items():
            gave_up_slot = report.kind is ReportKind.REQUEUED or (
                report.kind is ReportKind.HANDED_BACK and report.duration
            )
            if gave_up_slot and ledger.rows[key].finished_at is None:
                self._publish(report.row, JobStatus.REQUEUED, report, report.error)
            elif report.kind in (ReportKind.SNOOZED, ReportKind.UNREADABLE) and ledger.rows[key].finished_at is None:
                self._publish(report.row, JobStatus.SNOOZED, report, report.error)
        for row in ledger.created:
            self._publish(row, JobStatus.STORED)
        errors = {key: report.error for key, report in by_key.items() if report.error is not None} | ledger.errors
        for row in ledger.ended:
            self.stored(row.run_id)
            error = errors.get((row.run_id, origin_of(row))) if row.stage in DEAD_STAGES else None
            self._publish(row, status_at(row.stage), by_key.get((row.run_id, row.number)), error)
        for row in leased:
            self.stored(row.run_id)
            self._publish(row, JobStatus.ENQUEUED)

    def _publish(
        self, row: JobRow, status: JobStatus, report: Report | None = None, error: BaseException | None = None
    ) -> None:
        attempts, duration = (row.attempts, None) if report is None else (report.attempts, report.duration)
        self._hub.emit(_Subject(row.id, name_of(row), row.run_id, attempts), status, duration, error)
