"""Finding ready jobs, and the order in which they are to start."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TypeAlias

import attrs

from tplqueue._ledger.encoding import MOST_JOBS
from tplqueue._ledger.lease_terms import SUSPECT_LOSSES
from tplqueue._ledger.transitions import cancel_may_not_have_reached
from tplqueue.contracts.cache import Transaction
from tplqueue.contracts.rows import JobKey, JobRow

_MOST_PRIORITIES = 4  # at which one search takes grouped jobs

Turns: TypeAlias = Mapping[tuple[str, int], str]
"""By line and priority, the group that had the last turn. The jobs with no group are the group with the empty name.

Each line of jobs that share limits has its own turns at the permits, and the line `SLOTS` has the turns at the slots.
With one turn for all, the jobs that run in between would keep sending it back to the same group.
"""
SLOTS = ""


@attrs.define
class Finder:
    """Passes over the jobs that a cancel has yet to reach, and over suspects unless it is to take them."""

    transaction: Transaction
    queue: str
    turns: Turns = attrs.field(factory=dict)
    grouped: bool = True
    """Whether to look for jobs that have groups."""
    suspects: bool = True
    at_hand: Mapping[JobKey, JobRow] = attrs.field(factory=dict)
    saw_groups: bool = False
    floors: dict[str, int] = attrs.field(factory=dict)
    """By line, the priority below which jobs must wait, since grouped ones before them may not have been found."""

    def find(
        self, payload_ids: Sequence[str], most: int, *, lock: bool, skip: Collection[str] = (), line: str = SLOTS
    ) -> list[JobRow]:
        """Return the first jobs with no group and the first with one, but none of the groups in `skip`."""
        found = [] if "" in skip else self._ungrouped(payload_ids, most, lock)
        return found + self._in_groups(payload_ids, most, lock, skip, line) if self.grouped else found

    def _ungrouped(self, payload_ids: Sequence[str], most: int, lock: bool) -> list[JobRow]:
        wanted: list[JobRow] = []
        after = None
        while True:
            found = self.transaction.ready(self.queue, payload_ids, most, lock=lock, after=after)
            cancelled = self._cancelled(found)
            wanted += self._fit(found, cancelled)
            if len(wanted) >= most or len(found) < most:
                return wanted[:most]
            last = found[-1]
            after = (last.priority, last.sequence, MOST_JOBS if last.run_id in cancelled else last.number)

    def _in_groups(
        self, payload_ids: Sequence[str], most: int, lock: bool, skip: Collection[str], line: str
    ) -> list[JobRow]:
        wanted: list[JobRow] = []
        below, passed, priorities = None, set(skip), 0
        while level := self._next_groups(payload_ids, most + len(passed), below, line):
            self.saw_groups = True
            priority, names = level
            is_last = len(names) < most + len(passed)
            if groups := [group for group in names if group not in passed][:most]:
                each = math.ceil((most - len(wanted)) / len(groups))
                found = self.transaction.ready_of_groups(self.queue, payload_ids, priority, groups, each, lock=lock)
                wanted += (fit := self._fit(found, self._cancelled(found)))
                priorities += bool(fit)
                may_have_more = each in Counter(row.group for row in fit).values()
                if len(wanted) >= most or may_have_more or priorities == _MOST_PRIORITIES:
                    self.floors[line] = priority
                    break
                is_last = is_last and len(groups) < most
                passed.update(groups)  # their other rows are locked or unfit, if they have any
            if is_last or not groups:
                below, passed = priority, set(skip)
        return wanted

    def _next_groups(
        self, payload_ids: Sequence[str], most: int, below: int | None, line: str
    ) -> tuple[int, list[str]] | None:
        """Find the highest priority and whose turn it is there, in one call if that is the default priority."""
        guess = self.turns.get((line, 0), "")
        level = self.transaction.ready_groups(self.queue, payload_ids, most, guess, below)
        if level is None or (turn := self.turns.get((line, level[0]), "")) == guess:
            return level
        return self.transaction.ready_groups(self.queue, payload_ids, most, turn, below)

    def _cancelled(self, rows: Sequence[JobRow]) -> set[str]:
        keys = {(row.run_id, 0) for row in rows if row.number and cancel_may_not_have_reached(row)}
        roots = [self.at_hand[key] for key in keys if key in self.at_hand]
        if missing := [key for key in keys if key not in self.at_hand]:
            roots += self.transaction.get(missing, lock=False)
        return {root.run_id for root in roots if root.cancelled}

    def _fit(self, rows: Sequence[JobRow], cancelled: set[str]) -> list[JobRow]:
        return [row for row in rows if row.run_id not in cancelled and (self.suspects or row.losses < SUSPECT_LOSSES)]

    def in_order(self, rows: Iterable[JobRow], line: str = SLOTS) -> list[JobRow]:
        """Order jobs by priority, then by their groups' turns, and within a group as they were enqueued."""
        had: dict[tuple[int, str], int] = {}

        def place(row: JobRow) -> tuple[int, int, bool, str]:
            group = row.group or ""
            earlier = had[row.priority, group] = had.get((row.priority, group), -1) + 1
            return -row.priority, earlier, group <= self.turns.get((line, row.priority), ""), group

        return sorted(sorted(rows, key=lambda row: (row.sequence, row.number)), key=place)
