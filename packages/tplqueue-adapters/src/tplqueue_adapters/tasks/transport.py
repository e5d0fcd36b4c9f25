"""How an `App` reaches its store, and how an integration or a test takes that over.

An app uses the first of these that there is: the newest override that covers it, the cache that it names, the default
transport, and the configured cache.
"""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Protocol

from tplqueue import Client
from tplqueue.contracts import Cache
from tplqueue_adapters.config import Queues
from tplqueue_adapters.tasks._replacing import replacement_of
from tplqueue_adapters.tasks._routing import check_queue

if TYPE_CHECKING:
    from tplqueue_adapters.tasks._app import App

__all__ = ["CacheTransport", "Transport", "overriding", "set_default_transport"]


class Transport(Protocol):
    """Stores an app's runs. Any thread may call it, also after a `fork`.

    The kernel of its clients must know the app's tasks: use `app.kernel`, or call `kernel.register(app)` on another.
    """

    def client(self, app: App, queue: str) -> Client:
        """Return a client for one queue. Handles ask for it at each call, so keep it."""

    def enqueue(self, app: App, queue: str, root: object, options: Mapping[str, Any]) -> str:
        """Store a root or a payload, and return its run's id. `options` are the keywords of `Client.enqueue`."""

    async def aenqueue(self, app: App, queue: str, root: object, options: Mapping[str, Any]) -> str:
        """Do `enqueue` without blocking the event loop."""


class CacheTransport:
    """Goes straight to a cache, by default the configured one. It serves one app, whose queues share connections."""

    def __init__(self, cache: str | Cache | None = None) -> None:
        self._given = cache
        # Threads that race agree through setdefault, so there is no lock for a fork to leave held.
        self._caches: dict[str, Cache] = {}
        self._clients: dict[str, Client] = {}

    def client(self, app: App, queue: str) -> Client:
        """Return the queue's client, which has the options that the configuration gives that queue."""
        kernel = app.kernel
        if queue not in self._clients:
            cache = replacement_of(self._given) or (kernel.config["cache"] if self._given is None else self._given)
            if cache is None:
                ways = "App('sqlite:///jobs.db'), or set TPLQUEUE_CACHE, or `cache` in tplqueue.toml"
                raise ValueError(f"the app has no cache; name one, as in {ways}")
            check_queue(queue, (*app.queues, *kernel.config["queues"]))
            if isinstance(cache, str):
                cache = self._caches.setdefault(cache, kernel.cache(cache))
            self._clients.setdefault(queue, Queues(kernel, cache=cache, names=app.queues).client(queue))
        return self._clients[queue]

    @property
    def is_used(self) -> bool:
        """Whether it has made a client since it was last closed."""
        return bool(self._clients)

    def enqueue(self, app: App, queue: str, root: object, options: Mapping[str, Any]) -> str:
        """Enqueue with the queue's client."""
        return self.client(app, queue).enqueue(root, **options)

    async def aenqueue(self, app: App, queue: str, root: object, options: Mapping[str, Any]) -> str:
        """Do `enqueue` without blocking the event loop."""
        return await self.client(app, queue).aenqueue(root, **options)

    def close(self) -> None:
        """Let go of the connections, unless the cache was given as an object. A later call connects again."""
        caches, self._caches, self._clients = self._caches, {}, {}
        for cache in caches.values():
            cache.close()


_default: Transport | None = None
_overrides: dict[object, tuple[Transport, Collection[App] | None]] = {}


def set_default_transport(transport: Transport | None) -> None:
    """Set the transport of every `App()` that names no cache, or with `None` go back to the configured cache."""
    global _default  # noqa: PLW0603
    _default = transport


@contextlib.contextmanager
def overriding(transport: Transport, apps: Collection[App] | None = None) -> Iterator[None]:
    """Send the enqueues of `apps`, or of all apps, to `transport`, from every thread of this process."""
    _overrides[key := object()] = (transport, apps)
    try:
        yield
    finally:
        del _overrides[key]


def transport_of(app: App, own: Transport) -> Transport:
    """Return the transport that an app is to use now."""
    if _overrides:
        for transport, apps in reversed(list(_overrides.values())):
            if apps is None or app in apps:
                return transport
    return _default if app.cache is None and _default is not None else own
