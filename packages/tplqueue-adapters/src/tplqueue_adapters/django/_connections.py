"""Doing around each job what Django does around each request."""

import contextlib
import threading
from collections.abc import Iterator

from asgiref.sync import SyncToAsync
from django.apps import apps
from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper

from tplqueue import hookimpl
from tplqueue.contracts import Middleware


class _Opened(set[BaseDatabaseWrapper]):
    """One thread's connections. A worker's threads end when idle, and Django would leave these to the collector."""

    def __del__(self) -> None:
        for connection in self:
            with contextlib.suppress(Exception):
                connection.close()


_thread = threading.local()


def _refresh() -> None:
    for connection in connections.all(initialized_only=True):
        if connection.connection is not None:
            if not hasattr(_thread, "opened"):
                _thread.opened = _Opened()
            _thread.opened.add(connection)
            connection.close_if_unusable_or_obsolete()
            # Whatever CONN_HEALTH_CHECKS says: a connection that broke while idle must not make a dead letter.
            connection.health_check_enabled = True


def _refresh_everywhere() -> None:
    if not apps.ready:  # in the process of an executor that has no use for Django
        return
    _refresh()
    # The ORM's async methods run on this one thread, and in order, so there is no need to wait.
    if (executor := SyncToAsync.single_thread_executor)._threads:
        with contextlib.suppress(RuntimeError):  # the interpreter is shutting down
            executor.submit(_refresh)


class Connections:
    """Middleware, and the plugin that offers it."""

    @hookimpl
    def tplqueue_middleware(self) -> list[Middleware]:
        return [self]

    def headers(self) -> dict[str, str]:
        return {}

    @contextlib.contextmanager
    def around(self, job: object) -> Iterator[None]:
        _refresh_everywhere()
        try:
            yield
        finally:
            _refresh_everywhere()


CONNECTIONS = Connections()
