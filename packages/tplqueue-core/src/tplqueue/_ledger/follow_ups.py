"""The run that follows a dead letter. It is encoded with the run that names it, and stored each time that one dies."""

import json
from collections.abc import Sequence

import attrs

from tplqueue._graph.identity import new_id
from tplqueue._ledger.encoding import options_of
from tplqueue._ledger.outcomes import origin_of
from tplqueue.contracts.cache import Transaction, insert_runs
from tplqueue.contracts.rows import BlobKey, JobRow, NewRun


def encode_follow_up(run: NewRun) -> bytes:
    blobs = [(number, part, data.decode("latin-1")) for (_, number, part), data in run.blobs.items()]
    return json.dumps({"rows": [attrs.asdict(row) for row in run.rows], "blobs": blobs}, ensure_ascii=False).encode()


def store_follow_ups(transaction: Transaction, dead: Sequence[JobRow]) -> list[JobRow]:
    """Store the follow-ups of roots whose errors have been written, and return their rows."""
    keys: list[BlobKey] = [(root.run_id, 0, "follow-up") for root in dead]
    errors: list[BlobKey] = [(root.run_id, origin_of(root), "error") for root in dead]
    blobs = transaction.read(keys + errors)
    runs = [_decode(blobs[key], blobs[error]) for key, error in zip(keys, errors, strict=True)]
    for queue in sorted({run.rows[0].queue for run in runs}):
        insert_runs(transaction, [run for run in runs if run.rows[0].queue == queue])
    return [row for run in runs for row in run.rows]


def _decode(data: bytes, error: bytes) -> NewRun:
    fields, run_id, known = json.loads(data), new_id(), attrs.fields_dict(JobRow)
    rows = [JobRow(**{name: row[name] for name in row if name in known}) for row in fields["rows"]]
    for row in rows:
        row.run_id, row.id = run_id, new_id() if row.number else run_id
    rows[0].options = json.dumps(options_of(rows[0]) | {"failure": error.decode()})
    return NewRun(rows, {(run_id, number, part): text.encode("latin-1") for number, part, text in fields["blobs"]})
