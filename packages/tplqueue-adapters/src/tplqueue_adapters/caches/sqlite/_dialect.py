"""SQLite's words for the shared statements."""

import functools

from tplqueue_adapters.caches._sql.schema import ENDING, UNGROUPED, column
from tplqueue_adapters.caches._sql.statements import READY_AFTER, READY_ORDER, ROW, Statements

_LARGE_BLOB = 32 * 2**10


class SqliteStatements(Statements):
    """There is one writer at a time, so no row needs a lock of its own."""

    by_code_point = ""
    prefix = for_update = skip_locked = ""
    # RETURNING and a batch each cost a temporary table, which for a few rows is most of the work.
    next_sequence = "UPDATE counter SET last = last + $1; SELECT last FROM counter"
    get_one = f"SELECT {ROW} FROM jobs j WHERE run_id = ? AND number = ?"
    read_large = "SELECT data FROM blobs WHERE run_id = $1 AND number = $2 AND part = $3"

    def __init__(self) -> None:
        super().__init__()
        self.ready, self.ready_after = self._rows(self._ready(after=False)), self._rows(self._ready(after=True))
        self.blob_sizes = f"SELECT {self.as_json('b.key, length(j.data)')} FROM {self._blobs_of_batch()}"
        # Small blobs come as hex in the one answer. For a large one that holds only its place, and it is read alone.
        small = f"CASE WHEN length(j.data) < {_LARGE_BLOB} THEN hex(j.data) END"
        self.read = f"SELECT {self.as_json(f'b.key, {small}')} FROM {self._blobs_of_batch()}"

    def items(self, parameter: str) -> str:
        return f"jsonb_each({parameter}) AS b"

    texts = items

    def field(self, place: int, kind: str) -> str:
        return f"b.value->>{place}"

    def as_json(self, columns: str) -> str:
        return f"json_group_array(json_array({columns}))"

    def each(self, table: str, condition: str, lock: str = "") -> str:
        return f"CROSS JOIN {table} j ON {condition}"  # SQLite never reorders a CROSS JOIN

    def update_each(self, table: str, changes: str, batch: str, condition: str) -> str:
        return f"UPDATE {table} AS j SET {changes} FROM {batch} WHERE {condition}"

    def delete_found(self, table: str, key: str, found: str) -> str:
        # Without the outer query, one with a LIMIT makes SQLite read the whole table.
        return f"DELETE FROM {table} WHERE ({key}) IN (SELECT * FROM (SELECT {key} {found}))"

    def first_of_each(self, rows: str) -> str:
        # SQLite has no lateral join, and with `(run_id, number) IN (...)` it would read the whole table.
        keys = f"jsonb_each((SELECT {self.as_json('run_id, number')} FROM (SELECT run_id, number {rows}))) AS found"
        return f"CROSS JOIN {keys} {self.each('jobs', 'j.run_id = found.value->>0 AND j.number = found.value->>1')}"

    def _ready(self, after: bool) -> str:
        """The first `$3` ready rows of queue `$1` with the payload ids `$2`, perhaps only those in `READY_AFTER`."""
        # SQLite leaves each payload id's part of the index as soon as it cannot improve on the rows it has.
        ranges = [
            f"""
            SELECT {ROW} FROM (
                SELECT run_id, number FROM jobs INDEXED BY jobs_next
                WHERE queue = $1 AND {UNGROUPED} AND payload_id IN (SELECT value FROM jsonb_each($2)) AND {within}
                ORDER BY {order} LIMIT $3
            ) AS first CROSS JOIN jobs j WHERE j.run_id = first.run_id AND j.number = first.number
            """
            for within, order in (READY_AFTER if after else {"true": READY_ORDER}).items()
        ]
        return f"SELECT * FROM ({' UNION ALL '.join(ranges)}) ORDER BY {READY_ORDER} LIMIT $3" if after else ranges[0]

    def listed(self, columns: str, by: str, conditions: str, first: str) -> str:
        return f"""
            SELECT {columns} FROM jobs INDEXED BY runs_by_{by}
            WHERE {conditions} AND {column(by)} IN (SELECT value FROM jsonb_each($2))
                AND {ENDING} IN (SELECT value FROM jsonb_each($3)) {first}
        """

    def due_rows(self, delayed: str) -> str:
        return f"""
            SELECT {ROW} FROM jobs j INDEXED BY jobs_delayed
            WHERE {delayed} AND priority IN (SELECT level FROM b) AND due_at <= $2
            ORDER BY priority DESC, due_at LIMIT $3
        """


@functools.cache
def with_values(insert: str, rows: int, columns: int, on_conflict: str) -> str:
    """Complete an insert with a parameter for each value."""
    return f"{insert} VALUES {', '.join(['(' + ', '.join('?' * columns) + ')'] * rows)} {on_conflict}"


@functools.cache
def numbered(statement: str) -> str:
    """Turn `$1`, which to SQLite is a name, into its `?1`."""
    return statement.replace("$", "?")
