"""How many jobs a worker leases beyond its free slots, so that no slot waits for the cache."""

from collections.abc import Sequence

MOST_BYTES = 16 * 2**20
"""Of payloads and inputs, for the jobs that wait for a slot."""
_MOST = 1_000
_COMMITS_AHEAD = 3  # a slot's next job comes after the transaction under way and then its own, and one is to spare
_VERY_SHORT = 0.005
_VERY_SHORT_AHEAD = 0.05  # seconds of such jobs to keep at hand, so that many share a commit
_TINY = 0.001  # a job that takes less time than a commit does
_MEMORY = 0.2  # the least time for which jobs say anything about the next ones


class Prefetch:
    """Keeps enough work at hand to cover a few commits. Unless jobs are very short, that is at most one a slot."""

    def __init__(self, slots: float) -> None:
        self.job_bytes = 0.0
        """How much data the latest jobs have had, on average."""
        self._all_slots = slots
        self._slots = min(slots, _MOST)
        self._ahead = 0
        self.commit = self._duration = self._valid_until = 0.0

    def observe_commit(self, seconds: float) -> None:
        """Take in how long it took to lease jobs. A stall is forgotten as fast as a change is learned."""
        self.commit += (min(seconds, 2 * self.commit or seconds) - self.commit) / 4

    def observe(self, durations: Sequence[float], now: float) -> None:
        """Take in how long the latest jobs ran."""
        if not durations:
            return
        mean = self._duration = max(sum(durations) / len(durations), 1e-9)
        horizon = _COMMITS_AHEAD * self.commit
        if mean < _VERY_SHORT:
            needed = min(self._slots * max(horizon, _VERY_SHORT_AHEAD) / mean, _MOST)
        else:
            needed = min(round(self._slots * horizon / mean), self._slots)
        self._ahead = int(min(self.ahead(now) + len(durations), needed))  # each job that ends earns one more
        self._valid_until = now + max(_MEMORY, 2 * horizon)

    def ahead(self, now: float) -> int:
        """Return how many jobs to hold beyond the slots."""
        return int(min(self._ahead, MOST_BYTES // max(self.job_bytes, 1))) if now < self._valid_until else 0

    def wanted(self, held: int, now: float) -> int:
        """Return how many jobs to lease now: at most half of those held, which run during the next transaction."""
        ahead = self.ahead(now)
        return int(max(0, min(self._all_slots + ahead - held, self._slots + (ahead + 1) // 2, _MOST)))

    def has_plenty(self, unfinished: int, now: float) -> bool:
        """Whether so many tiny jobs are at hand that the next commit had better wait for more of them to end."""
        return self._duration < _TINY and unfinished - self._slots > self.ahead(now) // 2 > self._slots
