"""What happens to a run that waits: its arrival, a wake, its expiry, and its replacement by a later run."""

import json
from collections.abc import Sequence

from tplqueue._graph.identity import new_id
from tplqueue._ledger.encoding import options_of
from tplqueue._ledger.notes import note, notes_of
from tplqueue._ledger.transitions import HELD_STAGES, Ledger
from tplqueue.contracts.rows import JobRow, NewRun, Stage

_WAKE = "tplqueue.wake"


def wake_request(queue: str, run_id: str) -> NewRun:
    """Build a row that asks a worker to wake a run, for a transaction that may only insert.

    It is marked as finished, so that it is not counted as a run and takes no room.
    """
    own, options = new_id(), json.dumps({"wakes": run_id})
    row = JobRow(
        own, 0, queue, own, None, _WAKE, "json", options, "", None, 0, 0, 0, Stage.ARRIVED, 0.0, held=True, size=1
    )
    row.finished_at = 0.0
    return NewRun([row], {})


def is_wake_request(root: JobRow) -> bool:
    return root.payload_id == _WAKE


def concerned_by(ledger: Ledger, arrivals: Sequence[JobRow]) -> list[JobRow]:
    """Return the roots that arrivals may wake or replace, which must be locked along with them."""
    ids = set()
    for options in (options_of(root) for root in arrivals if root.stage is Stage.ARRIVED):
        ids.add(ledger.keys.holder(options["key"]) if "if_exists" in options else options.get("wakes"))
    keys = [(run_id, 0) for run_id in ids if run_id is not None]
    return [root for root in ledger.transaction.get(keys, lock=False) if root.queue == ledger.queue] if keys else []


def arrive(ledger: Ledger, root: JobRow, *, is_latest: bool = False) -> None:
    """Do for a locked root what its enqueue has left undone, and line it up.

    One that arrives in the transaction that stores it `is_latest`, whatever the clock says.
    """
    options = options_of(root)
    if "wakes" in options:
        if (target := ledger.rows.get((options["wakes"], 0))) is not None:
            wake(ledger, target)
        ledger.transaction.delete([(root.run_id, 0)])
        del ledger.rows[root.run_id, 0]
        return
    ledger.move(root, Stage.BLOCKED)
    if "expires" in options or "expires_at" in options:
        root.expires_at = options.get("expires_at", root.enqueued_at + options.get("expires", 0))
    if "if_exists" in options:
        _claim_key(ledger, root, options, is_latest)
    if not root.cancelled and not expire(ledger, root):
        ledger.line_up(root)


def _claim_key(ledger: Ledger, root: JobRow, options: dict[str, object], is_latest: bool) -> None:
    key, replaces = str(options["key"]), options["if_exists"] == "replace"
    holder_id = ledger.keys.holder(key)
    holder = None if holder_id is None else ledger.rows.get((holder_id, 0))
    if holder is not None:
        expire(ledger, holder)
    is_being_freed = holder is not None and holder.cancelled and "key_until" in options_of(holder)
    if holder_id is not None and not replaces and not is_being_freed:
        call_off(ledger, root, "duplicate", holder_id)
        return
    if holder is not None and holder.finished_at is None and not holder.cancelled and not _has_started(ledger, holder):
        # Arrivals are applied in no fixed order, and those of one transaction have the same time.
        if not is_latest and (holder.enqueued_at, holder.sequence) > (root.enqueued_at, root.sequence):
            call_off(ledger, root, "replaced", holder.run_id)
            return
        note(root, pending_since=notes_of(holder).get("pending_since", holder.enqueued_at))
        call_off(ledger, holder, "replaced", root.run_id)
    ledger.keys.take(key, root.run_id)
    if isinstance(longest := options.get("max_delay"), float):
        latest = notes_of(root).get("pending_since", root.enqueued_at) + longest
        note(root, start_at=min(ledger.start_of(root), latest))
        if holder is not None and holder.cancelled and latest <= ledger.now:  # nor may a backlog put it off again
            root.sequence = holder.sequence


def _has_started(ledger: Ledger, root: JobRow) -> bool:
    """Whether any of a locked run's jobs has been leased. It locks them, so none can be leased meanwhile."""
    keys = [(root.run_id, number) for number in range(root.size)]
    ledger.load(keys)
    return any(ledger.rows[key].started_at is not None for key in keys)


def call_off(ledger: Ledger, root: JobRow, reason: str, successor: str | None = None) -> None:
    note(root, reason=reason, successor=successor)
    ledger.cancel(root.run_id)


def expire(ledger: Ledger, root: JobRow) -> bool:
    """Cancel a locked run whose time to start has passed, unless it has started. Return whether it was cancelled."""
    if root.expires_at is None or root.expires_at > ledger.now or root.finished_at is not None:
        return False
    is_spared = root.cancelled or _has_started(ledger, root)
    for number in range(root.size):
        if (row := ledger.rows.get((root.run_id, number))) is not None and row.expires_at is not None:
            row.expires_at = None
            ledger.touch(row)
    if not is_spared:
        call_off(ledger, root, "expired")
    return not is_spared


def wake(ledger: Ledger, root: JobRow) -> bool:
    """End a locked run's delay, snoozes and retry waits, and the next snooze of each job that is running."""
    if root.finished_at is not None:
        return False
    if root.held:
        note(root, start_at=0.0)
        ledger.touch(root)
    ledger.flush()
    stages = (Stage.DELAYED, *HELD_STAGES)
    for row in ledger.adopt(ledger.of_run(root, stages)):
        if row.stage is Stage.DELAYED:
            ledger.end_delay(row)
        elif row.stage in HELD_STAGES:
            note(row, woken=ledger.now)
            ledger.has_news = True
            ledger.touch(row)
    return True
