"""The SQLite caches."""

import contextlib
import functools
import os
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Self

import apsw

from tplqueue import CacheError
from tplqueue.contracts import Cache, Duration, JobRow, NewRun, Transaction, seconds
from tplqueue_adapters.caches._sql.formats import opening_migrates
from tplqueue_adapters.caches._sql.pool import Pool
from tplqueue_adapters.caches.sqlite._connection import OWN_LOCKS, Connection
from tplqueue_adapters.caches.sqlite._lone import insert_lone, is_lone
from tplqueue_adapters.caches.sqlite._opening import (
    connect_to_file,
    connect_to_memory,
    explained,
)
from tplqueue_adapters.caches.sqlite._sharing import Shared
from tplqueue_adapters.caches.sqlite._transaction import SqliteTransaction
from tplqueue_adapters.caches.sqlite._url import located, path_in
from tplqueue_adapters.caches.sqlite._wake_file import WakeFile
from tplqueue_adapters.caches.sqlite._watcher import watching

_CONNECTIONS = 32  # for each store in a process; one takes up to four descriptors


class _Sqlite(Cache):
    def __init__(self, where: Path | str, pool: Pool[Connection], timeout: float) -> None:
        self._where = where
        self._shared = Shared(where, pool, timeout)
        self._timeout = timeout
        self._clock: Callable[[], float] = time.time
        self._watchers: dict[object, tuple[str, Callable[[], None]]] = {}

    @contextlib.contextmanager
    def transaction(self) -> Iterator[Transaction]:
        shared = self._shared
        try:
            connection = shared.take()
            transaction = SqliteTransaction(connection, self._where, shared.wait_for_turn, self._clock)
            try:
                self._check_file(connection)
                yield transaction
                if transaction.writing:
                    self._check_file(connection)
                    connection.run("COMMIT")
                    connection.spare = transaction.spare
                    self._after_commit(connection)
            finally:
                self._finish(shared, connection, transaction)
        except apsw.Error as error:
            raise explained(error, self._where, self._timeout) from error
        if transaction.notified:
            self._wake(transaction.notified)

    def insert(self, runs: Sequence[NewRun], connection: object = None) -> list[str]:
        if connection is None and len(runs) == 1 and is_lone(runs[0]) and self._insert_lone(root := runs[0].rows[0]):
            self._wake((root.queue,))
            return [root.run_id]
        return super().insert(runs, connection)

    def _insert_lone(self, root: JobRow) -> bool:
        shared = self._shared
        try:
            connection = shared.take()
            try:
                turn = shared.wait_for_turn()
                try:
                    self._check_file(connection)
                    stored = insert_lone(connection, root, self._clock())
                    self._after_commit(connection)
                    return stored
                finally:
                    turn.release()
            finally:
                shared.pool.give_back(connection, broken=connection.interrupted)
        except apsw.Error as error:
            raise explained(error, self._where, self._timeout) from error

    def _wake(self, queues: Collection[str]) -> None:
        for queue, wake in list(self._watchers.values()):
            if queue in queues:
                wake()

    def _check_file(self, connection: Connection) -> None:
        """SQLite goes on using a deleted file or log, whose data is stale and in which nobody would find new jobs."""
        if (lost := connection.lost_file()) is not None:
            self._shared.pool.close()
            raise CacheError(f"{lost} was deleted or replaced while in use, so it is no longer read or written")

    def _after_commit(self, connection: Connection) -> None:
        if not OWN_LOCKS:  # the locks may have been dropped, and the log deleted, since the last check
            self._check_file(connection)
        connection.trim_log()

    def _finish(self, shared: Shared, connection: Connection, transaction: SqliteTransaction) -> None:
        try:
            if connection.in_transaction:
                connection.run("ROLLBACK")
        finally:
            if transaction.turn is not None:
                transaction.turn.release()
            shared.pool.give_back(connection, broken=connection.in_transaction or connection.interrupted)

    @contextlib.contextmanager
    def watch(self, queue: str, wake: Callable[[], None]) -> Iterator[None]:
        key = object()
        self._watchers[key] = (queue, wake)
        try:
            yield
        finally:
            del self._watchers[key]


class MemoryCache(_Sqlite):
    """A store that lives as long as this object: `memory://`. It works as a file does, but survives no crash.

    `clock` gives its time in Unix seconds, so that a test can move it.
    """

    def __init__(self, *, clock: Callable[[], float] = time.time) -> None:
        super().__init__("memory://", Pool(connect_to_memory, 1, survives_fork=True), 30)
        self._clock = clock

    def open(self, *, create: bool) -> None:
        """Do nothing: the store is there from the start."""

    def close(self) -> None:
        """Do nothing: the one connection is the store."""

    def __repr__(self) -> str:
        return "memory://"


class SqliteCache(_Sqlite):
    """A store in a file of its own, for any number of processes on one machine: `sqlite:///path`.

    A write waits up to `timeout` for the file's lock.
    """

    def __init__(self, path: str | os.PathLike[str], *, timeout: Duration = 30) -> None:
        self.path = located(Path(path))
        wait = seconds(timeout, "timeout")
        self._connect = functools.partial(connect_to_file, self.path, wait)
        self._wake_file = WakeFile(self.path)
        super().__init__(self.path, self._new_pool(), wait)

    def _new_pool(self) -> Pool[Connection]:
        return Pool(self._connect, _CONNECTIONS, closes_for_fork=not OWN_LOCKS)

    @classmethod
    def from_url(cls, url: str) -> Self:
        """Read `sqlite:///relative/path`, `sqlite:////absolute/path` or `sqlite:///~/path`."""
        return cls(path_in(url))

    def open(self, *, create: bool) -> None:
        self._open(create=create, migrate=opening_migrates.get())

    def migrate(self) -> bool:
        return self._open(migrate=True, force=True)

    def _open(self, **allowed: bool) -> bool:
        pool = Pool(functools.partial(self._connect, **allowed), 1, closes_for_fork=not OWN_LOCKS)
        try:
            pool.give_back(connection := pool.take(), broken=True)
        except apsw.Error as error:
            raise explained(error, self.path, self._timeout) from error
        self._join_others(connection.file)
        self._wake_file = WakeFile(self.path)  # a link may lead elsewhere by now
        return connection.migrated

    def _join_others(self, file: os.stat_result) -> None:
        """Share connections with the other caches on the file, or many queues would use up the descriptors."""
        before, self._shared = self._shared, Shared(self.path, self._new_pool(), self._timeout).for_file(file)
        self._shared.users.add(self)
        if before is not self._shared:
            before.leave(self)

    def close(self) -> None:
        self._shared.leave(self)

    def _wake(self, queues: Collection[str]) -> None:
        self._wake_file.notify(queues)
        if self._watchers:
            super()._wake(queues)

    @contextlib.contextmanager
    def watch(self, queue: str, wake: Callable[[], None]) -> Iterator[None]:
        with watching(self._wake_file, queue, wake), super().watch(queue, wake):
            yield

    def __repr__(self) -> str:
        return f"sqlite:///{self.path}"
