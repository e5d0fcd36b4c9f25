"""A connection: how it runs statements, waits for locks and keeps the log short."""

import contextlib
import ctypes
import os
import random
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import apsw

from tplqueue import CacheError
from tplqueue_adapters.caches.sqlite import _fork_gate

if sys.platform == "linux":
    from tplqueue_adapters.caches.sqlite._file_methods import raised, replace_locks

T = TypeVar("T")

OWN_LOCKS = sys.platform == "linux"
"""Whether each connection has locks of its own. Other Unix systems' belong to the process, and any close drops them."""

_CHECKPOINT_AT = 1000  # pages in the log, as is SQLite's default
_RESTART_AT = 4000
_RESTART_WAIT = 0.25  # seconds for each _RESTART_AT pages
_LONGEST_RESTART_WAIT = 4.0


class Connection(apsw.Connection):
    """A connection, as it is in memory."""

    spare = range(0)
    """Sequence numbers that it has set aside and not yet used."""
    migrated = False
    """Whether it migrated the store as it opened."""
    interrupted = False
    """Whether a call was cut short, so that it may hold a lock until it is closed."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        # Or SQLite plans by the values of parameters such as a LIMIT, and so compiles a statement at each use.
        self.config(apsw.SQLITE_DBCONFIG_ENABLE_QPSG, 1)

    def run(self, statements: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """Run SQL to its end, and return the rows."""
        return self.execute(statements, parameters).fetchall()

    def lost_file(self) -> str | None:
        """Return the name of a file that it has open, if that has been deleted or replaced."""
        return None

    def trim_log(self) -> None:
        """After a commit, move the log into the database if it is time to."""


class FileConnection(Connection):
    """A connection to a file."""

    def __init__(self, path: Path, timeout: float, *, create: bool) -> None:
        self._pid = os.getpid()
        self._files: list[tuple[str, os.stat_result]] = []
        self._moved = ctypes.c_int()
        self._log_pages = log_pages = [0]
        self._restart_at = _RESTART_AT
        self._caller = object()
        self._patience = _Patience(self._caller, timeout)
        if OWN_LOCKS and apsw.connection_hooks[:1] != [_replace_our_locks]:
            apsw.connection_hooks.insert(0, _replace_our_locks)
        flags = apsw.SQLITE_OPEN_READWRITE | (apsw.SQLITE_OPEN_CREATE if create else 0)
        self._call(super().__init__, str(path), flags, "unix" if OWN_LOCKS else None)

        def note_log_size(_connection: object, _name: str, pages: int) -> int:
            log_pages[0] = pages
            return apsw.SQLITE_OK

        self._sqlite_can_tell = OWN_LOCKS and self.filename == str(path)  # it has resolved any symbolic links
        self.set_busy_handler(self._patience)
        self.set_wal_hook(note_log_size)  # in place of SQLite's own checkpoints

    def _call(self, function: Callable[..., T], *arguments: Any) -> T:
        if self._pid != os.getpid():
            raise CacheError("a transaction cannot go on in a forked child; begin a new one there")
        try:
            _fork_gate.enter(self._caller)
            return function(*arguments)
        finally:
            _fork_gate.leave(self._caller)
            if OWN_LOCKS and (error := raised.error) is not None:
                self.interrupted, raised.error = True, None
                raise error from None

    def run(self, statements: str, parameters: Sequence[Any] = ()) -> list[Any]:
        return self._call(Connection.run, self, statements, parameters)

    def close(self, force: bool = False) -> None:
        self._call(super().close, force)

    def keep_waiting(self, tries: int) -> bool:
        """Sleep as it does between two tries for a lock, and return whether there is time for another."""
        return self._patience.nap(tries)

    def remember(self, path: str) -> None:
        """Note which file is at `path`, for `lost_file`: first the database, then its log."""
        self._files.append((path, os.stat(path)))  # noqa: PTH116

    @property
    def file(self) -> os.stat_result:
        """The database, as it was when this opened it."""
        return self._files[0][1]

    def lost_file(self) -> str | None:
        for place, (path, opened) in enumerate(self._files):
            if self._log_exists(path) if place else self._has_not_moved():
                continue
            try:
                if not os.path.samestat(os.stat(path), opened):  # noqa: PTH116
                    return path
            except FileNotFoundError:
                return path
            except OSError:  # it is still open, and a process that has dropped its privileges may not see its path
                pass
        return None

    def _has_not_moved(self) -> bool:
        """Whether SQLite finds the database where it was, which it does quicker than `os.stat`."""
        return (
            self._sqlite_can_tell
            and self.file_control("main", apsw.SQLITE_FCNTL_HAS_MOVED, ctypes.addressof(self._moved))
            and not self._moved.value
        )

    @staticmethod
    def _log_exists(path: str) -> bool:
        # That is enough on Linux, where no SQLite deletes the log under our own locks. And after a stat, Linux gives a
        # file's next write a new timestamp, which makes a commit a fifth slower.
        return OWN_LOCKS and os.access(path, os.F_OK)

    def trim_log(self) -> None:
        pages, self._log_pages[0] = self._log_pages[0], 0
        if pages < _CHECKPOINT_AT:
            if pages:
                self._restart_at = _RESTART_AT
            return
        with contextlib.suppress(apsw.Error):  # the commit is safe in the log, and the next one tries again
            self._call(self.wal_checkpoint, "main", apsw.SQLITE_CHECKPOINT_PASSIVE)
            if pages >= self._restart_at:
                self._restart_at = 2 * pages  # so that one long read, such as a backup, holds up few commits
                self._restart_log(min(_RESTART_WAIT * pages / _RESTART_AT, _LONGEST_RESTART_WAIT))

    def _restart_log(self, wait: float) -> None:
        """Hold up writers until the readers have left the log. Readers that overlap never all do so by chance."""
        deadline, usual = time.monotonic() + wait, self._patience.timeout
        # In short tries, since SQLite goes on waiting for a reader's slot even after newer readers have taken it over.
        self._patience.timeout = wait / 10
        try:
            while time.monotonic() < deadline:
                with contextlib.suppress(apsw.BusyError):
                    self._call(self.wal_checkpoint, "main", apsw.SQLITE_CHECKPOINT_RESTART)
                    self._restart_at = _RESTART_AT
                    return
                time.sleep(0.001)
        finally:
            self._patience.timeout = usual


def _replace_our_locks(connection: apsw.Connection) -> None:
    """As APSW's first connection hook, this comes before any of the application's can read the file."""
    if isinstance(connection, FileConnection) and not connection.readonly("main"):
        replace_locks(connection)


class _Patience:
    """A busy handler. SQLite's own soon sleeps 100 ms at a time, and a busy writer would starve it."""

    def __init__(self, caller: object, timeout: float) -> None:
        self.timeout = timeout
        self._caller = caller
        self._deadline = 0.0

    def __call__(self, tries: int) -> bool:
        _fork_gate.leave(self._caller)
        try:
            return self.nap(tries)
        finally:
            _fork_gate.enter(self._caller)

    def nap(self, tries: int) -> bool:
        if not tries:
            self._deadline = time.monotonic() + self.timeout
        time.sleep(min(0.0001 * (tries + 1), 0.004) * random.uniform(0.5, 1.5))
        return time.monotonic() < self._deadline
