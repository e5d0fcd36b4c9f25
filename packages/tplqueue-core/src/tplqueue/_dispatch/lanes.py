"""Taking turns."""

from typing import Any

from tplqueue._dispatch.run import MemoryRun

DEFAULT_LANE = "default"


class Lanes:
    """The unfinished runs of each lane, each linked to its neighbours. The first has its turn."""

    def __init__(self) -> None:
        self._last: dict[str, MemoryRun[Any]] = {}

    def join(self, name: str, run: MemoryRun[Any]) -> bool:
        """Put a run at the back, and return whether it has its turn at once."""
        ahead = self._last.get(name)
        run._ahead, run._behind = ahead, None
        if ahead is not None:
            ahead._behind = run
        self._last[name] = run
        return ahead is None

    def leave(self, name: str, run: MemoryRun[Any]) -> MemoryRun[Any] | None:
        """Take a run out, and return the run that gets its turn by that, if any. An empty lane is forgotten."""
        ahead, behind = run._ahead, run._behind
        run._ahead = run._behind = None
        if ahead is not None:
            ahead._behind = behind
        if behind is not None:
            behind._ahead = ahead
        elif ahead is not None:
            self._last[name] = ahead
        else:
            del self._last[name]
        return behind if ahead is None else None
