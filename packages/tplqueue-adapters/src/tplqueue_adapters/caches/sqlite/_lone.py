"""Storing the commonest run, one row with no key, in one statement that writes as few pages as it can.

Moving the counter would write a page too. So whoever moves it sets some numbers aside, and may use those for as long as
nobody moves it again: they are above all others till then. A test holds this to what `insert_runs` does.
"""

import operator

import attrs

from tplqueue.contracts import JobRow, NewRun
from tplqueue_adapters.caches._sql.schema import COLUMNS, FORMAT, column
from tplqueue_adapters.caches.sqlite._connection import Connection

SPARE_NUMBERS = 100

# Binding a value takes time, so fields that are still `None` are left out. One is `due_at`, so a delay rules a run out,
# as it must: the time is read before the lock is got.
_UNSET = [field.name for field in attrs.fields(JobRow) if field.default is None]
_GIVEN = [name for name in COLUMNS if name not in ("sequence", "enqueued_at", *_UNSET)]
_INSERT = (
    f"INSERT INTO jobs (sequence,enqueued_at,{','.join(map(column, _GIVEN))}) SELECT ?,?{',?' * len(_GIVEN)} "
    f"FROM counter, pragma_user_version WHERE last = ? AND user_version = {FORMAT} ON CONFLICT DO NOTHING"
)
_given, _unset = operator.attrgetter(*_GIVEN), operator.attrgetter(*_UNSET)
_NONES = (None,) * len(_UNSET)


def is_lone(run: NewRun) -> bool:
    """Whether a run is one plain row and nothing else."""
    return len(run.rows) == 1 and not run.blobs and run.key is None and _unset(run.rows[0]) == _NONES


def insert_lone(connection: Connection, root: JobRow, now: float) -> bool:
    """Store and commit a lone run, or return False if it has to go the long way."""
    spare = connection.spare
    if not spare:
        return False
    connection.spare = spare[1:]
    connection.run(_INSERT, (spare[0], now, *_given(root), spare[-1]))
    return connection.changes() == 1
