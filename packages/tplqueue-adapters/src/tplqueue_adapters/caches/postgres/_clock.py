"""The server's time, without asking for it each time."""

import math
import time

_TRUSTED_FOR = 2.0


class ServerClock:
    """The server's last reading, moved on by our monotonic clock. It may lag by as long as that reading took to come.

    A step of the server's clock shows at the next reading.
    """

    def __init__(self) -> None:
        self._offset = -math.inf
        self._asked_at = self._asked_at_by_wall = -math.inf

    def note(self, reading: float, asked_at: float) -> None:
        """Take a reading that has just come, and was asked for at that monotonic time."""
        now = time.monotonic()
        # While readings agree with the offset it stays, so that a slow answer does not turn the time back.
        if not reading - now <= self._offset <= reading - asked_at:
            self._offset = reading - now
        self._asked_at, self._asked_at_by_wall = asked_at, time.time() - (now - asked_at)

    def is_fresh(self) -> bool:
        """Whether the last reading is recent. The wall clock must agree, since the monotonic one stops in a suspend."""
        ages = time.monotonic() - self._asked_at, time.time() - self._asked_at_by_wall
        return all(0 <= age < _TRUSTED_FOR for age in ages)

    def now(self) -> float:
        """Return the server's time in Unix seconds."""
        return time.monotonic() + self._offset
