"""Cancelling many runs at once."""

import operator
import threading
from collections.abc import Callable, Iterable

from tplqueue.contracts.errors import CacheError

_WORTH_A_SWEEP = 256


class Callbacks:
    """What a token calls when it is cancelled."""

    def __init__(self) -> None:
        self.fired = False
        self._lock = threading.RLock()  # re-entrant, for a signal handler
        self._held: dict[Callable[[], object], None] = {}
        self._sweep_at = _WORTH_A_SWEEP

    def fire(self) -> None:
        with self._lock:
            self.fired = True
            callbacks, self._held = self._held, {}
        errors = []
        for callback in reversed(callbacks):  # newest first, so that no lane passes its turn to a doomed run
            try:
                callback()
            except CacheError as error:
                errors.append(error)
                with self._lock:
                    self._held[callback] = None
        if errors:
            raise errors[0]

    def add(self, callback: Callable[[], object]) -> None:
        with self._lock:
            if not self.fired:
                self._held[callback] = None
                return
        callback()

    def remove(self, callback: Callable[[], object]) -> None:
        with self._lock:
            self._held.pop(callback, None)

    def sweep(self, spent: Callable[[list[Callable[[], object]]], Iterable[Callable[[], object]]]) -> None:
        """Remove the callbacks that `spent` picks, but only once their number has doubled, so it costs little each."""
        with self._lock:
            if len(self._held) < self._sweep_at:
                return
            held = list(self._held)
            self._sweep_at = 2 * len(held)  # for other threads meanwhile, and in case `spent` raises
        for callback in spent(held):
            self.remove(callback)
        self._sweep_at = max(_WORTH_A_SWEEP, 2 * len(self._held))


class CancelToken:
    """Cancels every run that it was given to, from any thread. It stays cancelled, so later runs never start."""

    def __init__(self) -> None:
        self._callbacks = Callbacks()

    @property
    def cancelled(self) -> bool:
        """Whether `cancel()` has been called."""
        return self._callbacks.fired

    def cancel(self) -> None:
        """Cancel the unfinished runs that hold this token.

        If a client cannot reach its cache, the error is raised once the others have been told. Call this again then.
        """
        self._callbacks.fire()


callbacks_of: Callable[[CancelToken], Callbacks] = operator.attrgetter("_callbacks")


def check_token(token: object) -> None:
    """Refuse anything but a token, before the enqueue has changed something."""
    if token is not None and not isinstance(token, CancelToken):
        raise TypeError(f"token must be a CancelToken, not {token!r}")
