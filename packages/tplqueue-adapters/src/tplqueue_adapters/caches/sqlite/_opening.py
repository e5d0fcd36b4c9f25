"""Opening a SQLite store, and naming what goes wrong with it."""

import functools
import os
from pathlib import Path

import apsw

from tplqueue import CacheError, CacheUnavailable
from tplqueue_adapters.caches.sqlite._connection import Connection, FileConnection
from tplqueue_adapters.caches.sqlite._store import CREATE, MIGRATE, carry_out, work_needed

# NORMAL can lose commits in a power cut, and on macOS so can a plain fsync.
# A commit writes whole pages, and this is the smallest size at which a typical row fits without overflowing.
_SETTINGS = """
    PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 67108864; PRAGMA cache_size = -8000;
    PRAGMA temp_store = MEMORY; PRAGMA page_size = 2048;
"""


def connect_to_memory() -> Connection:
    """Make a store that lasts as long as the connection."""
    connection = Connection(":memory:")
    connection.run(CREATE)
    return connection


def connect_to_file(
    path: Path, timeout: float, *, create: bool = False, migrate: bool = False, force: bool = False
) -> FileConnection:
    """Open the store in a file. Nothing is written before the file is known to be ours, or empty."""
    try:
        return _connect_to_file(path, timeout, create, migrate, force)
    except OSError as error:
        raise CacheError(f"{path} is out of reach: {error.strerror}") from error


def _connect_to_file(path: Path, timeout: float, create: bool, migrate: bool, force: bool) -> FileConnection:
    if not path.parent.is_dir():
        raise CacheError(f"the folder of {path} does not exist; create it, or mend the cache's URL")
    if path.is_dir():
        raise CacheError(f"{path} is a folder, and the cache's URL must name a file")
    if not (create or path.exists()):
        raise CacheError(f"there is no store at {path}")
    connection = FileConnection(path, timeout, create=create)
    try:
        # Even a read would leave a log as read-only as the file, to block writes after the file has been mended.
        if connection.readonly("main"):
            raise _read_only(path, "it may only be read, which is not enough to open it, nor for `tplqueue migrate`")
        connection.remember(str(path))
        # Closing the last connection folds the log into the file, which is not ours to do to a file we refuse.
        connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, int(Path(f"{path}-wal").exists()))
        needed = functools.partial(work_needed, connection, str(path), create=create, migrate=migrate, force=force)
        work = needed()
        connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0)
        connection.run(_SETTINGS)
        _use_log(connection)
        if work:
            connection.run("BEGIN IMMEDIATE")
            if work := needed():  # or another process was first
                carry_out(connection, work)
            connection.run("COMMIT")
        connection.migrated = work == MIGRATE
        connection.run("PRAGMA user_version")  # any read opens the log
        connection.remember(connection.filename_wal)
    except BaseException:
        connection.close()
        raise
    return connection


def _use_log(connection: FileConnection) -> None:
    tries = 0
    while True:
        try:
            connection.run("PRAGMA journal_mode = WAL")
            return
        except apsw.BusyError:  # on a new file this comes at once, without the busy handler
            if not connection.keep_waiting(tries):
                raise
            tries += 1


def locked(where: object, timeout: float) -> CacheUnavailable:
    """Build the error for a lock that did not come free."""
    return CacheUnavailable(f"{where} has been locked by another writer for {timeout:g} s")


def _read_only(where: object, cause: object) -> CacheError:
    return CacheError(f"{where} is read-only or out of reach ({cause}); the file and its folder must be writable")


def explained(error: apsw.Error, where: Path | str, timeout: float) -> CacheError:
    """Turn SQLite's error into one that names the file, the cause, and whether it may pass."""
    if isinstance(error, apsw.BusyError | apsw.LockedError | apsw.ProtocolError):
        return locked(where, timeout)
    if isinstance(error, apsw.FullError):
        return CacheUnavailable(f"the disk that holds {where} is full; what was stored before is safe")
    if isinstance(error, apsw.IOError):
        return CacheUnavailable(f"{where} cannot be read or written ({error}); its disk may be full or failing")
    if isinstance(error, apsw.CorruptError | apsw.NotADBError):
        return CacheError(f"{where} is corrupt or is no SQLite file ({error}); restore it, or use another path")
    if isinstance(error, apsw.CantOpenError) and all(
        os.access(p, os.R_OK | os.W_OK) for p in (where, Path(where).parent)
    ):
        return CacheUnavailable(f"{where} cannot be opened just now ({error}); too many files may be open")
    if isinstance(error, apsw.ReadOnlyError | apsw.CantOpenError | apsw.PermissionsError):
        return _read_only(where, error)
    return CacheError(f"{where}: {error}")
