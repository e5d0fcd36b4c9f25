"""SQLite's words for the shared statements."""

import functools

from tplqueue_adapters.caches._sql.statements import READY_ORDER, ROW, Statements


class SqliteStatements(Statements):
    """There is one writer at a time, so no row needs a lock of its own."""

    prefix = for_update = skip_locked = ""
    # RETURNING and a batch each cost a temporary table, which for a few rows is most of the work.
    next_sequence = "UPDATE counter SET last = last + $1; SELECT last FROM counter"
    get_one = f"SELECT {ROW} FROM jobs j WHERE run_id = ? AND number = ?"

    def items(self, parameter: str) -> str:
        return f"jsonb_each({parameter}) AS b"

    texts = items

    def field(self, place: int, kind: str) -> str:
        return f"b.value->>{place}"

    def as_json(self, columns: str) -> str:
        return f"json_group_array(json_array({columns}))"

    def hex(self, column: str) -> str:
        return f"hex({column})"

    def each(self, table: str, condition: str, lock: str = "") -> str:
        return f"CROSS JOIN {table} j ON {condition}"  # SQLite never reorders a CROSS JOIN

    def update_each(self, table: str, changes: str, batch: str, condition: str) -> str:
        return f"UPDATE {table} AS j SET {changes} FROM {batch} WHERE {condition}"

    def delete_found(self, table: str, key: str, found: str) -> str:
        # Without the outer query, one with a LIMIT makes SQLite read the whole table.
        return f"DELETE FROM {table} WHERE ({key}) IN (SELECT * FROM (SELECT {key} {found}))"

    def ready_rows(self) -> str:
        # SQLite leaves each payload id's part of the index as soon as it cannot improve on the rows it has.
        return f"""
            SELECT {ROW} FROM (
                SELECT run_id, number FROM jobs INDEXED BY jobs_ready
                WHERE queue = $1 AND stage = 'ready' AND payload_id IN (SELECT value FROM jsonb_each($2))
                ORDER BY {READY_ORDER} LIMIT $3
            ) AS first CROSS JOIN jobs j WHERE j.run_id = first.run_id AND j.number = first.number
        """


@functools.cache
def with_values(insert: str, rows: int, columns: int, on_conflict: str) -> str:
    """Complete an insert with a parameter for each value."""
    return f"{insert} VALUES {', '.join(['(' + ', '.join('?' * columns) + ')'] * rows)} {on_conflict}"


@functools.cache
def numbered(statement: str) -> str:
    """Turn `$1`, which to SQLite is a name, into its `?1`."""
    return statement.replace("$", "?")
