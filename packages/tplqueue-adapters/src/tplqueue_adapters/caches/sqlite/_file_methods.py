"""Making a connection lock through `Locks`, by replacing methods of its `sqlite3_file`. Linux only.

Reads, writes and syncs stay SQLite's own, and so does everything about other APSW connections. Rejected:
- An APSW VFS, which cannot replace the locks of the log's index.
- Replacing the unix VFS's `fcntl`, which would reach the application's databases and run under SQLite's global mutexes.
- ctypes callbacks, whose result is undefined when a signal handler raises in one. That could pass for a granted lock.
"""

import ctypes
import threading
from collections.abc import Callable
from typing import Any

import apsw
import cffi  # type: ignore[import-untyped]

from tplqueue_adapters.caches.sqlite._locks import Locks

_ffi: Any = cffi.FFI()
# Version 3 of sqlite3_io_methods. A file is given as its address, which is all that is needed of it.
_ffi.cdef("""
    typedef struct {
        int iVersion;
        int (*xClose)(uintptr_t);
        void *xRead, *xWrite, *xTruncate, *xSync, *xFileSize;
        int (*xLock)(uintptr_t, int);
        int (*xUnlock)(uintptr_t, int);
        int (*xCheckReservedLock)(uintptr_t, int *);
        void *xFileControl, *xSectorSize, *xDeviceCharacteristics;
        int (*xShmMap)(uintptr_t, int, int, int, uintptr_t *);
        int (*xShmLock)(uintptr_t, int, int, int);
        void *xShmBarrier;
        int (*xShmUnmap)(uintptr_t, int);
        void *xFetch, *xUnfetch;
    } methods;
""")


class _Raised(threading.local):
    error: BaseException | None = None


raised = _Raised()
"""What this thread raised in a method, such as a KeyboardInterrupt. SQLite was told of an I/O error instead."""


class _Methods:
    """A copy of the unix VFS's table of methods, with ours for locking."""

    def __init__(self, original: Any) -> None:
        self.files: dict[int, Locks] = {}
        self.table = _ffi.new("methods *", original[0])
        self.table.iVersion = min(original.iVersion, 3)
        self._original = original
        self._callbacks = {
            "xClose": self._close,
            "xLock": self._answering(Locks.lock),
            "xUnlock": self._answering(Locks.unlock),
            "xCheckReservedLock": self._answering(self._check_reserved),
            "xShmMap": self._answering(self._map),
            "xShmLock": self._lock_slots,
            "xShmUnmap": self._answering(lambda locks, delete: locks.unmap(delete=bool(delete))),
        }
        for name, method in self._callbacks.items():
            kind = _ffi.typeof(getattr(original, name))
            self._callbacks[name] = _ffi.callback(kind, method, apsw.SQLITE_IOERR, self._keep_error)
            setattr(self.table, name, self._callbacks[name])
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))  # SQLite may close a file after this module is gone

    def _answering(self, method: Callable[..., None]) -> Callable[..., int]:
        def answer(file: int, *arguments: object) -> int:
            try:
                method(self.files[file], *arguments)
            except OSError as error:
                return self._status(error)
            return 0

        return answer

    def _lock_slots(self, file: int, first: int, count: int, flags: int) -> int:
        """Answer the one call that comes several times in each commit, without `_answering`'s cost."""
        try:
            self.files[file].lock_slots(first, count, flags)
        except OSError as error:
            return self._status(error)
        return 0

    @staticmethod
    def _status(error: OSError) -> int:
        if error.errno is None:  # not the system's, but such as the TimeoutError of an alarm's handler
            raise error
        if isinstance(error, BlockingIOError):
            return apsw.SQLITE_BUSY
        return apsw.SQLITE_CANTOPEN if isinstance(error, PermissionError) else apsw.SQLITE_IOERR

    @staticmethod
    def _keep_error(_kind: object, error: BaseException, _traceback: object, kept: _Raised = raised) -> None:
        kept.error = kept.error or error

    @staticmethod
    def _check_reserved(locks: Locks, answer: Any) -> None:
        answer[0] = locks.is_reserved()

    @staticmethod
    def _map(locks: Locks, region: int, size: int, extend: int, address: Any) -> None:
        address[0] = 0
        address[0] = locks.map(region, size, extend=bool(extend))

    def _close(self, file: int) -> int:
        try:
            self.files.pop(file).close()
        finally:
            status = self._original.xClose(file)
        return int(status)


_tables: dict[Any, _Methods] = {}


def replace_locks(connection: apsw.Connection) -> None:
    """Give locks of its own to a connection of the unix VFS, which must not have read anything yet."""
    answer = _ffi.new("methods ***")
    connection.file_control("main", apsw.SQLITE_FCNTL_FILE_POINTER, int(_ffi.cast("uintptr_t", answer)))
    file = answer[0]
    methods = _tables.get(file[0]) or _tables.setdefault(file[0], _Methods(file[0]))
    methods.files[int(_ffi.cast("uintptr_t", file))] = Locks(connection.filename)
    file[0] = methods.table
