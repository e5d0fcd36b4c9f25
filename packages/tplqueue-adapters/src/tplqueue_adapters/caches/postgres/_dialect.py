"""PostgreSQL's words for the shared statements, and those that only it needs."""

from tplqueue_adapters.caches._sql.schema import FORMAT
from tplqueue_adapters.caches._sql.statements import READY_ORDER, ROW, Statements

CHANNEL = "tplqueue"
LOCK_CLASS = int.from_bytes(b"tplq")
"""The first half of every advisory lock's key."""
CLOCK = "date_part('epoch', clock_timestamp())"
NEWER_FORMAT = "tplqueue format "


class PostgresStatements(Statements):
    """Each lookup is a lateral subquery that the planner cannot merge, so it is an index probe at any table size."""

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
        self.read_large = self.read_large.replace("data", self.hex("data"), 1)
        # Looks at the first `$4` ready rows, and locks `$3` of them. Locking as it looks would hold rows of every
        # payload id that it does not take. The answer also says how many it saw.
        unlocked = self.each("tplqueue.jobs", "j.ctid = b.place AND stage = 'ready'", self.skip_locked)
        self.ready_locked = f"""
            WITH b AS MATERIALIZED ({self._first_ready("j.ctid AS place", "$4")})
            SELECT json_build_array(
                (SELECT count(*) FROM b), ({self._rows(f"SELECT {ROW} FROM b {unlocked} LIMIT $3")})
            )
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

    def hex(self, column: str) -> str:
        return f"encode({column}, 'hex')"

    def each(self, table: str, condition: str, lock: str = "") -> str:
        return f"CROSS JOIN LATERAL (SELECT ctid, * FROM {table} j WHERE {condition} OFFSET 0 {lock}) AS j"

    def update_each(self, table: str, changes: str, batch: str, condition: str) -> str:
        found = f"CROSS JOIN LATERAL (SELECT ctid FROM {table} j WHERE {condition} OFFSET 0) AS found"
        return f"UPDATE {table} AS j SET {changes} FROM {batch} {found} WHERE j.ctid = found.ctid"

    def delete_found(self, table: str, key: str, found: str) -> str:
        return f"DELETE FROM {table} WHERE ctid = ANY (ARRAY(SELECT j.ctid {found}))"

    def ready_rows(self) -> str:
        return self._first_ready(ROW, "$3")

    def _first_ready(self, columns: str, limit: str) -> str:
        first = f"ORDER BY {READY_ORDER} LIMIT {limit}"
        of_payload = f"queue = $1 AND stage = 'ready' AND payload_id = b.value {first}"
        return f"SELECT {columns} FROM {self.texts('$2')} {self.each('tplqueue.jobs', of_payload)} {first}"


SQL = PostgresStatements()
