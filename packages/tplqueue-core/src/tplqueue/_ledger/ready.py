"""Finding ready jobs, and the order in which they are to start."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

import attrs

from tplqueue._ledger.encoding import MOST_JOBS
from tplqueue._ledger.transitions import SUSPECT_LOSSES, cancel_may_not_have_reached
from tplqueue.contracts.cache import Transaction
from tplqueue.contracts.rows import JobKey, JobRow

_MOST_PRIORITIES = 4  # that one transaction looks through for grouped jobs


@attrs.define
class Finder:
    """Passes over the jobs that a cancel has yet to reach, and over suspects unless it is to take them."""

    transaction: Transaction
    queue: str
    turn: str = ""
    """The group that had the last turn. The jobs with no group are the group with the empty name."""
    grouped: bool = True
    """Whether to look for jobs that have groups."""
    suspects: bool = True
    at_hand: Mapping[JobKey, JobRow] = attrs.field(factory=dict)
    saw_groups: bool = False
    floor: float = -math.inf
    """Jobs of a lower priority than this must wait, since grouped ones before them may not have been found."""

    def find(self, payload_ids: Sequence[str], most: int, *, lock: bool, skip: Collection[str] = ()) -> list[JobRow]:
        """Return the first jobs with no group and the first with one, but none of the groups in `skip`."""
        found = [] if "" in skip else self._ungrouped(payload_ids, most, lock)
        return found + self._in_groups(payload_ids, most, lock, skip) if self.grouped else found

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

    def _in_groups(self, payload_ids: Sequence[str], most: int, lock: bool, skip: Collection[str]) -> list[JobRow]:
        wanted: list[JobRow] = []
        priority, skip = None, set(skip)
        for _ in range(_MOST_PRIORITIES):
            level = self.transaction.ready_groups(self.queue, payload_ids, most + len(skip), self.turn, priority)
            if level is None:
                return wanted
            self.saw_groups = True
            if not (groups := [group for group in level[1] if group not in skip][:most]):
                priority = level[0]
                continue
            each = math.ceil((most - len(wanted)) / len(groups))
            found = self.transaction.ready_of_groups(self.queue, payload_ids, level[0], groups, each, lock=lock)
            wanted += (fit := self._fit(found, self._cancelled(found)))
            if len(wanted) >= most or each in Counter(row.group for row in fit).values():  # a group may have more
                self.floor = max(self.floor, level[0])
                return wanted
            if len(fit) < len(found):
                skip.update(groups)  # and look for other groups at this priority
            else:
                priority = level[0]
        self.floor = max(self.floor, level[0] if level and wanted else -math.inf)
        return wanted

    def _cancelled(self, rows: Sequence[JobRow]) -> set[str]:
        keys = {(row.run_id, 0) for row in rows if row.number and cancel_may_not_have_reached(row)}
        roots = [self.at_hand[key] for key in keys if key in self.at_hand]
        if missing := [key for key in keys if key not in self.at_hand]:
            roots += self.transaction.get(missing, lock=False)
        return {root.run_id for root in roots if root.cancelled}

    def _fit(self, rows: Sequence[JobRow], cancelled: set[str]) -> list[JobRow]:
        return [row for row in rows if row.run_id not in cancelled and (self.suspects or row.losses < SUSPECT_LOSSES)]

    def in_order(self, rows: Iterable[JobRow]) -> list[JobRow]:
        """Order jobs by priority, then by their groups' turns, and within a group as they were enqueued."""
        had, keyed = Counter[tuple[int, str]](), []
        for row in sorted(rows, key=lambda row: (row.sequence, row.number)):
            group = row.group or ""
            had[row.priority, group] += 1
            keyed.append(((-row.priority, had[row.priority, group], group <= self.turn, group), row))
        return [row for _, row in sorted(keyed, key=lambda pair: pair[0]) if row.priority >= self.floor]
