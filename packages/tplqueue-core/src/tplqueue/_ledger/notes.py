"""What only a few rows have to remember. It shares one column, so that the others do not pay for it."""

import json
from typing import Any, Literal, TypedDict, Unpack

from tplqueue.contracts.rows import JobRow


class Notes(TypedDict, total=False):
    snoozes: int
    delayed_by: Literal["snooze", "unknown field"] | None
    """Why it was last delayed, if not for a retry."""
    woken: float | None
    """When it was woken, if its next snooze is to end at once."""
    unreadable_since: float | None
    timed_out: str | None
    """The message of a timeout that no worker has yet charged."""
    history: int
    """How many entries its history has had."""
    first: bool | None
    """Leasing it may start a run that can expire or be replaced."""
    # On a root:
    start_at: float
    """When its delay ends, in place of what its options say."""
    pending_since: float
    """When the first of the runs that it has replaced was enqueued."""
    reason: str
    successor: str | None


def notes_of(row: JobRow) -> Notes:
    notes: Notes = {} if row.notes is None else json.loads(row.notes)
    return notes


def note(row: JobRow, **changes: Unpack[Notes]) -> None:
    """Change a row's notes. `None` removes one."""
    notes: dict[str, Any] = {name: value for name, value in (notes_of(row) | changes).items() if value is not None}
    row.notes = json.dumps(notes) if notes else None
