"""Migrating a store on PostgreSQL: in one transaction, and in place, so that grants, owners and settings stay."""

import functools
import time

from tplqueue import CacheUnavailable
from tplqueue_adapters.caches._sql.backfill import backfill
from tplqueue_adapters.caches._sql.formats import LIVE_WORKERS, OLD_FORMAT, not_migrated, spare_workers
from tplqueue_adapters.caches._sql.schema import FORMAT, migrate_tables
from tplqueue_adapters.caches.postgres._dialect import CLOCK, SQL
from tplqueue_adapters.caches.postgres._inserting import CREATE_FUNCTION
from tplqueue_adapters.caches.postgres._link import COMMIT, Link, first_value
from tplqueue_adapters.caches.postgres._store import LEAVE_ROOM, LOCK, SHAPE, TEXT, stored_format

_PAUSE = 0.1
_PATIENCE = 360  # times the timeout, since an index of a large table may have to be built

_HAS_RIGHT = """
    SELECT bool_and(pg_has_role(owner, 'USAGE')) AND has_schema_privilege('tplqueue', 'CREATE') FROM (
        SELECT relowner FROM pg_class WHERE oid IN ('tplqueue.jobs'::regclass, 'tplqueue.store'::regclass)
        UNION ALL SELECT proowner FROM pg_proc WHERE pronamespace = 'tplqueue'::regnamespace AND proname = 'insert_runs'
    ) AS owners (owner)
"""
# With the format, since another process may have migrated the store and started a worker by now.
_LIVE_WORKERS = f"""
    {LIVE_WORKERS.format(prefix="tplqueue.", now=CLOCK)} AND (SELECT format FROM tplqueue.store) = {OLD_FORMAT}
"""
_LOCK_HOLDERS = """
    SELECT string_agg(DISTINCT concat(pid, ':', virtualtransaction), ' ') FROM pg_locks
    WHERE granted AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
        AND relation IN ('tplqueue.store'::regclass, 'tplqueue.jobs'::regclass, 'tplqueue.marks'::regclass)
        AND pid IS DISTINCT FROM pg_backend_pid()
"""
# Everyone else queues behind a request for these locks, so it is a short one. That also makes us, and not an
# application, the one to give way in a deadlock.
_SETTINGS = "SELECT set_config('lock_timeout', '250ms', true), set_config('statement_timeout', '0', true)"
_LOCK_TABLES = """DO $lock$ BEGIN
    LOCK TABLE tplqueue.store, tplqueue.jobs, tplqueue.marks;
    PERFORM set_config('tplqueue.locked', 'yes', true);
EXCEPTION WHEN lock_not_available OR deadlock_detected THEN NULL;
END $lock$"""
_IS_LOCKED = "SELECT current_setting('tplqueue.locked', true)"
# The function's new name is what stops a producer of format 1.
_MIGRATE = f"""DO $migrate$ BEGIN
    {migrate_tables("tplqueue.", TEXT)}
    {LEAVE_ROOM}
    ALTER FUNCTION tplqueue.insert_runs RENAME TO enqueue_runs;
    {CREATE_FUNCTION}
    ALTER TABLE tplqueue.store ADD COLUMN shape text;
    UPDATE tplqueue.store SET format = {FORMAT}, shape = '{SHAPE.text}';
END $migrate$"""


def migrate_store(link: Link, where: object, timeout: float, *, force: bool) -> bool:
    """Migrate an older store, or return False if another process was first. `force` does so under live workers."""
    store = f"the store in {where}"
    if link.value(_HAS_RIGHT) != b"t":
        raise not_migrated(
            store,
            "this user may not alter it; run `tplqueue migrate` as the owner of its tables, with CREATE on the schema",
        )
    if not force:
        spare_workers(int(link.value(_LIVE_WORKERS) or 0), store)
    deadline = time.monotonic() + timeout
    while True:
        if not (lasting := _lasting_transactions(link)):
            link.exchange([*link.begin, (LOCK, ())])
            if stored_format(link, where) != OLD_FORMAT:
                link.exchange([COMMIT])
                return False
            link.exchange([(_SETTINGS, ()), (_LOCK_TABLES, ())])
            if link.value(_IS_LOCKED) == b"yes":
                if not force:  # one may have started since
                    spare_workers(int(link.value(_LIVE_WORKERS) or 0), store)
                link.exchange([(_MIGRATE, ())], _PATIENCE)
                backfill(SQL, "convert_from(data, 'UTF8')", functools.partial(_ask, link))
                link.exchange([COMMIT], _PATIENCE)
                return True
            link.exchange([COMMIT])
        elif stored_format(link, where) != OLD_FORMAT:
            return False
        if time.monotonic() > deadline:
            pids = ", ".join(sorted({holder.partition(":")[0] or "prepared" for holder in lasting}))
            raise not_migrated(
                store,
                f"open transactions{pids and f' (server process {pids})'} have been using it for {timeout:g} s; "
                "let them end, then run `tplqueue migrate`",
                CacheUnavailable,
            )


def _ask(link: Link, statement: str, parameter: str) -> bytes | None:
    return first_value(link.exchange([(statement, (parameter,))], _PATIENCE)[0])


def _lasting_transactions(link: Link) -> set[str]:
    """Return the transactions that hold a lock on the tables throughout a pause. Looking holds nobody up."""
    if not (before := _lock_holders(link)):
        return before
    time.sleep(_PAUSE)
    return before & _lock_holders(link)


def _lock_holders(link: Link) -> set[str]:
    return set((link.value(_LOCK_HOLDERS) or b"").decode().split())
