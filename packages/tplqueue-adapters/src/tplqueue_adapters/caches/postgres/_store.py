"""Finding, checking and creating the `tplqueue` schema."""

from tplqueue import CacheError
from tplqueue_adapters.caches._sql.schema import FORMAT, check_format, create_tables
from tplqueue_adapters.caches.postgres._dialect import LOCK_CLASS
from tplqueue_adapters.caches.postgres._inserting import CREATE_FUNCTION
from tplqueue_adapters.caches.postgres._link import COMMIT, Command, Link

# NULL if the schema is missing or empty.
_IS_OURS = """
    SELECT bool_or(relname = 'store' AND attname = 'format' AND atttypid = 'integer'::regtype)
    FROM pg_namespace n JOIN pg_class c ON n.oid = relnamespace JOIN pg_attribute ON attrelid = c.oid
    WHERE nspname = 'tplqueue'
"""
_LOCK = f"SELECT pg_advisory_xact_lock({LOCK_CLASS}, -1)"
_CREATE = f"""DO $create$ BEGIN
    -- An empty schema may have been made for a user who has no right to make one.
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'tplqueue') THEN CREATE SCHEMA tplqueue; END IF;
    {create_tables("tplqueue.", 'text COLLATE "C"', "bytea", "")}
    -- By default a vacuum waits for a fifth of the rows to be dead, and a day of finished jobs makes that far too many.
    -- It also passes over the indexes when few pages have dead rows, and it is the indexes that leasing reads.
    -- And to cut off empty pages it waits up to 5 s for a lock that busy workers never leave free, while more rows die.
    ALTER TABLE tplqueue.jobs SET (
        autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 5000, vacuum_index_cleanup = on,
        vacuum_truncate = off
    );
    -- Leasing a job adds a second entry beside its first in each of these, and a full page would have to split.
    ALTER INDEX tplqueue.jobs_pkey SET (fillfactor = 45);
    ALTER INDEX tplqueue.runs_unfinished SET (fillfactor = 45);
    CREATE SEQUENCE tplqueue.counter;
    CREATE TABLE tplqueue.store (format integer NOT NULL);
    INSERT INTO tplqueue.store VALUES ({FORMAT});
    {CREATE_FUNCTION}
END $create$"""


def open_store(link: Link, where: object, *, create: bool) -> None:
    """Make sure that the database holds a store that we can read."""
    if _exists(link, where):
        return
    if not create:
        raise CacheError(f"there is no store in {where}")
    if (encoding := link.value("SHOW server_encoding")) not in (b"UTF8", b"SQL_ASCII"):
        raise CacheError(f"{where} has the encoding {(encoding or b'').decode()}, and a store needs UTF8")
    link.exchange([*link.begin, (_LOCK, ())])
    creation: list[Command] = [] if _exists(link, where) else [(_CREATE, ())]
    link.exchange([*creation, COMMIT])


def _exists(link: Link, where: object) -> bool:
    is_ours = link.value(_IS_OURS)
    if is_ours == b"t":
        check_format(int(link.value("SELECT format FROM tplqueue.store") or 0), f"the store in {where}")
    elif is_ours is not None:
        raise CacheError(f"the schema tplqueue in {where} holds another program's tables, and is untouched")
    return is_ours is not None
