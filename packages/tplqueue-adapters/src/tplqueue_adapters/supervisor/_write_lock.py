"""Noticing a process that keeps SQLite's write lock. Only Linux says who has a lock."""

import contextlib
import math
import re
from pathlib import Path

# The writer's lock is byte 120 of the `-shm` file (sqlite.org/walformat.html).
_HELD = re.compile(r"^lock:.* WRITE .* 120 \d+$", re.MULTILINE)
_SHORTEST = 1.0  # seconds; a busy machine may keep a healthy process waiting for less
_LOOKS = 8


class WriteLockWatch:
    """Looks a few times in each lease whether one process has the lock, with nothing written since the last look."""

    def __init__(self, pid: int, file: Path, lease: float) -> None:
        self._process = Path("/proc", str(pid))
        self._file = file.resolve()
        self._limit = max(lease, _SHORTEST)
        self._next_look = 0.0
        self._log: tuple[int, int] | None = None
        self._held_since = math.inf

    def forget(self) -> None:
        """Start counting again."""
        self._held_since = math.inf

    def has_blocked_for_a_lease(self, now: float) -> bool:
        if now < self._next_look:
            return False
        self._next_look, before = now + self._limit / _LOOKS, self._log
        try:
            log = Path(f"{self._file}-wal").stat()
            self._log = log.st_mtime_ns, log.st_size
            held = self._log == before and self._is_held()
        except OSError:
            held = False
        self._held_since = min(self._held_since, now) if held else math.inf
        return now - self._held_since >= self._limit

    def _is_held(self) -> bool:
        for link in (self._process / "fd").iterdir():
            with contextlib.suppress(FileNotFoundError):  # it was closed meanwhile
                if str(link.readlink()) == f"{self._file}-shm":
                    about = (self._process / "fdinfo" / link.name).read_text(encoding="ascii")
                    if _HELD.search(about):
                        return True
        return False
