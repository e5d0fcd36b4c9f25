"""A store with a day's runs of a busy application, written straight into its tables, since enqueueing takes minutes."""

import contextlib
import time

import apsw
import psycopg

from tplqueue import Client
from tplqueue_adapters.caches._sql.schema import INDEXES

DAY = 86_400
TIMEOUT, REFUSAL = "TimeoutError: no answer in … s", "PermissionError: HTTP 403"

# Of every hundred runs, ten have failed, two are cancelled, ten are ready, three are delayed, and the rest succeeded.
_STAGE = """CASE WHEN n % 100 < 10 THEN 'failed' WHEN n % 100 < 12 THEN 'cancelled' WHEN n % 100 < 22 THEN 'ready'
    WHEN n % 100 < 25 THEN 'delayed' ELSE 'succeeded' END"""
# `kind` has nothing to do with the stage. Fields that go by it exclude each other, though each is common.
_COLUMNS = {
    "run_id": "id",
    "id": "id",
    "queue": "'default'",
    "payload_id": "CASE WHEN n = 7 THEN 'rare' WHEN kind < 3 THEN 'mail' WHEN kind < 6 THEN 'sync' "
    "ELSE 'report-' || (n % 19) END",
    "name": "CASE WHEN n = 7 THEN 'rare' WHEN kind < 3 THEN 'welcome' END",
    "group_name": "CASE WHEN kind IN (3, 4) THEN 'largest' WHEN kind = 5 THEN 'tenant-' || (n % 997) END",
    "run_key": "CASE WHEN n % 3 = 1 THEN 'order-' || n END",
    "lane": "CASE WHEN stage IN ('ready', 'delayed') THEN NULL WHEN kind = 6 THEN 'ledger' "
    "WHEN kind = 0 THEN 'account-' || (n % 9973) END",
    "cause": f"CASE WHEN stage <> 'failed' THEN NULL WHEN kind < 3 THEN '{REFUSAL}' WHEN kind < 6 THEN '{TIMEOUT}' "
    "ELSE 'KeyError: ' || (n % 41) END",
    "serializer": "'json'",
    "payload": """'{"index":' || n || '}'""",
    "enqueued_at": "at",
    "sequence": "n - {runs}",
    "stage": "stage",
    "due_at": f"CASE stage WHEN 'ready' THEN NULL WHEN 'delayed' THEN at + {2 * DAY} ELSE at END",
    "finished_at": "CASE WHEN stage NOT IN ('ready', 'delayed') THEN at END",
    "held": "stage = 'delayed'",
    "cancelled": "stage = 'cancelled'",
    "size": "1",
    **dict.fromkeys(("number", "priority", "pending", "attempts", "losses"), "0"),
    **dict.fromkeys(("has_turn", "alone"), "false"),
}


def id_of(number):
    """Like real ids, these rise with time."""
    return f"{number:016x}{number:016x}"


def letters_among(runs):
    return runs // 100 * 10 + min(runs % 100, 10)


def fill(url, runs):
    with Client(url) as client:
        client.statistics()
    if url.startswith("sqlite:"):
        with contextlib.closing(apsw.Connection(url.removeprefix("sqlite:///"))) as connection:
            connection.execute("PRAGMA cache_size = -500000; PRAGMA synchronous = OFF")
            numbers = f"WITH RECURSIVE s (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM s LIMIT {runs}) SELECT n FROM s"
            connection.execute(_script("", numbers, "printf('%016x%016x', n, n)", runs)).fetchall()
    else:
        with psycopg.connect(url, autocommit=True) as connection:
            numbers = f"SELECT generate_series(0, {runs - 1}::bigint) AS n"
            connection.execute(_script("tplqueue.", numbers, "repeat(lpad(to_hex(n), 16, '0'), 2)", runs))
            connection.execute("VACUUM ANALYZE tplqueue.jobs")


def _script(prefix, numbers, run_id, runs):
    indexes = {name: definition for name, definition in INDEXES.items() if definition.startswith("jobs ")}
    at = f"{time.time() - DAY / 2} + n * {DAY / 2 / runs:.9f}"
    return f"""
        {"".join(f"DROP INDEX {prefix}{name};" for name in indexes)}
        INSERT INTO {prefix}jobs ({", ".join(_COLUMNS)})
        SELECT {", ".join(_COLUMNS.values()).replace("{runs}", str(runs))} FROM (
            SELECT n, n % 7 AS kind, {run_id} AS id, {_STAGE} AS stage, {at} AS at FROM ({numbers}) AS numbers
        ) AS runs;
        {"".join(f"CREATE INDEX {name} ON {prefix}{definition};" for name, definition in indexes.items())}
    """
