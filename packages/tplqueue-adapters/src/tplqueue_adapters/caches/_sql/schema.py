"""The stored format. A line added to `COLUMNS` or `INDEXES` serves new stores, the migration and the shape alike."""

import attrs

from tplqueue.contracts import JobRow

FORMAT = 2

COLUMNS = {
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
    "edges": "text",
    "swept": "integer",
    "group": "text",
    "permits": "text",
    "expires_at": "double precision",
    "notes": "text",
    "key": "text",
    "cause": "text",
}
"""The fields of a `JobRow`, in its order, with their SQL types."""

_FIELDS = list(COLUMNS)
_FIXED = {*_FIELDS[: _FIELDS.index("sequence")], "edges", "group", "key"}
CHANGING_COLUMNS = {name: kind for name, kind in COLUMNS.items() if name not in _FIXED}
ADDED_COLUMNS = _FIELDS[_FIELDS.index("progress") + 1 :]
"""Those that format 1 lacks. A row that was stored without one has the field's default."""

RENAMED = {"token": "lease_token", "group": "group_name", "key": "run_key"}
"""Columns that are not named as their fields. Format 1 names `token` whenever it reads, adds or acknowledges a job, so
its processes fail instead of misreading format 2."""

IS_DELAYED = "(stage = 'delayed') IS TRUE"
"""Worded so that a planner uses `jobs_delayed` for the statements that say just this, and no other index for them."""

UNGROUPED = "stage = 'ready' AND group_name IS NULL"
GROUPED = "stage = 'ready' AND group_name IS NOT NULL"
HAS_PERMITS = "(permits IS NOT NULL AND stage IN ('leased', 'overdue')) IS TRUE"

IN_A_LANE = "(lane IS NOT NULL AND number = 0 AND finished_at IS NULL) IS TRUE"
EXPIRING = "(expires_at IS NOT NULL AND number = 0 AND finished_at IS NULL) IS TRUE"

ENDING = "(CASE WHEN finished_at IS NULL THEN '' ELSE stage END)"
LISTED_BY = {
    field: f"(number = 0 AND {RENAMED.get(field, field)} IS NOT NULL) IS TRUE"
    for field in ("payload_id", "key", "lane", "name", "group", "cause")
}
"""The roots in each index for lists. A run with none of the other fields is only in that of payload ids."""
_SIFTED_BY = {
    "payload_id": ("name",),
    "lane": ("payload_id", "name"),
    "name": ("payload_id", "group_name"),
    "group": ("payload_id", "name"),
    "cause": ("payload_id", "group_name"),
}
"""What else those indexes hold, so that a second filter passes over runs without fetching their rows.

No more would fit. On PostgreSQL an entry may take 2,704 bytes, and a label takes up to 500, a cause 800, a name 1,000.
"""


def _list_index(field: str) -> str:
    # Every root is in that of payload ids. With the ending first, it also counts the runs that capacity bounds.
    by = [ENDING, field] if field == "payload_id" else [RENAMED.get(field, field), ENDING]
    columns = ["queue", *by, "enqueued_at", "run_id"]
    if field in _SIFTED_BY:  # both databases fetch the row unless the index also has the columns of its expression
        columns += [*_SIFTED_BY[field], "stage", "finished_at"]
    return f"jobs ({', '.join(columns)}) WHERE {LISTED_BY[field]}"


INDEXES = {
    # What to lease next. The payload id comes early, so that a worker never steps over jobs it cannot handle.
    "jobs_next": f"jobs (queue, payload_id, priority DESC, sequence, number) WHERE {UNGROUPED}",
    "jobs_in_turns": f"jobs (queue, payload_id, priority DESC, group_name, sequence, number) WHERE {GROUPED}",
    "jobs_with_permits": f"jobs (queue) WHERE {HAS_PERMITS}",
    # Delays, leases, arrivals, dead letters and retention; and, with those of ready jobs, every count.
    "jobs_timed": "jobs (queue, stage, due_at) WHERE stage <> 'ready'",
    # Which delayed jobs to make ready first, when many are due.
    "jobs_delayed": f"jobs (queue, priority DESC, due_at) WHERE {IS_DELAYED}",
    "runs_in_lanes": f"jobs (queue, lane, has_turn DESC, sequence) WHERE {IN_A_LANE}",
    "runs_expiring": f"jobs (queue, expires_at) WHERE {EXPIRING}",
    **{f"runs_by_{field}": _list_index(field) for field in LISTED_BY},
    "marks_expiring": "marks (queue, expires_at) WHERE expires_at IS NOT NULL",
}
"""To change an index of format 1, give it a new name: the migration keeps those whose names are still here."""
_INDEXES_OF_FORMAT_1 = ("jobs_ready", "jobs_timed", "runs_unfinished", "marks_expiring")


def column(field: str) -> str:
    """Return the name of a field's column."""
    return RENAMED.get(field, field)


def default(field: str) -> str | None:
    """Return an added column's default as SQL, if it has one."""
    value = attrs.fields_dict(JobRow)[field].default if field in ADDED_COLUMNS else None
    return None if value is None else repr(value)


def definition(field: str, text: str = "text") -> str:
    """Return a column as `CREATE TABLE` and `ADD COLUMN` take it."""
    kind = text if COLUMNS[field] == "text" else COLUMNS[field]
    return f"{column(field)} {kind}" + (f" DEFAULT {value}" if (value := default(field)) else "")


def create_tables(prefix: str, text: str, blob: str, keyed: str) -> str:
    """Return the statements that make a store. `keyed` ends a table that is best kept in the order of its key."""
    columns = ", ".join(definition(name, text) for name in COLUMNS)
    return f"""
        CREATE TABLE {prefix}jobs ({columns}, PRIMARY KEY (run_id, number)) {keyed};
        CREATE TABLE {prefix}blobs (
            run_id {text}, number integer, part {text}, data {blob} NOT NULL, PRIMARY KEY (run_id, number, part)
        );
        CREATE TABLE {prefix}marks (
            queue {text}, kind {text}, name {text}, value text NOT NULL, expires_at double precision,
            PRIMARY KEY (queue, kind, name)
        ) {keyed};
        {"".join(_create_index(prefix, name) for name in INDEXES)}
    """


def migrate_tables(prefix: str, text: str) -> str:
    """Return the statements that bring format 1's tables up to date, in place, so that their grants stay."""
    alter = f"ALTER TABLE {prefix}jobs"
    return "\n".join(
        [
            *(f"{alter} RENAME COLUMN {old} TO {new};" for old, new in RENAMED.items() if old not in ADDED_COLUMNS),
            *(f"{alter} ADD COLUMN {definition(name, text)};" for name in ADDED_COLUMNS),
            *(f"DROP INDEX {prefix}{name};" for name in _INDEXES_OF_FORMAT_1 if name not in INDEXES),
            *(_create_index(prefix, name) for name in INDEXES if name not in _INDEXES_OF_FORMAT_1),
        ]
    )


def _create_index(prefix: str, name: str) -> str:
    return f"CREATE INDEX {name} ON {prefix}{INDEXES[name]};"
