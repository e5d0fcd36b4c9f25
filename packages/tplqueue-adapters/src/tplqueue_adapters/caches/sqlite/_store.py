"""Checking, creating and migrating the store in a SQLite database."""

import time

from tplqueue import CacheError
from tplqueue_adapters.caches._sql.backfill import backfill
from tplqueue_adapters.caches._sql.formats import LIVE_WORKERS, OLD_FORMAT, spare_workers, wrong_format
from tplqueue_adapters.caches._sql.schema import FORMAT, create_tables, migrate_tables
from tplqueue_adapters.caches._sql.shape import Shape
from tplqueue_adapters.caches.sqlite._connection import Connection
from tplqueue_adapters.caches.sqlite._dialect import SqliteStatements, numbered

APPLICATION_ID = int.from_bytes(b"tplq")

_SHAPE = Shape()
_STAMP = f"""
    CREATE TABLE store (shape text);
    INSERT INTO store (shape) VALUES ('{_SHAPE.text}');
    PRAGMA user_version = {FORMAT};
"""
CREATE = f"""
    {create_tables("", "text", "blob", "WITHOUT ROWID")}
    CREATE TABLE counter (last integer NOT NULL);
    INSERT INTO counter (last) VALUES (0);
    PRAGMA application_id = {APPLICATION_ID};
    {_STAMP}
"""
MIGRATE = migrate_tables("", "text") + _STAMP
_IDENTITY = """
    SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
    FROM pragma_application_id, pragma_user_version
"""
_NAMES = "SELECT name FROM sqlite_schema UNION ALL SELECT name FROM pragma_table_info('jobs')"


def work_needed(connection: Connection, where: str, *, create: bool, migrate: bool, force: bool) -> str | None:
    """Return the statements that would make the database a current store, if it needs any, or else refuse it.

    `force` migrates even under live workers.
    """
    application, version, tables = connection.run(_IDENTITY)[0]
    if application != APPLICATION_ID:
        if application or version or tables:
            raise CacheError(
                f"{where} is another program's SQLite file, and is untouched; tplqueue needs a file of its own"
            )
        if not create:
            raise CacheError(f"there is no store at {where}, which is empty")
        return CREATE
    if version == OLD_FORMAT and migrate:
        if not force:
            # The format is read again, since another process may have migrated it and started a worker by now.
            live = f"{LIVE_WORKERS.format(prefix='', now='?')} AND (SELECT * FROM pragma_user_version) = {OLD_FORMAT}"
            spare_workers(connection.run(live, (time.time(),))[0][0], where)
        return MIGRATE
    if version != FORMAT:
        raise wrong_format(version, where)
    names = {name for (name,) in connection.run(_NAMES)}
    shapes = connection.run("SELECT shape FROM store") if "store" in names else []
    _SHAPE.check(" ".join(shape for (shape,) in shapes), names, where)
    return None


def carry_out(connection: Connection, work: str) -> None:
    """Run what `work_needed` has returned, in the caller's transaction."""

    def ask(statement: str, parameter: str) -> str | None:
        return next((value for (value,) in connection.run(numbered(statement), (parameter,))), None)

    connection.run(work)
    if work == MIGRATE:
        backfill(SqliteStatements(), "CAST(data AS text)", ask)
