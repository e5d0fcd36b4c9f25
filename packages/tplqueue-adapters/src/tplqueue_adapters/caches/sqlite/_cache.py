"""The SQLite caches."""

import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable, Container, Iterator, Sequence
from pathlib import Path
from typing import Self

import apsw

from tplqueue import CacheError
from tplqueue.contracts import Cache, Duration, JobRow, NewRun, Transaction, seconds
from tplqueue_adapters.caches._sql.pool import Pool
from tplqueue_adapters.caches.sqlite._connections import (
    Connection,
    connect_to_file,
    connect_to_memory,
    explained,
    locked,
)
from tplqueue_adapters.caches.sqlite._lone import insert_lone, is_lone
from tplqueue_adapters.caches.sqlite._transaction import SqliteTransaction
from tplqueue_adapters.caches.sqlite._watcher import Watcher

_CONNECTIONS = 8


class _Sqlite(Cache):
    def __init__(self, where: Path | str, pool: Pool[Connection], timeout: float) -> None:
        self._where = where
        self._pool = pool
        self._timeout = timeout
        self._clock: Callable[[], float] = time.time
        self._turn = threading.Lock()  # threads queue here, which is quicker than polling the file's lock
        self._watchers: dict[object, tuple[str, Callable[[], None]]] = {}

    def _wait_for_turn(self) -> None:
        if not self._turn.acquire(True, self._timeout):
            raise locked(self._where, self._timeout)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[Transaction]:
        try:
            connection = self._pool.take()
            transaction = SqliteTransaction(connection, self._wait_for_turn, self._clock)
            try:
                yield transaction
                if transaction.writing:
                    self._check_file(connection)
                    connection.execute("COMMIT")
                    connection.spare = transaction.spare
            finally:
                self._finish(connection, transaction)
        except apsw.Error as error:
            raise explained(error, self._where, self._timeout) from error
        if self._watchers:
            self._wake(transaction.notified)

    def insert(self, runs: Sequence[NewRun], connection: object = None) -> list[str]:
        if connection is None and len(runs) == 1 and is_lone(runs[0]) and self._insert_lone(root := runs[0].rows[0]):
            if self._watchers:
                self._wake((root.queue,))
            return [root.run_id]
        return super().insert(runs, connection)

    def _insert_lone(self, root: JobRow) -> bool:
        try:
            connection = self._pool.take()
            try:
                self._wait_for_turn()
                try:
                    self._check_file(connection)
                    return insert_lone(connection, root, self._clock())
                finally:
                    self._turn.release()
            finally:
                self._pool.give_back(connection)
        except apsw.Error as error:
            raise explained(error, self._where, self._timeout) from error

    def _wake(self, queues: Container[str]) -> None:
        for queue, wake in list(self._watchers.values()):
            if queue in queues:
                wake()

    def _check_file(self, connection: Connection) -> None:
        if connection.has_lost_its_file():
            self._pool.close()
            raise CacheError(f"{self._where} was deleted or replaced while in use, so nothing more is written to it")

    def _finish(self, connection: Connection, transaction: SqliteTransaction) -> None:
        try:
            if connection.in_transaction:
                connection.execute("ROLLBACK")
        finally:
            if transaction.writing:
                self._turn.release()
            self._pool.give_back(connection, broken=connection.in_transaction)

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
        self.path = Path(path).absolute()  # so that a later chdir changes nothing
        wait = seconds(timeout, "timeout")
        self._connect = functools.partial(connect_to_file, self.path, wait, create=False)
        super().__init__(self.path, Pool(self._connect, _CONNECTIONS), wait)

    @classmethod
    def from_url(cls, url: str) -> Self:
        """Read `sqlite:///relative/path` or `sqlite:////absolute/path`. The path is taken as it is written."""
        host, _, path = url.rstrip().partition("://")[2].partition("/")
        if host or not path:
            raise ValueError("a SQLite URL is sqlite:///relative/jobs.db or sqlite:////absolute/jobs.db")
        if path == ":memory:":
            raise ValueError("for a store in memory, the URL is memory://")
        if path.endswith("/") or "\0" in path:
            raise ValueError(f"a SQLite URL must name a file, with no NUL in its path, and {path!r} does not")
        if "?" in path:  # as part of the name, it would give a producer and its workers a store each
            raise ValueError("a SQLite URL takes no options after a '?'; pass a SqliteCache(path, timeout=...) instead")
        return cls(path)

    def open(self, *, create: bool) -> None:
        pool = Pool(functools.partial(self._connect, create=create), 1)  # a pool, to keep a fork waiting
        try:
            pool.give_back(pool.take(), broken=True)
        except apsw.Error as error:
            raise explained(error, self.path, self._timeout) from error

    def close(self) -> None:
        self._pool.close()

    @contextlib.contextmanager
    def watch(self, queue: str, wake: Callable[[], None]) -> Iterator[None]:
        with Watcher(self._connect, queue, wake), super().watch(queue, wake):
            yield

    def __repr__(self) -> str:
        return f"sqlite:///{self.path}"
