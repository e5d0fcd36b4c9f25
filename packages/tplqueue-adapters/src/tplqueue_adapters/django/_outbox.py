"""Runs that wait in a database of the project for their transaction to commit, and forwarding them to the store."""

import base64
import hashlib
import itertools
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs
from django.db import connections

from tplqueue import DuplicateKey
from tplqueue.contracts import Cache, JobRow, NewRun, Transaction, insert_runs

if TYPE_CHECKING:
    from django.db.models import QuerySet

    from tplqueue_adapters.django.models import OutboxRun

_BATCH = 100
_KEEP_RECEIPTS = 7 * 24 * 3600.0


@attrs.frozen
class Outbox:
    """One backend's rows in one database."""

    backend: str
    database: str

    def rows(self) -> "QuerySet[OutboxRun]":
        from tplqueue_adapters.django.models import OutboxRun  # which needs the apps to be loaded

        return OutboxRun.objects.using(self.database).filter(backend=self.backend).order_by("id")

    def has_table(self) -> bool:
        return self.rows().model._meta.db_table in connections[self.database].introspection.table_names()

    def add(self, runs: Sequence[NewRun], store: Cache) -> list[str]:
        """Keep runs, and answer as the store would: a run whose key is taken is left out for the one that has it."""
        ids, kept, holders = [], [], dict[str, str]()
        for run in runs:
            holder = run_id = run.rows[0].run_id
            if run.key is not None:
                holder = holders.setdefault(run.key, self._holder(run, run.key, store) or run_id)
                if holder != run_id and run.exclusive:
                    raise DuplicateKey(run.key, holder)
            ids.append(holder)
            kept += [run] if holder == run_id else []
        rows = self.rows()
        rows.bulk_create(
            rows.model(backend=self.backend, run_id=run.rows[0].run_id, key=_digest(run), run=_encode(run))
            for run in kept
        )
        return ids

    def _holder(self, run: NewRun, key: str, store: Cache) -> str | None:
        waiting = self.rows().filter(key=_digest(run)).values_list("run_id", flat=True).first()  # before it can leave
        with store.transaction() as transaction:
            return transaction.marks(run.rows[0].queue, "key", key).get(key) or waiting

    def find(self, run_id: str) -> NewRun | None:
        text = self.rows().filter(run_id=run_id).values_list("run", flat=True).first()
        return None if text is None else _decode(text)

    def forward(self, store: Cache) -> int:
        """Move the rows to the store, oldest first, and return how many there were. Only outside a transaction.

        Any number of processes may do so at once, and die at any point.
        """
        count = 0
        while batch := list(self.rows().values_list("id", "run")[:_BATCH]):
            runs = [_decode(text) for _, text in batch]
            for _, of_one_queue in itertools.groupby(runs, key=lambda run: run.rows[0].queue):
                with store.transaction() as transaction:
                    _store_once(transaction, list(of_one_queue))
            self.rows().filter(id__in=[row_id for row_id, _ in batch]).delete()
            count += len(batch)
            if len(batch) < _BATCH:
                break
        return count


def _store_once(transaction: Transaction, runs: list[NewRun]) -> None:
    """Store runs with a receipt for each, which still stops a second copy when the first has ended and been deleted."""
    queue, expiry = runs[0].rows[0].queue, transaction.now() + _KEEP_RECEIPTS
    ids = [run.rows[0].run_id for run in runs]
    new = {each for each in sorted(ids) if transaction.swap_mark(queue, "key", _receipt(each), None, each, expiry)}
    if fresh := list({each: run for each, run in zip(ids, runs, strict=True) if each in new}.values()):
        for run, holder in zip(fresh, insert_runs(transaction, fresh), strict=True):
            if holder != (run_id := run.rows[0].run_id):
                transaction.swap_mark(queue, "key", _receipt(run_id), run_id, holder, expiry)


def stored_as(store: Cache, run_id: str) -> str:
    """Return the id that stands for a forwarded run: its own, unless another run took its key while it waited."""
    with store.transaction() as transaction:
        for queue in transaction.queues():
            for holder in transaction.marks(queue, "key", _receipt(run_id)).values():
                return holder
    return run_id


def _receipt(run_id: str) -> str:
    return f"tplqueue.outbox:{run_id}"


def _digest(run: NewRun) -> str:
    return "" if run.key is None else hashlib.sha256(json.dumps([run.rows[0].queue, run.key]).encode()).hexdigest()


def _encode(run: NewRun) -> str:
    """Leave out `exclusive`: once the caller has committed, nobody is there to raise to."""
    return json.dumps(
        {
            "rows": [attrs.asdict(row, recurse=False) for row in run.rows],
            "blobs": [(*key, base64.b64encode(data).decode()) for key, data in run.blobs.items()],
            "key": run.key,
            "key_lifetime": run.key_lifetime,
        }
    )


def _decode(text: str) -> NewRun:
    run, known = json.loads(text), attrs.fields_dict(JobRow)  # a later version may say more
    return NewRun(
        [JobRow(**{name: row[name] for name in row if name in known}) for row in run["rows"]],
        {(run_id, number, part): base64.b64decode(data) for run_id, number, part, data in run["blobs"]},
        run["key"],
        run["key_lifetime"],
    )
