"""Noticing that the event loop is blocked."""

import sys
import time
import traceback

from tplqueue._dispatch.dispatcher import Dispatcher

_PATIENCE = 1.0


class Watchdog:
    """Pings the loop from the poller, and logs where it is stuck when no answer comes."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._asked_at: float | None = None
        self._logged = False

    def ping(self) -> None:
        """Ask for a sign of life, unless one is still owed."""
        now = time.monotonic()  # not the cycle's start, or a wait for the cache would count against the loop
        if self._asked_at is None:
            self._asked_at = now
            self._dispatcher.call_soon(self._answer)
        else:
            self.silence(now)

    def _answer(self) -> None:
        self._asked_at, self._logged = None, False

    def silence(self, now: float) -> float:
        """Return for how long the loop has owed an answer, and log it once if that is long."""
        asked_at = self._asked_at
        silence = 0.0 if asked_at is None else now - asked_at
        if silence > _PATIENCE and not self._logged:
            self._logged = True
            frame = sys._current_frames().get(self._dispatcher.thread_id or 0)  # noqa: SLF001
            self._dispatcher.log.warning(
                "the event loop has been blocked for %.1f s, and holds up every other job; "
                "blocking code belongs in a plain `def` handler. It is at:\n%s",
                silence,
                "".join(traceback.format_stack(frame, limit=6)).rstrip() if frame else "an unknown place",
            )
        return silence
