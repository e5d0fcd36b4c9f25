"""What the caches of one process share when they are on the same store."""

import os
import threading
import weakref
from pathlib import Path

from tplqueue_adapters.caches._sql.pool import Pool
from tplqueue_adapters.caches.sqlite._connection import Connection
from tplqueue_adapters.caches.sqlite._opening import locked

_BY_FILE: weakref.WeakValueDictionary[object, "Shared"] = weakref.WeakValueDictionary()


class Shared:
    """A store's connections, and the turn to write on one."""

    def __init__(self, where: Path | str, pool: Pool[Connection], timeout: float) -> None:
        self.pool = pool
        self.users: weakref.WeakSet[object] = weakref.WeakSet()
        """The caches that are open on it."""
        self._where = where
        self._timeout = timeout
        self._turns: dict[object, threading.Lock] = {}

    def for_file(self, file: os.stat_result) -> "Shared":
        """Return the one that is in use for this very file, or else this. A new file at the same path has its own."""
        return _BY_FILE.setdefault((self._where, self._timeout, file.st_dev, file.st_ino), self)

    def take(self) -> Connection:
        """Borrow a connection. Writers that wait for a lock may have them all."""
        if (connection := self.pool.take_within(self._timeout)) is None:
            raise locked(self._where, self._timeout)
        return connection

    def wait_for_turn(self) -> "threading.Lock":
        """Queue behind this process's other writers, which is quicker than polling the file's lock."""
        # A lock from before a fork may be held for ever, and one from before gevent's patches blocks every greenlet.
        era = os.getpid(), threading.Lock
        turn = self._turns.get(era) or self._turns.setdefault(era, threading.Lock())
        if not turn.acquire(True, self._timeout):
            raise locked(self._where, self._timeout)
        return turn

    def leave(self, user: object) -> None:
        """Close the connections, unless another cache is open on them."""
        self.users.discard(user)
        if not self.users:
            self.pool.close()
