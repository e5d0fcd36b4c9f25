"""Retrying and dropping dead letters, whose roots are locked."""

from collections.abc import Sequence

from tplqueue._ledger.encoding import options_of
from tplqueue._ledger.notes import note
from tplqueue._ledger.transitions import DEAD_STAGES, Ledger
from tplqueue.contracts.rows import JobRow, Stage


def retake_key(ledger: Ledger, root: JobRow) -> str | None:
    """Give a singleton its key again, or return the run that has it now."""
    if root.key is None or options_of(root).get("key_until") != "finished":
        return None
    if (holder := ledger.keys.holder(root.key)) not in (None, root.run_id):
        return holder
    ledger.keys.take(root.key, root.run_id)
    return None


def retry(ledger: Ledger, roots: Sequence[JobRow]) -> None:
    """Put runs at the back of their lanes, in this order."""
    ledger.inputs_of([row for row in ledger.rows.values() if row.stage in DEAD_STAGES])  # read in one go
    for root, sequence in zip(roots, ledger.transaction.next_sequence(len(roots)), strict=True):
        _revive(ledger, root, sequence)
    if any(root.pending for root in roots):
        ledger.flush()
    for root in roots:
        ledger.line_up(root)


def _revive(ledger: Ledger, root: JobRow, sequence: int) -> None:
    """Block again the failed and skipped jobs that a root still needs, and no others."""
    dead = ledger.adopt(ledger.of_run(root, DEAD_STAGES))
    by_number = {row.number: (row, inputs) for row, inputs in zip(dead, ledger.inputs_of(dead), strict=True)}
    needed, seen = [0], {0}
    for row, all_inputs in map(by_number.__getitem__, needed):
        inputs = [number for number in all_inputs if number in by_number]
        needed += [number for number in inputs if number not in seen]
        seen.update(inputs)
        row.pending, row.sequence, row.losses = len(inputs), sequence, 0
        row.attempts = 0 if row.replacement is None else row.attempts
        row.finished_at = row.source = row.token = row.progress = row.expires_at = row.cause = None
        note(row, timed_out=None, unreadable_since=None, delayed_by=None, first=None)
        ledger.move(row, Stage.BLOCKED)
    note(root, start_at=0.0)
    root.held = True


def drop(ledger: Ledger, roots: Sequence[JobRow]) -> None:
    """Delete runs, and free their keys unless other runs have taken those since."""
    ledger.transaction.delete([(root.run_id, number) for root in roots for number in range(root.size)])
    for root in roots:
        if root.key is not None:
            ledger.keys.free(root.key, root.run_id)
