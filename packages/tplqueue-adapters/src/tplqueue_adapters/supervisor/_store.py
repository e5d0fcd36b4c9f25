"""How a supervisor reaches the store without importing the application."""

import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

from tplqueue import CacheError, CacheStatistics, CacheUnavailable, Client, Kernel
from tplqueue.contracts import Cache
from tplqueue_adapters.caches import without_migrating
from tplqueue_adapters.supervisor._channel import Channel
from tplqueue_adapters.supervisor._messages import Loaded
from tplqueue_adapters.supervisor._settings import Application
from tplqueue_adapters.supervisor._spawning import spawn

_OUR_PLUGINS = ("tplqueue_adapters.caches.plugin", "tplqueue_adapters.serializers.plugin")
_RESTART_PAUSE = 5.0


class Store:
    """A store of a kind that the adapters offer. Workers create and migrate it; this never does."""

    def __init__(self, cache: Cache, kernel: Kernel) -> None:
        self.pids: tuple[int, ...] = ()
        self._cache = cache
        self._client = functools.cache(lambda queue: Client(cache, queue, kernel=kernel, create=False))

    def ask(self, queue: str, question: Callable[[Client], Any]) -> Any:
        """Call `question`, which must be picklable, with a client of the queue. From any thread."""
        with without_migrating():
            return question(self._client(queue))

    def tend(self) -> None:
        """Do the upkeep that is due, on the main thread."""

    def close(self) -> None:
        self._cache.close()


class PluginStore:
    """A store that only the application's plugins can open. A helper process imports them, and runs no jobs."""

    def __init__(self, load: Callable[[], Application], environment: Mapping[str, str]) -> None:
        self._start = functools.partial(spawn, functools.partial(_answer, load), environment)
        self._helper, self._channel = self._start()
        self._started_at = time.monotonic()
        self._asking = threading.Lock()

    @property
    def pids(self) -> tuple[int, ...]:
        return (self._helper.pid,)

    def ask(self, queue: str, question: Callable[[Client], Any]) -> Any:
        with self._asking:
            channel = self._channel
            channel.send((queue, question))
            try:
                answer = channel.receive()
            except EOFError:
                raise CacheUnavailable("the process that opens the cache for the supervisor has ended") from None
        if isinstance(answer, CacheError):
            raise answer
        return answer

    def tend(self) -> None:
        if self._helper.poll() is not None and time.monotonic() > self._started_at + _RESTART_PAUSE:
            self._channel.socket.close()
            self._started_at = time.monotonic()
            with contextlib.suppress(OSError):
                self._helper, self._channel = self._start()

    def close(self) -> None:
        self._helper.kill()
        self._helper.wait()
        self._channel.socket.close()


def _answer(load: Callable[[], Application], channel: Channel) -> None:
    """The helper's program. It leaves the stop signals blocked, since it is needed until the last process has gone."""
    application = load()
    store = Store(application.kernel.cache(application.cache), application.kernel)
    with contextlib.suppress(EOFError):
        while True:
            try:
                channel.send(store.ask(*channel.receive()))
            except CacheError as error:
                channel.send((CacheUnavailable if isinstance(error, CacheUnavailable) else CacheError)(str(error)))


def open_store(loaded: Loaded, load: Callable[[], Application], environment: Mapping[str, str]) -> Store | PluginStore:
    """Return the way to the store that a process has reported. Nothing connects until it is asked something."""
    kernel = Kernel(_OUR_PLUGINS, entry_points=False)  # an installed plugin may be the application
    if loaded.cache.partition(":")[0].lower() not in kernel.offers()["cache URL scheme"]:
        return PluginStore(load, environment)
    os.environ.update(loaded.libpq_variables)
    url = loaded.cache if loaded.sqlite_file is None else f"sqlite:///{loaded.sqlite_file}"
    return Store(kernel.cache(url), kernel)


class QueueReader:
    """What the gauges need of a client."""

    def __init__(self, store: Store | PluginStore, queue: str) -> None:
        self.queue = queue
        self._store = store

    def statistics(self) -> CacheStatistics:
        counts: CacheStatistics = self._store.ask(self.queue, Client.statistics)
        return counts

    def now(self) -> datetime:
        now: datetime = self._store.ask(self.queue, Client.now)
        return now
