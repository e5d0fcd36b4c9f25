"""How far a worker leases beyond its free slots."""

from collections.abc import Sequence

_VERY_SHORT = 0.005
_HORIZON = 0.05  # seconds of work to keep at hand
_MEMORY = 0.2  # seconds for which short jobs say anything about the next ones
_MOST = 1_000
_TINY = 0.001  # a job that takes less time than a commit does


class Prefetch:
    """Grows while jobs prove very short, so that many share a commit, and falls to nothing when they do not."""

    def __init__(self, slots: float) -> None:
        self._all_slots = slots
        self._slots = min(slots, _MOST)
        self._ahead = 0
        self._valid_until = 0.0
        self._tiny = False

    def observe(self, durations: Sequence[float], now: float) -> None:
        """Take in how long the latest jobs ran."""
        if durations:
            mean = max(sum(durations) / len(durations), 1e-9)
            earned = min(self.ahead(now) + len(durations), self._slots * _HORIZON / mean, _MOST)
            self._ahead = int(earned) if mean < _VERY_SHORT else 0
            self._tiny = mean < _TINY
            self._valid_until = now + _MEMORY

    def ahead(self, now: float) -> int:
        """Return how many jobs to hold beyond the slots."""
        return self._ahead if now < self._valid_until else 0

    def wanted(self, held: int, now: float) -> int:
        """Return how many jobs to lease now: at most half of those held, which the loop runs during the next cycle."""
        ahead = self.ahead(now)
        return int(max(0, min(self._all_slots + ahead - held, self._slots + ahead // 2, _MOST)))

    def has_plenty(self, unfinished: int, now: float) -> bool:
        """Whether so many tiny jobs are at hand that the next cycle had better wait for more of them to end."""
        return self._tiny and unfinished - self._slots > self.ahead(now) // 2 > self._slots
