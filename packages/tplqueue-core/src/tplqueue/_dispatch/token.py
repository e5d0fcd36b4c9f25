"""Cancelling many runs at once."""

import threading
from collections.abc import Callable, Iterable

from tplqueue.contracts.errors import CacheError

_WORTH_A_SWEEP = 256


class CancelToken:
    """Cancels every run that it was given to, from any thread. It stays cancelled, so later runs never start."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # re-entrant, for a signal handler
        self._cancelled = False
        self._callbacks: dict[Callable[[], object], None] = {}
        self._sweep_at = _WORTH_A_SWEEP

    @property
    def cancelled(self) -> bool:
        """Whether `cancel()` has been called."""
        return self._cancelled

    def cancel(self) -> None:
        """Cancel the unfinished runs that hold this token.

        If a client cannot reach its cache, the error is raised once the others have been told. Call this again then.
        """
        with self._lock:
            self._cancelled = True
            callbacks, self._callbacks = self._callbacks, {}
        errors = []
        for callback in reversed(callbacks):  # newest first, so that no lane passes its turn to a doomed run
            try:
                callback()
            except CacheError as error:
                errors.append(error)
                with self._lock:
                    self._callbacks[callback] = None
        if errors:
            raise errors[0]

    def _add(self, callback: Callable[[], object]) -> None:
        with self._lock:
            if not self._cancelled:
                self._callbacks[callback] = None
                return
        callback()

    def _remove(self, callback: Callable[[], object]) -> None:
        with self._lock:
            self._callbacks.pop(callback, None)

    def _sweep(self, spent: Callable[[list[Callable[[], object]]], Iterable[Callable[[], object]]]) -> None:
        """Remove the callbacks that `spent` picks, but only once their number has doubled, so it costs little each."""
        with self._lock:
            if len(self._callbacks) < self._sweep_at:
                return
            held = list(self._callbacks)
            self._sweep_at = 2 * len(held)  # for other threads meanwhile, and in case `spent` raises
        for callback in spent(held):
            self._remove(callback)
        self._sweep_at = max(_WORTH_A_SWEEP, 2 * len(self._callbacks))


def check_token(token: object) -> None:
    """Refuse anything but a token, before the enqueue has changed something."""
    if token is not None and not isinstance(token, CancelToken):
        raise TypeError(f"token must be a CancelToken, not {token!r}")
