"""The stored format."""

from tplqueue import CacheError

FORMAT = 1

FIXED_COLUMNS = {
    "run_id": "text",
    "number": "integer",
    "queue": "text",
    "id": "text",
    "name": "text",
    "payload_id": "text",
    "serializer": "text",
    "options": "text",
    "payload": "text",
    "lane": "text",
    "priority": "integer",
    "enqueued_at": "double precision",
}
CHANGING_COLUMNS = {
    "sequence": "bigint",
    "stage": "text",
    "due_at": "double precision",
    "finished_at": "double precision",
    "has_turn": "boolean",
    "held": "boolean",
    "cancelled": "boolean",
    "size": "integer",
    "pending": "integer",
    "attempts": "integer",
    "losses": "integer",
    "alone": "boolean",
    "token": "text",
    "lease": "double precision",
    "started_at": "double precision",
    "replacement": "integer",
    "source": "integer",
    "result_of": "text",
    "progress": "text",
}
COLUMNS = FIXED_COLUMNS | CHANGING_COLUMNS
"""The fields of a `JobRow`, in its order."""


def create_tables(prefix: str, text: str, blob: str, keyed: str) -> str:
    """Return the statements that make a store. `keyed` ends a table that is best kept in the order of its key."""
    columns = ", ".join(f"{name} {text if kind == 'text' else kind}" for name, kind in COLUMNS.items())
    return f"""
        CREATE TABLE {prefix}jobs ({columns}, PRIMARY KEY (run_id, number)) {keyed};

        -- What to lease next. The payload id comes early, so that a worker never steps over jobs it cannot handle.
        CREATE INDEX jobs_ready ON {prefix}jobs (queue, payload_id, priority DESC, sequence, number)
            WHERE stage = 'ready';

        -- Delays, leases, arrivals, dead letters and retention; and, with the index above, every count.
        CREATE INDEX jobs_timed ON {prefix}jobs (queue, stage, due_at) WHERE stage <> 'ready';

        -- Unfinished runs: the head of each lane, and the count that capacity bounds.
        CREATE INDEX runs_unfinished ON {prefix}jobs (queue, lane, has_turn DESC, sequence)
            WHERE number = 0 AND finished_at IS NULL;

        CREATE TABLE {prefix}blobs (
            run_id {text}, number integer, part {text}, data {blob} NOT NULL, PRIMARY KEY (run_id, number, part)
        );

        CREATE TABLE {prefix}marks (
            queue {text}, kind {text}, name {text}, value text NOT NULL, expires_at double precision,
            PRIMARY KEY (queue, kind, name)
        ) {keyed};
        CREATE INDEX marks_expiring ON {prefix}marks (queue, expires_at) WHERE expires_at IS NOT NULL;
    """


def check_format(found: int, where: str) -> None:
    """Refuse a store that this version cannot read."""
    if found != FORMAT:
        raise CacheError(
            f"{where} has format {found}, and this tplqueue reads format {FORMAT}; upgrade tplqueue. It is untouched"
        )
