"""Acting for a worker that cannot act for itself."""

import contextlib
from collections.abc import Collection, Iterator, Mapping

from tplqueue._client.admin import Admin, store_of
from tplqueue._ledger.lease_terms import SUSPECT_LOSSES, holder_of
from tplqueue._ledger.reports import Report, ReportKind
from tplqueue._ledger.transitions import HELD_STAGES, Ledger
from tplqueue.contracts.cache import NO_LIMIT
from tplqueue.contracts.rows import JobRow


class WorkerLeases:
    """The leases of the worker whose id is `worker_id`, on the client's queue, as its supervisor sees them."""

    def __init__(self, client: Admin, worker_id: str) -> None:
        self._store = store_of(client)
        self._worker_id = worker_id

    @contextlib.contextmanager
    def _locked(self) -> Iterator[tuple[Ledger, list[JobRow]]]:
        with self._store.transaction() as transaction:
            ledger = Ledger(transaction, self._store.queue)
            seen = [row for row in transaction.timed(ledger.queue, HELD_STAGES, None, NO_LIMIT) if self._is_its(row)]
            ledger.lock(seen)
            yield ledger, [row for row in ledger.rows.values() if self._is_its(row)]
            ledger.settle()
            ledger.finish()

    def _is_its(self, row: JobRow) -> bool:
        return row.stage in HELD_STAGES and holder_of(row) == self._worker_id

    def renew(self) -> set[str]:
        """Renew them, and the worker's record of being alive. Return the ids of the jobs whose runs are cancelled."""
        with self._locked() as (ledger, rows):
            for row in rows:
                ledger.record(Report(row, ReportKind.STILL_HELD, row.attempts, row.progress, alone=row.alone))
            if rows:
                self._mark(ledger, ledger.now + max(row.lease or 0 for row in rows))
            return {row.id for row in rows if ledger.rows[row.run_id, 0].cancelled}

    def release(
        self,
        cause: str,
        *,
        lost: Collection[str] | None = (),
        timed_out: Mapping[str, str] | None = None,
        suspects: Collection[str] = (),
    ) -> int:
        """Free them at once, now that the worker's process has ended, and return how many there were.

        The jobs whose ids are in `lost`, or all if that is `None`, count a lost lease, with `cause` on record. Those in
        `timed_out` are charged a `TimeoutError` with that message. Nothing is held against the others, but `suspects`
        are to run alone next.
        """
        with self._locked() as (ledger, rows):
            for row in rows:
                if lost is None or row.id in lost:
                    ledger.reclaim(row, cause)
                    continue
                report = Report(row, ReportKind.HANDED_BACK, row.attempts, row.progress)
                report.timed_out = (timed_out or {}).get(row.id)
                if report.timed_out is not None:
                    row.losses = 0  # or it would wait for a worker of its own only to have its timeout recorded
                elif row.id in suspects:
                    row.losses = max(row.losses, SUSPECT_LOSSES)
                ledger.record(report)
            self._mark(ledger, None)
            return len(rows)

    def _mark(self, ledger: Ledger, expires_at: float | None) -> None:
        transaction, name = ledger.transaction, self._worker_id
        if (about := transaction.marks(ledger.queue, "worker", name).get(name)) is not None:
            transaction.swap_mark(
                ledger.queue, "worker", name, about, None if expires_at is None else about, expires_at
            )
