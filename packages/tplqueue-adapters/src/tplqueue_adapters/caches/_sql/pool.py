"""Connections, shared between threads and kept out of forked children."""

import os
import threading
import weakref
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar


class Connection(Protocol):
    """What a pool holds."""

    def close(self) -> None: ...


C = TypeVar("C", bound=Connection)

_POOLS: weakref.WeakSet["Pool[Connection]"] = weakref.WeakSet()  # a fork hook cannot be unregistered
_PAUSED: list["Pool[Connection]"] = []
_FORKING = threading.Lock()


class Pool(Generic[C]):
    """Lends out up to `most` connections, the last one used first, since its caches are warm.

    Before a fork it waits for those in use and closes them all. A child that inherited a socket would garble its
    parent's talk, and one that inherited SQLite's record of locks would lose commits even on a new connection.
    """

    def __init__(self, connect: Callable[[], C], most: int, *, survives_fork: bool = False) -> None:
        self._connect = connect
        self._most = most
        self._survives_fork = survives_fork
        self._idle: list[C] = []
        self._lent = self._waiting = 0
        self._paused = False
        self._reusable: set[C] = set()
        """The connections that were made since the pool last closed."""
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        with _FORKING:
            _POOLS.add(self)  # type: ignore[arg-type]
        weakref.finalize(self, _close_all, self._idle).atexit = False

    def take(self) -> C:
        """Borrow a connection."""
        with self._lock:
            while self._paused or self._lent >= self._most:
                self._wait()
            self._lent += 1
            if self._idle:
                return self._idle.pop()
        try:
            connection = self._connect()
        except BaseException:
            self._forget(None)
            raise
        self._reusable.add(connection)
        return connection

    def give_back(self, connection: C, *, broken: bool = False) -> None:
        """Return a connection. One that is broken, or was out when the pool closed, is closed."""
        with self._lock:
            if not broken and connection in self._reusable:
                self._idle.append(connection)
                self._one_less_lent()
                return
        try:
            connection.close()
        finally:
            self._forget(connection)

    def _forget(self, connection: C | None) -> None:
        with self._lock:
            self._reusable.discard(connection)
            self._one_less_lent()

    def _one_less_lent(self) -> None:
        self._lent -= 1
        if self._waiting:
            self._changed.notify_all()

    def _wait(self) -> None:
        self._waiting += 1
        try:
            self._changed.wait()
        finally:
            self._waiting -= 1

    def close(self) -> None:
        """Close the idle connections now, and the others as they come back. The pool can be used again."""
        with self._lock:
            self._reusable.clear()
            _close_all(self._idle)

    def _pause(self) -> None:
        with self._lock:
            self._paused = True
            while self._lent:
                self._wait()
            if not self._survives_fork:
                self._reusable.clear()
                _close_all(self._idle)

    def _resume(self, in_child: bool) -> None:
        if in_child:  # another thread may have held the lock, and is not here to release it
            self._lock = threading.Lock()
            self._changed = threading.Condition(self._lock)
            self._waiting = 0
        with self._lock:
            self._paused = False
            self._changed.notify_all()


def _close_all(connections: list[C]) -> None:
    while connections:
        connections.pop().close()


def _before_fork() -> None:
    _FORKING.acquire()
    for pool in list(_POOLS):
        _PAUSED.append(pool)
        pool._pause()


def _after_fork(in_child: bool) -> None:
    while _PAUSED:
        _PAUSED.pop()._resume(in_child)
    _FORKING.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=lambda: _after_fork(False), after_in_child=lambda: _after_fork(True)
    )
