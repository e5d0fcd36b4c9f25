"""Lanes in memory: runs that go one at a time."""

from collections import OrderedDict, defaultdict
from typing import Any

from tplqueue._memory.run import MemoryRun


class Lanes:
    """The unfinished runs of each lane, in order. The first has its turn."""

    def __init__(self) -> None:
        self._lanes: defaultdict[str, OrderedDict[MemoryRun[Any], None]] = defaultdict(OrderedDict)

    def join(self, name: str, run: MemoryRun[Any]) -> bool:
        """Put a run at the back, and return whether it has its turn at once."""
        self._lanes[name][run] = None
        return len(self._lanes[name]) == 1

    def leave(self, name: str, run: MemoryRun[Any]) -> MemoryRun[Any] | None:
        """Take a run out, and return the run that gets its turn by that, if any. An empty lane is forgotten."""
        lane = self._lanes[name]
        had_turn = next(iter(lane)) is run
        del lane[run]
        if not lane:
            del self._lanes[name]
        return next(iter(lane), None) if had_turn else None
