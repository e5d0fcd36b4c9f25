"""Lanes in memory: runs that go one at a time."""

from typing import Any

from tplqueue._memory.run import MemoryRun


class Lanes:
    """The unfinished runs of each lane, each linked to its neighbours. The first has its turn."""

    def __init__(self) -> None:
        self._last: dict[str, MemoryRun[Any]] = {}

    def join(self, name: str, run: MemoryRun[Any]) -> bool:
        """Put a run at the back, and return whether it has its turn at once."""
        ahead = self._last.get(name)
        run.ahead, run.behind = ahead, None
        if ahead is not None:
            ahead.behind = run
        self._last[name] = run
        return ahead is None

    def leave(self, name: str, run: MemoryRun[Any]) -> MemoryRun[Any] | None:
        """Take a run out, and return the run that gets its turn by that, if any. An empty lane is forgotten."""
        ahead, behind = run.ahead, run.behind
        run.ahead = run.behind = None
        if ahead is not None:
            ahead.behind = behind
        if behind is not None:
            behind.ahead = ahead
        elif ahead is not None:
            self._last[name] = ahead
        else:
            del self._last[name]
        return behind if ahead is None else None
