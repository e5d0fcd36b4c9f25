"""What became of a job's attempts. One that succeeds is told by its row, so it costs nothing to record."""

import json
import traceback
from typing import Any

import attrs

from tplqueue._graph.rules import summary
from tplqueue._ledger.encoding import as_text
from tplqueue._ledger.notes import note, notes_of
from tplqueue.contracts.cache import Transaction
from tplqueue.contracts.rows import BlobKey, JobRow

_LATEST = 9  # entries that are kept besides the first, in a ring, so that adding one needs no read
_LONGEST_MESSAGE = 2**10
_LONGEST_TRACEBACK = 16 * 2**10


@attrs.frozen(kw_only=True)
class Entry:
    """An attempt that did not succeed. Times are Unix seconds."""

    attempt: int
    outcome: str
    started_at: float | None
    finished_at: float | None
    worker: str | None = None
    process: str | None = None
    error_class: str | None = None
    error: str | None = None
    traceback: str | None = None

    def with_error(self, error: BaseException) -> "Entry":
        return attrs.evolve(
            self,
            error_class=as_text(f"{type(error).__module__}.{type(error).__qualname__}", _LONGEST_MESSAGE),
            error=as_text(summary(error), _LONGEST_MESSAGE),
            traceback=as_text("".join(traceback.format_exception(error)), _LONGEST_TRACEBACK),
        )


def _key(row: JobRow, place: int) -> BlobKey:
    return (row.run_id, row.number, f"attempt {place and 1 + (place - 1) % _LATEST}")


def append(row: JobRow, entry: Entry, blobs: dict[BlobKey, bytes]) -> None:
    count = notes_of(row).get("history", 0)
    blobs[_key(row, count)] = json.dumps(attrs.asdict(entry)).encode()
    note(row, history=count + 1)


def read_history(transaction: Transaction, row: JobRow) -> tuple[list[Entry], int]:
    """Return the entries that are kept, oldest first, and how many after the first are not."""
    count = notes_of(row).get("history", 0)
    keys = [_key(row, place) for place in (*range(min(count, 1)), *range(max(1, count - _LATEST), count))]
    blobs = transaction.read(keys) if keys else {}
    kept: list[dict[str, Any]] = [json.loads(blobs[key]) for key in keys if key in blobs]
    known = attrs.fields_dict(Entry)  # a later version may say more
    return [Entry(**{name: each[name] for name in each if name in known}) for each in kept], count - len(keys)
