"""Connections, shared between threads and kept out of forked children."""

import ctypes
import math
import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar, cast


class Connection(Protocol):
    """What a pool holds."""

    def close(self) -> None: ...


C = TypeVar("C", bound=Connection)

_POOLS: weakref.WeakSet["Pool[Connection]"] = weakref.WeakSet()  # a fork hook cannot be unregistered
_PAUSED: list["Pool[Connection]"] = []
_FORKING = threading.Lock()
_NOTICING: dict[int, "threading.Lock"] = {}  # by process, so that none is inherited while held


class Pool(Generic[C]):
    """Lends out up to `most` connections, the last one used first, since its caches are warm.

    A forked child makes its own, even if the fork ran no hooks. It neither uses nor closes those it inherits, since
    either would corrupt the parent's. A fork waits for the connections in use only with one of these options:

    - `survives_fork`: the child keeps them, as copies of a database in memory.
    - `closes_for_fork`: they are closed first. A child that inherited SQLite's record of a process's locks would lose
      commits even on a new connection.
    """

    def __init__(
        self, connect: Callable[[], C], most: int, *, survives_fork: bool = False, closes_for_fork: bool = False
    ) -> None:
        self._connect = connect
        self._most = most
        self._survives_fork = survives_fork
        self._closes_for_fork = closes_for_fork
        self._pid = os.getpid()
        self._open: set[C] = set()
        self._idle: list[C] = []
        self._lent = self._waiting = 0
        self._paused = False
        self._reusable: set[C] = set()
        """The connections that were made since the pool last closed."""
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        with _FORKING:
            _POOLS.add(self)  # type: ignore[arg-type]

    def __del__(self) -> None:
        self.close()

    def take(self) -> C:
        """Borrow a connection."""
        return cast("C", self.take_within(math.inf))

    def take_within(self, seconds: float) -> C | None:
        """Borrow a connection, unless none comes free in time."""
        self._notice_fork()
        with self._lock:
            deadline = None
            while self._paused or self._lent >= self._most:
                deadline = deadline or time.monotonic() + seconds
                if (left := deadline - time.monotonic()) <= 0:
                    return None
                self._wait(left)
            self._lent += 1
            if self._idle:
                return self._idle.pop()
        try:
            connection = self._connect()
        except BaseException:
            self._forget(None)
            raise
        self._open.add(connection)
        self._reusable.add(connection)
        return connection

    def give_back(self, connection: C, *, broken: bool = False) -> None:
        """Return a connection. One that is broken, or was out when the pool closed, is closed."""
        self._notice_fork()
        with self._lock:
            if connection not in self._open:  # it was borrowed in the parent
                return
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
            self._open.discard(connection)
            self._reusable.discard(connection)
            self._one_less_lent()

    def _one_less_lent(self) -> None:
        self._lent -= 1
        if self._waiting:
            self._changed.notify_all()

    def _wait(self, seconds: float = math.inf) -> None:
        self._waiting += 1
        try:
            self._changed.wait(min(seconds, 3600))
        finally:
            self._waiting -= 1

    def close(self) -> None:
        """Close the idle connections now, and the others as they come back. The pool can be used again."""
        self._notice_fork()
        with self._lock:
            self._close_idle()

    def _close_idle(self) -> None:
        self._reusable.clear()
        while self._idle:
            self._open.discard(connection := self._idle.pop())
            connection.close()

    def _notice_fork(self) -> None:
        if self._pid == (pid := os.getpid()):
            return
        with _NOTICING.setdefault(pid, threading.Lock()):
            if self._pid == pid:
                return
            self._lock = threading.Lock()  # another thread may have held it, and is not here to release it
            self._changed = threading.Condition(self._lock)
            self._lent = self._waiting = 0
            self._paused = False
            if self._closes_for_fork:
                self._close_idle()
            if not self._survives_fork:
                if self._open:  # never freed, since a finalizer would roll back the parent's transaction
                    ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._open))
                self._open, self._reusable, self._idle = set(), set(), []
            self._pid = pid

    def _pause(self) -> None:
        self._notice_fork()
        with self._lock:
            self._paused = True
            while self._lent:
                self._wait()
            if self._closes_for_fork:
                self._close_idle()

    def _resume(self) -> None:
        with self._lock:
            self._paused = False
            self._changed.notify_all()


def _before_fork() -> None:
    _FORKING.acquire()
    for pool in list(_POOLS):
        if pool._survives_fork or pool._closes_for_fork:
            _PAUSED.append(pool)
            pool._pause()


def _in_parent() -> None:
    while _PAUSED:
        _PAUSED.pop()._resume()
    _FORKING.release()


def _in_child() -> None:
    _PAUSED.clear()
    for pool in list(_POOLS):
        pool._notice_fork()
    _FORKING.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
