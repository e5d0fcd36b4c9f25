"""SQLite's locking protocol, on locks that belong to a descriptor instead of a process. Linux only.

A process loses its POSIX locks on a file when it closes any descriptor of that file, as any backup does. It keeps open
file description locks, and the two kinds exclude each other, even within a process. So these take the same bytes as
SQLite does (sqlite.org/walformat.html), and work beside every other SQLite.
"""

import contextlib
import ctypes
import errno
import fcntl
import functools
import os
import sys

import apsw

from tplqueue_adapters.caches.sqlite._access import copy_access
from tplqueue_adapters.caches.sqlite._descriptor import Descriptor, c_fcntl, request

assert sys.platform == "linux"

_PENDING, _RESERVED, _SHARED = (0x40000000, 1), (0x40000001, 1), (0x40000002, 510)
_FIRST_SLOT = 120
_IN_USE = (128, 1)
_SLOT_LOCKS = {
    apsw.SQLITE_SHM_LOCK | apsw.SQLITE_SHM_SHARED: fcntl.F_RDLCK,
    apsw.SQLITE_SHM_LOCK | apsw.SQLITE_SHM_EXCLUSIVE: fcntl.F_WRLCK,
}


@functools.cache
def _slot_request(first: int, count: int, flags: int) -> bytes:
    return request(_SLOT_LOCKS.get(flags, fcntl.F_UNLCK), (_FIRST_SLOT + first, count))


class Locks:
    """One connection's locks on the database, and its view of the log's index, which is the `-shm` file."""

    def __init__(self, path: str) -> None:
        self._database = Descriptor.open(path)
        self._level = apsw.SQLITE_LOCK_NONE
        self._index_path = f"{path}-shm"
        self._index: Descriptor | None = None
        self._regions: dict[int, int] = {}

    def lock(self, level: int) -> None:
        """Raise the lock on the database to `level`."""
        if level <= self._level:
            return
        if level == apsw.SQLITE_LOCK_SHARED:
            self._database.lock(fcntl.F_RDLCK, _PENDING)
            try:
                self._database.lock(fcntl.F_RDLCK, _SHARED)
            finally:
                self._database.lock(fcntl.F_UNLCK, _PENDING)
        elif level == apsw.SQLITE_LOCK_RESERVED:
            self._database.lock(fcntl.F_WRLCK, _RESERVED)
        else:
            # Closing a connection drops the lock on the database of another SQLite in this process, but not this one.
            if self._index is not None and self._index.others_lock(_IN_USE) != fcntl.F_UNLCK:
                raise BlockingIOError(errno.EAGAIN, "the log is in use")
            if self._level == apsw.SQLITE_LOCK_RESERVED:
                self._database.lock(fcntl.F_WRLCK, _PENDING)
            self._database.lock(fcntl.F_WRLCK, _SHARED)
        self._level = level

    def unlock(self, level: int) -> None:
        """Lower the lock on the database to `level`, which is shared or none."""
        if level < self._level:
            self._level = level
            self._database.lock(fcntl.F_RDLCK if level else fcntl.F_UNLCK, _SHARED)
            self._database.lock(fcntl.F_UNLCK, (_PENDING[0], 2))

    def is_reserved(self) -> bool:
        """Whether any connection means to write to the database without a log."""
        return self._level > apsw.SQLITE_LOCK_SHARED or self._database.others_lock(_RESERVED) != fcntl.F_UNLCK

    def lock_slots(self, first: int, count: int, flags: int) -> None:
        """Take or release some of the index's locks: the writer's, the checkpointer's or the readers'."""
        # Not through `Descriptor.lock`, since this runs six times in each commit.
        if c_fcntl((self._index or self._open_index()).number, fcntl.F_OFD_SETLK, _slot_request(first, count, flags)):
            raise OSError(ctypes.get_errno(), "the file cannot be locked")

    def map(self, region: int, size: int, *, extend: bool) -> int:
        """Return the address of a region of the index, or 0 if the file is too short and may not be extended."""
        if region not in self._regions:
            index = self._index or self._open_index()
            end = (region + 1) * size
            if (length := os.fstat(index.number).st_size) < end:
                if not extend:
                    return 0
                os.posix_fallocate(index.number, length, end - length)  # or a full disk would be a SIGBUS
            self._regions[region] = index.map(region * size, size)
        return self._regions[region]

    def _open_index(self) -> Descriptor:
        database = os.fstat(self._database.number)
        index = Descriptor.open(self._index_path, os.O_CREAT, database.st_mode & 0o777)
        try:
            copy_access(database, index.number)
            if index.others_lock(_IN_USE) != fcntl.F_RDLCK:  # what it holds is stale, and SQLite will rebuild it
                index.lock(fcntl.F_WRLCK, _IN_USE)
                os.ftruncate(index.number, 0)
            index.lock(fcntl.F_RDLCK, _IN_USE)
        except BaseException:
            index.release()
            raise
        self._index = index
        return index

    def unmap(self, *, delete: bool) -> None:
        """Let go of the index."""
        self._regions.clear()
        index, self._index = self._index, None
        if index is not None:
            if delete:
                with contextlib.suppress(OSError):
                    os.unlink(self._index_path)  # noqa: PTH108
            index.release()

    def close(self) -> None:
        """Let go of everything."""
        self.unmap(delete=False)
        self._database.release()
