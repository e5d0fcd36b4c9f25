"""Noticing other processes' commits."""

import contextlib
import select
import socket
import sys
import threading
import time
from collections.abc import Callable

import apsw

from tplqueue import CacheError
from tplqueue_adapters.caches._sql.pool import Pool
from tplqueue_adapters.caches.sqlite._connections import Connection

if sys.platform == "linux":
    from inotify_simple import INotify, flags

_NAP = 0.008  # between two wakes, and between two looks while nothing tells of writes
_AFTER_A_WRITE = 0.0005
_WORTH_LISTENING = 0.05  # of quiet. Closing an inotify can take 15 ms, which a worker that is never idle is spared.
_LONGEST_DOZE = 1.0


class Watcher:
    """A thread that looks at a connection's data version, which changes when another one has committed.

    On Linux it dozes until the log is written to. A commit shows only once it is synced, and nothing tells of that, so
    each doze lasts no longer than the quiet before it.
    """

    def __init__(self, connect: Callable[[], Connection], queue: str, wake: Callable[[], None]) -> None:
        self._pool = Pool(connect, 1)
        self._wake = wake
        self._log = ""
        self._writes: INotify | None = None
        self._stop = threading.Event()
        self._bell, self._ringer = socket.socketpair()
        self._thread = threading.Thread(target=self._run, name=f"tplqueue-{queue}-watch", daemon=True)

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        with self._ringer, contextlib.suppress(OSError):  # the thread has gone already
            self._ringer.shutdown(socket.SHUT_WR)  # closing would not do, since a forked child may hold it too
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
            self._pool.close()
            self._bell.close()
            if self._writes is not None:
                self._writes.close()

    def _look(self) -> object:
        try:
            connection = self._pool.take()
            try:
                self._log = connection.filename_wal
                return connection, connection.execute("PRAGMA data_version").get
            finally:
                self._pool.give_back(connection)
        except (apsw.Error, CacheError):  # the worker meets the same trouble, and reports it
            return None

    def _doze(self, quiet: float) -> bool:
        """Wait a while, and return whether to reckon with a write to the log just now."""
        if sys.platform == "linux" and (self._writes is not None or quiet >= _WORTH_LISTENING):
            with contextlib.suppress(OSError):  # such as the limit on a user's inotify instances
                was_deaf, self._writes = self._writes is None, self._writes or INotify()
                self._writes.add_watch(self._log, flags.MODIFY)  # each time, since the log may have been made anew
                if was_deaf:
                    return True
                either = select.poll()
                either.register(self._writes, select.POLLIN)
                either.register(self._bell, select.POLLIN)
                return bool(either.poll(1000 * min(quiet, _LONGEST_DOZE)) and self._writes.read(timeout=0))
        time.sleep(_NAP)
        return False
