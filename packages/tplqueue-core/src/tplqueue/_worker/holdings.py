"""The leases that a worker holds, from their grant until their outcomes are on record. Only on the poller's thread."""

import contextlib
import math
import time
from collections.abc import Iterable, Sequence

from tplqueue._dispatch.dispatcher import Dispatcher
from tplqueue._ledger.lease_terms import SUSPECT_LOSSES
from tplqueue._ledger.reports import Report, ReportKind
from tplqueue._worker.agenda import CHECK_INTERVAL, Load
from tplqueue._worker.job_source import JobSource
from tplqueue._worker.leases import Lease
from tplqueue._worker.prefetch import Prefetch
from tplqueue._worker.quarantine import Quarantine
from tplqueue.contracts.rows import JobRow

_SWEEP = 0.05  # seconds between looks at every job that waits


class Holdings:
    """Passes leases to the loop, and gathers what it says of them."""

    def __init__(self, dispatcher: Dispatcher, source: JobSource, prefetch: Prefetch, lease: float) -> None:
        self.held: dict[Lease, None] = {}
        """The leases of which nothing has been reported yet."""
        self.unsent: dict[Lease, Report] = {}
        self.cancels: list[str] = []
        self.wakes: list[str] = []
        self.prefetch = prefetch
        self.quarantine = Quarantine(lease)
        self._swept_at = -math.inf
        self._dispatcher = dispatcher
        self._source = source

    def gather(self, active: bool, now: float) -> None:
        """Collect what the loop has left for us, and take back the jobs that it has not started in time."""
        source, quarantine = self._source, self.quarantine
        for waiting in (source.buffer, source.reserved):
            if waiting and (not active or now >= self._swept_at + _SWEEP):
                for lease in [each for each in list(waiting) if not (active and source.may_start(each, now))]:
                    with contextlib.suppress(ValueError):  # the loop has just taken it
                        waiting.remove(lease)
                        source.hand_back(lease)
        if now >= self._swept_at + _SWEEP:
            self._swept_at = now
        if (suspect := quarantine.suspect) is not None:
            if suspect.alone:
                if now >= quarantine.until:  # the next transaction records this before it leases anything
                    suspect.alone, source.retried = False, True
                    quarantine.end()
            elif not active or suspect.owner.cancelled:
                quarantine.end()
                source.hand_back(suspect)
            elif now >= quarantine.until and len(self.held) - len(source.reports) > 1:
                quarantine.give_up(now)
                source.hand_back(suspect)
        while source.wakes:  # first, so that none overtakes the report of the failure whose wait it is to end
            self.wakes.append(source.wakes.popleft())
        durations = []
        for _ in range(len(source.reports)):
            lease, report = source.reports.popleft()
            del self.held[lease]
            report.history = lease.untold()
            self.unsent[lease] = report
            if report.duration is not None:
                durations.append(report.duration)
            if lease is quarantine.suspect:
                quarantine.end()
        self.prefetch.observe(durations, now)
        while source.cancels:
            self.cancels.append(source.cancels.popleft())

    def load(self, active: bool, keeps_time: bool, loop_is_blocked: bool, now: float) -> Load:
        takes_more = active and not loop_is_blocked and self.quarantine.suspect is None
        return Load(
            active=active,
            keeps_time=keeps_time,
            held=len(self.held),
            wanted=self.prefetch.wanted(len(self.held), now) if takes_more else 0,
            has_news=bool(self.unsent or self.cancels or self.wakes),
            has_progress=self._source.has_progress,
            must_renew=self._source.retried or self._suspect_may_start(),
        )

    def _suspect_may_start(self) -> bool:
        suspect = self.quarantine.suspect
        return suspect is not None and not suspect.alone and len(self.held) == 1

    def renewals(self, with_progress: bool) -> list[Report]:
        self._source.retried = False
        if with_progress:
            self._source.has_progress = False
        reports = []
        for lease in self.held:
            if not lease.lost:
                report = lease.report(ReportKind.STILL_HELD)
                report.progress = lease.saved_progress = lease.progress if with_progress else lease.saved_progress
                report.history = tuple(entry for entry in lease.untold() if entry.attempt <= report.attempts)
                report.alone = lease.alone or self._suspect_may_start()
                lease.claimed_alone |= report.alone
                reports.append(report)
        return reports

    def to_check(self, now: float) -> list[JobRow]:
        """Return the leases to look at. The newest are left out, since they mostly end in a moment."""
        return [lease.row for lease in self.held if lease.granted <= now - CHECK_INTERVAL and not lease.lost]

    def call_off(self, lost: Iterable[JobRow], cancelled: set[str]) -> None:
        """Stop the jobs whose leases are lost or whose runs are cancelled."""
        if (rows := set(map(id, lost))) or cancelled:
            for lease in self.held:
                lease.lost |= id(lease.row) in rows
                if lease.lost or lease.root_id in cancelled:
                    self._source.call_off(lease)

    def recorded(self, reports: Sequence[Report], granted: Sequence[Lease], trial: float, safe_until: float) -> None:
        """Take in a committed transaction. Before `safe_until`, nobody can have reclaimed what it leased."""
        self.unsent.clear()
        self._source.doomed.difference_update(self.cancels)
        self.cancels, self.wakes = [], []
        if reports and reports[-1].kind is ReportKind.STILL_HELD:
            told = {id(report.row): len(report.history) for report in reports}
            for lease in self.held:
                lease.safe_until = safe_until
                lease.told += told.get(id(lease.row), 0)
        quarantine, busy, now, startable = self.quarantine, bool(self.held), time.monotonic(), []
        if (suspect := quarantine.suspect) is not None and not suspect.alone and any(each.alone for each in reports):
            suspect.alone = True  # on record, so it may start
            if suspect.start_at is not None:  # it would miss each start that a rate gave it, waiting to be alone
                suspect.start_at = max(suspect.start_at, now)
            quarantine.start(now)
            startable.append(suspect)
        for lease in granted:
            self.held[lease], lease.granted, lease.safe_until = None, now, safe_until
            if lease.row.losses >= SUSPECT_LOSSES and quarantine.admit(lease, trial, busy, now):
                self._dispatcher.log.warning(
                    "job %r (%s) may have killed or frozen a worker, so it is to run alone", lease.name, lease.id
                )
            else:
                startable.append(lease)
        if startable:
            # After a freeze, or a commit whose answer came late, another worker may have finished these jobs.
            since = min(now, safe_until - self._source.longest_wait)
            for lease in startable:
                lease.granted = since
            self._source.reserved.extend(lease for lease in startable if lease.start_at is not None)
            self._line_up([lease for lease in startable if lease.start_at is None])
            self._dispatcher.call_soon(self._dispatcher.fill)

    def _line_up(self, leases: list[Lease]) -> None:
        """Add leases to the buffer, ahead of those there that have a lower priority."""
        buffer, outranked = self._source.buffer, []
        with contextlib.suppress(IndexError):  # the loop may empty it at any moment
            while buffer[-1].row.priority < leases[0].row.priority:
                outranked.append(buffer.pop())
        buffer.extend(
            sorted([*reversed(outranked), *leases], key=lambda lease: -lease.row.priority) if outranked else leases
        )
