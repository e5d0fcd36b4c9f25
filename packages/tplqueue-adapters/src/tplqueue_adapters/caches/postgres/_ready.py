"""Finding the first ready rows, in an index that has a range for each payload id."""

from tplqueue_adapters.caches._sql.schema import UNGROUPED
from tplqueue_adapters.caches._sql.statements import READY_AFTER, READY_ORDER

_COLUMNS = "ctid AS place, payload_id, priority, sequence, number"


def first_ready(count: str, *, after: bool, many: bool) -> str:
    """Return a query for the `place` of the first `count` ready rows of queue `$1` with the payload ids `$2`, in order.

    With `after` they are those in `READY_AFTER`. `many` changes only the cost: it suits many payload ids.
    """

    def rows_of(payload_id: str, limit: str) -> str:
        rows = f"SELECT {_COLUMNS} FROM tplqueue.jobs WHERE queue = $1 AND {UNGROUPED} AND payload_id = {payload_id}"
        first = f"ORDER BY {READY_ORDER} LIMIT {limit}"
        if after:
            rows = " UNION ALL ".join(f"({rows} AND {within} {first})" for within in READY_AFTER)
        return f"LATERAL ({rows} {first}) AS j"

    asked, first = "jsonb_array_elements_text($2::jsonb) AS asked", f"ORDER BY {READY_ORDER} LIMIT {count}"
    if not many:
        return f"SELECT place FROM {asked}, {rows_of('asked.value', count)} {first}"
    # Reading `count` rows of every id would cost their product. So the ids are ranked by their first rows, and the nth
    # gives a share of just over `count / n`: enough whether their jobs alternate or come in blocks. An id whose
    # whole share is among the best may have more that belong there, and is read again in full.
    return f"""
        WITH shares AS MATERIALIZED (
            SELECT payload_id, {count} / row_number() OVER (ORDER BY {READY_ORDER}) + 1 AS share
            FROM (SELECT j.* FROM {asked}, {rows_of("asked.value", "1")} {first}) AS heads
        ), best AS MATERIALIZED (
            SELECT j.*, share FROM shares, {rows_of("shares.payload_id", "shares.share")} {first}
        ), exhausted AS MATERIALIZED (
            SELECT payload_id FROM best GROUP BY payload_id, share HAVING count(*) = share
        )
        SELECT place FROM (
            SELECT place, payload_id, priority, sequence, number FROM best
            WHERE payload_id NOT IN (SELECT payload_id FROM exhausted)
            UNION ALL SELECT j.* FROM exhausted, {rows_of("exhausted.payload_id", count)}
        ) AS candidates {first}
    """
