"""Noticing other processes' commits."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable

import apsw

from tplqueue import CacheError
from tplqueue_adapters.caches._sql.pool import Pool
from tplqueue_adapters.caches.sqlite._connection import OWN_LOCKS, Connection

if sys.platform == "linux":
    from tplqueue_adapters.caches.sqlite._inotify import Inotify

_NAP = 0.008  # between two wakes, and between two looks while nothing tells of writes
_AFTER_A_WRITE = 0.0005
_WORTH_LISTENING = 0.05  # seconds of quiet before it opens an inotify, since closing one can take 15 ms
_LONGEST_DOZE = 1.0


class Watcher:
    """A thread that looks at a connection's data version, which changes when another one has committed.

    On Linux it dozes until the log is written to. A commit shows only once it is synced, and nothing tells of that, so
    each doze lasts no longer than the quiet before it.
    """

    def __init__(self, connect: Callable[[], Connection], queue: str, wake: Callable[[], None]) -> None:
        self._pool = Pool(connect, 1, closes_for_fork=not OWN_LOCKS)
        self._wake = wake
        self._log = ""
        self._inotify: Inotify | None = None
        self._closing = threading.Lock()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"tplqueue-{queue}-watch", daemon=True)

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        if not self._thread.is_alive():  # as in a forked child, whose descriptors may be other files by now
            return
        self._stop.set()
        with self._closing:
            if self._inotify is not None:
                self._inotify.interrupt()
        self._thread.join(1)

    def _run(self) -> None:
        seen, stirred = None, time.monotonic()
        try:
            while not self._stop.is_set():
                if (version := self._look()) is None:
                    self._stop.wait(1)
                elif version != seen:
                    seen, stirred = version, time.monotonic()
                    self._wake()
                    time.sleep(_NAP)
                elif self._doze(time.monotonic() - stirred):
                    stirred = time.monotonic()
                    time.sleep(_AFTER_A_WRITE)
        finally:
            with self._closing:
                inotify, self._inotify = self._inotify, None
            if inotify is not None:
                inotify.close()
            self._pool.close()

    def _look(self) -> object:
        try:
            connection = self._pool.take()
            try:
                self._log = connection.filename_wal
                return connection, connection.run("PRAGMA data_version")
            finally:
                self._pool.give_back(connection)
        except (apsw.Error, CacheError):  # the worker meets the same trouble, and reports it
            return None

    def _doze(self, quiet: float) -> bool:
        """Wait a while, and return whether to reckon with a write to the log just now."""
        with contextlib.suppress(OSError):  # such as the limit on a user's inotify instances
            if self._inotify is not None:
                return self._inotify.wait(self._log, min(quiet, _LONGEST_DOZE))
            if sys.platform == "linux" and quiet >= _WORTH_LISTENING:
                self._inotify = Inotify()
                return True
        time.sleep(_NAP)
        return False
