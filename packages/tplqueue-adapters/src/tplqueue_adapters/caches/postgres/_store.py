"""Finding, checking and creating the `tplqueue` schema."""

from tplqueue import CacheError
from tplqueue_adapters.caches._sql.formats import OLD_FORMAT, wrong_format
from tplqueue_adapters.caches._sql.schema import FORMAT, create_tables
from tplqueue_adapters.caches._sql.shape import Shape
from tplqueue_adapters.caches.postgres._dialect import LOCK_CLASS
from tplqueue_adapters.caches.postgres._inserting import CREATE_FUNCTION, FUNCTION
from tplqueue_adapters.caches.postgres._link import COMMIT, Command, Link

TEXT = 'text COLLATE "C"'
SHAPE = Shape(enqueue_runs=FUNCTION)

# NULL if the schema is missing or empty.
_IS_OURS = """
    SELECT bool_or(relname = 'store' AND attname = 'format' AND atttypid = 'integer'::regtype)
    FROM pg_namespace n JOIN pg_class c ON n.oid = relnamespace JOIN pg_attribute ON attrelid = c.oid
    WHERE nspname = 'tplqueue'
"""
_NAMES = """
    SELECT string_agg(name, ' ') FROM (
        SELECT relname::text FROM pg_class WHERE relnamespace = 'tplqueue'::regnamespace
        UNION ALL SELECT proname::text FROM pg_proc WHERE pronamespace = 'tplqueue'::regnamespace
        UNION ALL SELECT attname::text FROM pg_attribute WHERE attrelid = to_regclass('tplqueue.jobs')
    ) AS present (name)
"""
_STORED_SHAPE = "SELECT to_jsonb(store)->>'shape' FROM tplqueue.store"  # NULL if there is no such column
LOCK = f"SELECT pg_advisory_xact_lock({LOCK_CLASS}, -1)"
# Leasing a job adds a second entry beside its first in each of these, and a full page would have to split.
LEAVE_ROOM = "".join(
    f"ALTER INDEX tplqueue.{name} SET (fillfactor = 45);" for name in ("jobs_pkey", "runs_by_payload_id")
)
_CREATE = f"""DO $create$ BEGIN
    -- An empty schema may have been made for a user who has no right to make one.
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'tplqueue') THEN CREATE SCHEMA tplqueue; END IF;
    {create_tables("tplqueue.", TEXT, "bytea", "")}
    -- By default a vacuum waits for a fifth of the rows to be dead, and a day of finished jobs makes that far too many.
    -- It also passes over the indexes when few pages have dead rows, and it is the indexes that leasing reads.
    -- And to cut off empty pages it waits up to 5 s for a lock that busy workers never leave free, while more rows die.
    ALTER TABLE tplqueue.jobs SET (
        autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 5000, vacuum_index_cleanup = on,
        vacuum_truncate = off
    );
    {LEAVE_ROOM}
    CREATE SEQUENCE tplqueue.counter;
    CREATE TABLE tplqueue.store (format integer NOT NULL, shape text);
    INSERT INTO tplqueue.store (format, shape) VALUES ({FORMAT}, '{SHAPE.text}');
    {CREATE_FUNCTION}
END $create$"""


def open_store(link: Link, where: object, *, create: bool) -> int:
    """Make sure that the database holds a store that we can use or migrate, and return its format."""
    if (found := stored_format(link, where)) is not None:
        return found
    if not create:
        raise CacheError(f"there is no store in {where}")
    if (encoding := link.value("SHOW server_encoding")) not in (b"UTF8", b"SQL_ASCII"):
        raise CacheError(f"{where} has the encoding {(encoding or b'').decode()}, and a store needs UTF8")
    link.exchange([*link.begin, (LOCK, ())])
    found = stored_format(link, where)
    creation: list[Command] = [] if found else [(_CREATE, ())]
    link.exchange([*creation, COMMIT])
    return found or FORMAT


def stored_format(link: Link, where: object) -> int | None:
    """Return the store's format, or `None` if there is no store. Refuse one that we can neither use nor migrate."""
    if (is_ours := link.value(_IS_OURS)) is None:
        return None
    if is_ours != b"t":
        raise CacheError(f"the schema tplqueue in {where} holds another program's tables, and is untouched")
    found = int(link.value("SELECT format FROM tplqueue.store") or 0)
    if found == FORMAT:
        shape, names = ((link.value(query) or b"").decode() for query in (_STORED_SHAPE, _NAMES))
        SHAPE.check(shape, names.split(), f"the store in {where}")
    elif found != OLD_FORMAT:
        raise wrong_format(found, f"the store in {where}")
    return found
