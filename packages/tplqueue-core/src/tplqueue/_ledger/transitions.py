"""Every transition of a stored job, each in one place, for every cache."""

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from tplqueue._graph import rules
from tplqueue._ledger.encoding import (
    MOST_JOBS,
    PackedJob,
    options_of,
    run_fields,
    to_rows,
    too_many_jobs,
)
from tplqueue._ledger.follow_ups import store_follow_ups
from tplqueue._ledger.history import Entry, append
from tplqueue._ledger.keys import Keys
from tplqueue._ledger.lease_terms import LOSSES_ALONE, SUSPECT_LOSSES, holder_of, notice_of, renewal_due
from tplqueue._ledger.notes import note, notes_of
from tplqueue._ledger.outcomes import cause_in, name_of, origin_of, pack_error, status_at
from tplqueue._ledger.reports import Report, ReportKind
from tplqueue._ledger.unit_of_work import UnitOfWork
from tplqueue.contracts.cache import Transaction
from tplqueue.contracts.errors import PermanentError
from tplqueue.contracts.rows import JobKey, JobRow, Stage

TIMED_STAGES = (Stage.ARRIVED, Stage.DELAYED, Stage.LEASED, Stage.OVERDUE, Stage.CANCELLING)
DEAD_STAGES = (Stage.FAILED, Stage.SKIPPED)
HELD_STAGES = (Stage.LEASED, Stage.OVERDUE)

CANCEL_BATCH = 5_000
"""How many of a run's jobs one transaction cancels, so that it holds up no other work for long."""
_LONGEST_UNREADABLE = 15 * 60
_AT_ARRIVAL = frozenset({"at", "expires", "expires_at", "if_exists"})
_WAITING = (Stage.BLOCKED, Stage.DELAYED, Stage.READY)


def enter(rows: Sequence[JobRow], options: Mapping[str, Any], cancelled: bool) -> None:
    """Give the blocked rows of a new run their first stages. Its `due_at` counts from when it is stored."""
    root = rows[0]
    root.size = len(rows)
    if options.get("key_until") == "started" or "expires" in options or "expires_at" in options:
        for row in rows:
            note(row, first=not row.pending or None)
    if cancelled:  # no worker can start it, and the first to look ends it
        root.stage, root.due_at, root.held, root.cancelled = Stage.DELAYED, 0.0, True, True
    elif root.lane is not None or not _AT_ARRIVAL.isdisjoint(options):
        # Enqueueing only inserts, and leaves the rest to workers: a lock taken here could be held by a caller's
        # transaction for as long as it likes.
        root.stage, root.due_at, root.held = Stage.ARRIVED, 0.0, True
    elif delay := options.get("delay"):
        root.stage, root.due_at, root.held = Stage.DELAYED, delay, True
    else:
        for row in rows:
            if not row.pending:
                row.stage = Stage.READY


class Ledger(UnitOfWork):
    """Applies reports, timers and requests to the rows of one transaction. `settle` then draws the consequences."""

    def __init__(self, transaction: Transaction, queue: str) -> None:
        super().__init__(transaction, queue)
        self.ended: list[JobRow] = []
        """The jobs that have ended in this transaction, in order."""
        self.created: list[JobRow] = []
        self.let_go: list[JobRow] = []
        """The leases that this transaction has ended at their holder's word, as they were granted."""
        self.errors: dict[JobKey, BaseException] = {}
        """The failures that the ledger itself has decided on."""
        self.since_last_start = 0.0
        """For the suspect that it has leased, the seconds since the lease before that began."""
        self.readied: list[JobRow] = []
        self._due_retries: list[JobRow] = []
        self._followed: list[JobRow] = []
        self._unsettled: list[JobRow] = []
        self._lanes: set[str] = set()
        self._cancels_left = CANCEL_BATCH
        self.has_news = False
        """Whether other workers should look at once, though no job may have become ready."""

    @functools.cached_property
    def keys(self) -> Keys:
        return Keys(self.transaction, self.queue)

    def record(self, report: Report) -> bool:
        """Apply a worker's report, unless its lease has been reclaimed. The run is locked and the row loaded."""
        leased = report.row
        row = self.rows.get((leased.run_id, leased.number))
        if row is None:
            return False
        if row.token != leased.token:
            if report.false_start:
                self._forgive(row, leased)
            return False
        if row.stage not in HELD_STAGES:  # recorded before, by a commit whose answer was lost
            return True
        if report.timed_out is not None or (row.notes is not None and report.attempts > row.attempts):
            note(row, timed_out=report.timed_out, unreadable_since=None, delayed_by=None)
        for entry in report.history:
            if report.kind is not ReportKind.STILL_HELD or entry.attempt > row.attempts:  # a renewal may be repeated
                append(row, attrs.evolve(entry, worker=holder_of(row)), self.blobs)
        row.attempts, row.progress, kind = report.attempts, report.progress, report.kind
        if kind is ReportKind.STILL_HELD:
            row.alone = report.alone
            self.move(row, Stage.LEASED, renewal_due(self.now, row.lease or 0))
            return True
        row.alone = False
        self.let_go.append(leased)
        if kind is ReportKind.HANDED_BACK and "first" in (notes := notes_of(row)) and "history" not in notes:
            row.started_at = row.started_at if report.timed_out else None  # it never began, so it can still expire
        if kind is ReportKind.HANDED_BACK or self.rows[row.run_id, 0].cancelled:
            self._judge(row)
            return True
        row.losses = 0
        if report.data is not None:
            self.blobs[row.run_id, row.number, "result" if kind is ReportKind.SUCCEEDED else "error"] = report.data
        if kind is ReportKind.SUCCEEDED:
            row.result_of = report.result_of
            self._end(row, Stage.SUCCEEDED)
        elif kind is ReportKind.REQUEUED:
            self.move(row, Stage.DELAYED, self.now + report.delay)
        elif kind is ReportKind.SNOOZED:
            notes = notes_of(row)
            note(row, snoozes=notes.get("snoozes", 0) + 1, delayed_by="snooze", woken=None, unreadable_since=None)
            self.move(row, Stage.DELAYED, self.now + (0 if notes.get("woken") else report.delay))
        elif kind is ReportKind.UNREADABLE:
            self._await_reader(row, report)
        elif report.graph is not None:
            self._replace(row, report.graph)
        else:
            self._fail(row)
        return True

    def _await_reader(self, row: JobRow, report: Report) -> None:
        """Offer a job again, less and less often, in case a worker that can read it comes."""
        since = notes_of(row).get("unreadable_since") or self.now
        note(row, delayed_by="unknown field", unreadable_since=since)
        if (waited := self.now - since) < _LONGEST_UNREADABLE:
            self.move(row, Stage.DELAYED, self.now + min(0.5 + waited / 4, 10))
        else:
            self._give_up(row, report.error or PermanentError())

    def _replace(self, row: JobRow, graph: list[PackedJob]) -> None:
        root = self.rows[row.run_id, 0]
        if root.size + len(graph) > MOST_JOBS:
            self._give_up(row, too_many_jobs(root.size + len(graph)))
            return
        rows = self.adopt(to_rows(graph, run_fields(row), self.blobs, root.size, row.number))
        self.added += rows
        self.created += rows
        row.replacement, row.pending = root.size, 1
        self.move(row, Stage.BLOCKED)
        root.size += len(rows)
        self.touch(root)
        for new in rows:
            if not new.pending:
                self._judge(new)

    def fire(self, key: JobKey) -> None:
        """Act on a row whose time has come, if it still has. The run is locked and the row loaded."""
        row, now = self.rows.get(key), self.now
        if row is None or row.stage not in TIMED_STAGES or row.due_at is None:
            return
        if row.due_at > now or row.stage is Stage.ARRIVED:
            return
        if row.stage is Stage.CANCELLING:
            self._sweep(row, 0)
        elif row.stage is Stage.DELAYED:
            self.end_delay(row)
        elif row.stage is Stage.LEASED or now - row.due_at > notice_of(row):
            # Never reclaim at first sight, nor after a gap in which nobody looked: the cache may just have come
            # back, and the holder be alive. This write shows that renewals can get through again.
            self.move(row, Stage.OVERDUE, now + notice_of(row))
        else:
            self.reclaim(row)

    def end_delay(self, row: JobRow) -> None:
        """End the wait of a locked row that is `DELAYED`."""
        if row.held:
            self._start_run(row)
        else:
            self._due_retries.append(row)
            self._judge(row)

    def reclaim(self, row: JobRow, cause: str | None = None) -> None:
        """Take a locked job from a worker that has died or frozen, and keep the cause of its death if that is known."""
        row.losses = row.losses + 1 if row.alone else max(row.losses, min(row.losses + 1, SUSPECT_LOSSES))
        lost = Entry(attempt=row.attempts + 1, outcome="lost", started_at=row.started_at, finished_at=self.now)
        append(row, attrs.evolve(lost, worker=holder_of(row), error=cause), self.blobs)
        row.token, row.alone = None, False
        if row.losses < SUSPECT_LOSSES + LOSSES_ALONE or self.rows[row.run_id, 0].cancelled:
            if cause is not None:
                self.blobs[row.run_id, row.number, "error"] = pack_error(row, ChildProcessError(cause))
            self._judge(row)
        else:
            reason = f"its worker died or froze {LOSSES_ALONE} times while running nothing else"
            reason += "" if cause is None else f" (the last time, {cause})"
            self._give_up(row, PermanentError(f"job {name_of(row)!r} was given up: {reason}"))

    def _forgive(self, row: JobRow, leased: JobRow) -> None:
        """Take back a loss alone, now that its worker turns out to be alive and never to have started the job.

        "Alone" has to be written before the start, since a job may kill its worker at once.
        """
        if row.finished_at is None and row.losses > leased.losses:
            row.losses -= 1
            self.touch(row)

    def _give_up(self, row: JobRow, error: BaseException) -> None:
        self.errors[row.run_id, row.number] = error
        self.blobs[row.run_id, row.number, "error"] = pack_error(row, error)
        self._fail(row)

    def _fail(self, row: JobRow) -> None:
        row.cause = cause_in(self.blobs[row.run_id, row.number, "error"])
        self._end(row, Stage.FAILED)

    def cancel(self, run_id: str, pause: float = 0) -> bool:
        """Cancel a locked run, or its next batch. If its root is left `CANCELLING`, workers go on after `pause`.

        Jobs that a worker holds end when it lets go of them, and their dependents after.
        """
        root = self.rows.get((run_id, 0))
        if root is None or root.finished_at is not None:
            return False
        self.has_news |= not root.cancelled
        root.cancelled, root.held = True, False
        self.touch(root)
        if root.stage not in HELD_STAGES:
            self._sweep(root, pause)
        return True

    def _sweep(self, root: JobRow, pause: float) -> None:
        self.move(root, Stage.BLOCKED)
        if not root.pending:
            self._judge(root)
            return
        self.flush()
        found = self.of_run(root, _WAITING, CANCEL_BATCH, root.swept)
        root.swept = found[-1].number if len(found) == CANCEL_BATCH else root.size
        self.move(root, *((Stage.CANCELLING, self.now + pause) if root.swept < root.size else (Stage.BLOCKED, None)))
        keys = [(root.run_id, row.number) for row in found if not row.pending]
        self.load(keys)
        for key in keys:
            if self.rows[key].stage in _WAITING:
                self._judge(self.rows[key])

    def line_up(self, root: JobRow) -> None:
        """Have a locked run that is held start once its lane and its delay allow."""
        self._start_when_due(root) if root.lane is None or root.has_turn else self._reconsider_lane(root)

    @staticmethod
    def start_of(root: JobRow) -> float:
        """Return when a run's delay ends, or 0 if it has none."""
        options = options_of(root)
        given: float = root.enqueued_at + options["delay"] if options.get("delay") else options.get("at", 0)
        return notes_of(root).get("start_at", given)

    def _start_when_due(self, root: JobRow) -> None:
        if (start := self.start_of(root)) > self.now:
            self.move(root, Stage.DELAYED, start)
        else:
            self._start_run(root)

    def _start_run(self, root: JobRow) -> None:
        root.held = False
        self.move(root, Stage.BLOCKED)
        if root.cancelled:
            self._sweep(root, 0)
            return
        blocked = self.adopt(self.of_run(root, [Stage.BLOCKED])) if root.pending else [root]
        for row in blocked:
            if not row.pending:
                row.expires_at, row.sequence = root.expires_at, root.sequence  # for leasing to see
                self._judge(row)

    def _judge(self, row: JobRow) -> None:
        replacement = None if row.replacement is None else status_at(self.rows[row.run_id, row.replacement].stage)
        root = self.rows[row.run_id, 0]
        verdict = rules.verdict(root.cancelled, row.source is not None, replacement)
        if verdict is None:
            self.move(row, Stage.READY)
            self.readied.append(row)
        elif root.cancelled and row.number and not self._cancels_left:
            self.move(row, Stage.BLOCKED)  # for the next batch
            root.swept = min(root.swept, row.number - 1)
            self.move(root, Stage.CANCELLING, root.due_at or self.now)
        else:
            self._cancels_left -= root.cancelled and row.number > 0
            self._end(row, Stage(verdict.value))

    def move(self, row: JobRow, stage: Stage, due_at: float | None = None) -> None:
        row.stage, row.due_at = stage, due_at
        self.changed[row.run_id, row.number] = row

    def _end(self, row: JobRow, stage: Stage) -> None:
        row.finished_at = self.now
        self.ended.append(row)
        if row.number:
            self.move(row, stage)
            self._unsettled.append(row)
        else:
            self.move(row, stage, row.finished_at)
            row.has_turn = False
            self._reconsider_lane(row)
            if row.options is not None:
                self._retire(row, options_of(row))

    def _retire(self, root: JobRow, options: Mapping[str, Any]) -> None:
        if "key_until" in options:
            self.keys.free(options["key"], root.run_id)
        if "follow_up" in options and root.stage in DEAD_STAGES:
            self._followed.append(root)

    def _reconsider_lane(self, root: JobRow) -> None:
        if root.lane is not None:
            self._lanes.add(root.lane)

    def settle(self) -> None:
        """Pass each ending on to its dependents, let the next run of each free lane through, and write it all."""
        if retries := sorted(self._due_retries, key=lambda row: (row.sequence, row.number)):
            # A retry goes behind the jobs that are ready, or ones that fail without end would starve them.
            for row, sequence in zip(retries, self.transaction.next_sequence(len(retries)), strict=True):
                row.sequence = sequence
                self.touch(row)
            self._due_retries = []
        depth = 0
        while self._unsettled or self._lanes:
            if self._unsettled:
                ended, self._unsettled = self._unsettled, []
                depth += 1
                self._release_dependents(ended, look_ahead=depth > 3)
            else:
                self._pass_turns()
        self.flush()
        if self._followed:
            stored = store_follow_ups(self.transaction, self._followed)
            self.created += [row for row in stored if row.queue == self.queue]
            self._followed = []

    def _pass_turns(self) -> None:
        self.flush()
        heads = self.transaction.lane_heads(self.queue, sorted(self._lanes))
        self._lanes.clear()
        # They need no lock of their own: only who holds a lane changes the roots that wait in it.
        for root in self.adopt(head for head in heads if not head.has_turn):
            self._give_turn(root)

    def _give_turn(self, root: JobRow) -> None:
        root.has_turn = True
        self.touch(root)
        if root.stage is Stage.BLOCKED and root.held:  # one that has yet to arrive is lined up when it does
            self._start_when_due(root)

    def _release_dependents(self, ended: list[JobRow], look_ahead: bool) -> None:
        if look_ahead:  # a failure is running down a long chain
            self.load_following(ended[0])
        dependents = [dependents for _, dependents in self.edges(ended)]
        self.load((row.run_id, number) for row, edges in zip(ended, dependents, strict=True) for number, _ in edges)
        for row, edges in zip(ended, dependents, strict=True):
            status = status_at(row.stage)
            for number, tolerant in edges:
                dependent = self.rows[row.run_id, number]
                if dependent.finished_at is not None or dependent.replacement not in (None, row.number):
                    continue  # it ran without this job, before the run was retried
                if dependent.replacement == row.number:
                    dependent.source, dependent.result_of, dependent.cause = origin_of(row), row.result_of, row.cause
                elif rules.spoils(status, tolerant) and origin_of(row) < (dependent.source or MOST_JOBS):
                    # Of several causes name the first in the graph, not in time.
                    dependent.source, dependent.cause = origin_of(row), row.cause
                dependent.pending -= 1
                self._judge(dependent) if not dependent.pending else self.touch(dependent)

    def inputs_of(self, rows: Sequence[JobRow]) -> list[list[int]]:
        """Return, for each row, the numbers of the jobs that it waits for."""
        return [
            inputs if row.replacement is None else [row.replacement]
            for row, (inputs, _) in zip(rows, self.edges(rows), strict=True)
        ]

    def lease(self, ready: Sequence[JobRow], token: str, seconds: float) -> None:
        """Lease ready jobs that are locked, with the `permits` that they have been given."""
        now, leased = self.transaction.now(), Stage.LEASED
        due_at, alike = renewal_due(now, seconds), defaultdict(list)
        for row in ready:
            if row.losses >= SUSPECT_LOSSES:
                self.has_news, self.since_last_start = True, now - (row.started_at or now)
            if row.notes is not None and (options := options_of(row)).get("key_until") == "started":
                self.keys.free(options["key"], row.run_id)
            row.stage, row.due_at, row.token, row.lease, row.started_at = leased, due_at, token, seconds, now
            self.rows[row.run_id, row.number] = row
            alike[row.permits].append(row)
        for rows in alike.values():
            self.transaction.save_fields(rows, ("stage", "due_at", "token", "lease", "started_at", "permits"))

    def finish(self) -> None:
        """Write the keys, and wake other workers if this transaction leaves work or a cancel for them."""
        self.keys.write()
        if self.has_news or any(self.rows[row.run_id, row.number].stage is Stage.READY for row in self.readied):
            self.transaction.notify(self.queue)


def cancel_may_not_have_reached(row: JobRow) -> bool:
    """Whether a job can be ready though its run is cancelled. The commit that cancels a run ends its first batch."""
    return row.number > CANCEL_BATCH
