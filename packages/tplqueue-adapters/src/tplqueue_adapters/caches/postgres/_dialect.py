"""PostgreSQL's words for the shared statements, and those that only it needs."""

import functools

from tplqueue_adapters.caches._sql.schema import ENDING, FORMAT, column
from tplqueue_adapters.caches._sql.statements import ROW, Statements
from tplqueue_adapters.caches.postgres._ready import first_ready

CHANNEL = "tplqueue"
LOCK_CLASS = int.from_bytes(b"tplq")
"""The first half of every advisory lock's key."""
CLOCK = "date_part('epoch', clock_timestamp())"
NEWER_FORMAT = "tplqueue format "
CONFLICT = "tplqueue will read these jobs and try again, since the number still leased is "


class PostgresStatements(Statements):
    """Each lookup is a lateral subquery that the planner cannot merge, so it is an index probe at any table size."""

    by_code_point = 'COLLATE "C"'
    prefix = "tplqueue."
    for_update = "FOR UPDATE"
    skip_locked = "FOR UPDATE SKIP LOCKED"
    now = f"SELECT {CLOCK}"
    # It must fail on the server, since the commit may be in the same batch. Plain SQL can do so only by a bad cast.
    # Its lock on `store` keeps a migration out until the transaction ends.
    check_format = f"SELECT ('{NEWER_FORMAT}' || format)::integer FROM tplqueue.store WHERE format > {FORMAT}"
    next_sequence = "SELECT json_agg(nextval('tplqueue.counter')) FROM generate_series(1, $1::integer)"
    notify = f"SELECT pg_notify('{CHANNEL}', $1)"
    allow_idling = "SELECT set_config('idle_in_transaction_session_timeout', $1, true)"
    lock_stripes = f"""
        SELECT count(pg_advisory_xact_lock({LOCK_CLASS}, value::integer)) FROM jsonb_array_elements($1::jsonb)
    """

    def __init__(self) -> None:
        super().__init__()
        # A row for each blob that exists, with no data once they add up to more than `$2`. A size costs no fetch.
        self.read_some = f"""
            SELECT b.key, CASE WHEN sum(length(j.data)) OVER (ORDER BY b.key) <= $2::bigint THEN j.data END
            FROM {self._blobs_of_batch()}
        """
        self.ready_of_groups_locked = self._ready_of_groups(self.skip_locked)
        self.ready_unlocked, self.ready_locked = map(functools.cache, (self._ready_unlocked, self._ready_locked))

    def _ready_unlocked(self, after: bool, many: bool) -> str:
        first = first_ready("$3::bigint", after=after, many=many)
        return self._rows(f"SELECT {ROW} FROM ({first}) AS b {self.each('tplqueue.jobs', 'j.ctid = b.place')}")

    def _ready_locked(self, after: bool, many: bool) -> str:
        # Looks at as many ready rows as its last parameter says, and locks `$3` of them. Locking as it looks would hold
        # rows of every payload id that it does not take. The answer also says how many it saw.
        unlocked = self.each("tplqueue.jobs", "j.ctid = b.place AND stage = 'ready'", self.skip_locked)
        return f"""
            WITH b AS MATERIALIZED ({first_ready("$7::bigint" if after else "$4::bigint", after=after, many=many)})
            SELECT json_build_array(
                (SELECT count(*) FROM b), ({self._rows(f"SELECT {ROW} FROM b {unlocked} LIMIT $3")})
            )
        """

    def first_of_each(self, rows: str) -> str:
        return f"CROSS JOIN LATERAL (SELECT * {rows}) AS j"

    def changing_all(self, update: str, count: str) -> str:
        """An update that fails on the server, as `check_format` does, unless it changes `count` rows."""
        return f"""
            WITH changed AS ({update} RETURNING 1)
            SELECT ('{CONFLICT}' || count(*))::integer FROM changed HAVING count(*) <> {count}
        """

    def items(self, parameter: str) -> str:
        elements = f"jsonb_array_elements({parameter}::jsonb) WITH ORDINALITY"
        return f"(SELECT value, ordinality - 1 AS key FROM {elements}) AS b"

    def texts(self, parameter: str) -> str:
        return f"jsonb_array_elements_text({parameter}::jsonb) AS b"

    def field(self, place: int, kind: str) -> str:
        return f"(b.value->>{place})::{kind}"

    def as_json(self, columns: str) -> str:
        return f"json_agg(json_build_array({columns}))"

    def each(self, table: str, condition: str, lock: str = "") -> str:
        return f"CROSS JOIN LATERAL (SELECT ctid, * FROM {table} j WHERE {condition} OFFSET 0 {lock}) AS j"

    def update_each(self, table: str, changes: str, batch: str, condition: str) -> str:
        found = f"CROSS JOIN LATERAL (SELECT ctid FROM {table} j WHERE {condition} OFFSET 0) AS found"
        return f"UPDATE {table} AS j SET {changes} FROM {batch} {found} WHERE j.ctid = found.ctid"

    def delete_found(self, table: str, key: str, found: str) -> str:
        return f"DELETE FROM {table} WHERE ctid = ANY (ARRAY(SELECT j.ctid {found}))"

    def listed(self, columns: str, by: str, conditions: str, first: str) -> str:
        return f"""
            SELECT j.* FROM jsonb_array_elements_text($2::jsonb) AS v, jsonb_array_elements_text($3::jsonb) AS e,
            LATERAL (
                SELECT {columns} FROM tplqueue.jobs
                WHERE {conditions} AND {column(by)} = v.value AND {ENDING} = e.value {first or "OFFSET 0"}
            ) AS j {first}
        """

    def due_rows(self, delayed: str) -> str:
        of_priority = f"{delayed} AND priority = b.level AND due_at <= $2 ORDER BY due_at LIMIT $3"
        return f"SELECT {ROW} FROM b {self.each('tplqueue.jobs', of_priority)} LIMIT $3"


SQL = PostgresStatements()
