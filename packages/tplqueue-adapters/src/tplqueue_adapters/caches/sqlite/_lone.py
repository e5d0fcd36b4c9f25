"""Storing the commonest run, one row with no key, in one statement that writes as few pages as it can.

Moving the counter would write a page too. So whoever moves it sets some numbers aside, and may use those for as long as
nobody moves it again: they are above all others till then. A test holds this to what `insert_runs` does.
"""

import operator

from tplqueue.contracts import JobRow, NewRun
from tplqueue_adapters.caches._sql.schema import COLUMNS, FORMAT
from tplqueue_adapters.caches._sql.statements import ALL_COLUMNS
from tplqueue_adapters.caches.sqlite._connection import Connection

SPARE_NUMBERS = 100

_GIVEN = [name for name in COLUMNS if name not in ("sequence", "enqueued_at")]
_VALUES = {name: f"?{at}" for at, name in enumerate(["sequence", "enqueued_at", *_GIVEN], 2)}
_INSERT = f"""
    INSERT INTO jobs ({ALL_COLUMNS}) SELECT {",".join(_VALUES[name] for name in COLUMNS)}
    FROM counter, pragma_user_version WHERE last = ?1 AND user_version = {FORMAT}
    ON CONFLICT DO NOTHING
"""
_given = operator.attrgetter(*_GIVEN)


def is_lone(run: NewRun) -> bool:
    """Whether a run is one row and nothing else. A delay rules it out: the time is read before the lock is got."""
    return len(run.rows) == 1 and not run.blobs and run.key is None and run.rows[0].due_at is None


def insert_lone(connection: Connection, root: JobRow, now: float) -> bool:
    """Store and commit a lone run, or return False if it has to go the long way."""
    spare = connection.spare
    if not spare:
        return False
    connection.spare = spare[1:]
    connection.run(_INSERT, (spare[-1], spare[0], now, *_given(root)))
    return connection.changes() == 1
