"""Building the queues that a kernel's configuration names."""

from collections.abc import Iterable
from typing import Any

from tplqueue import CacheQueue, Client, FifoQueue, Kernel, ParallelQueue
from tplqueue.contracts import Cache, Monitor, checked_config, unknown

_OF_SLOTS = ("max_parallelism", "retry", "timeout")


class Queues:
    """Builds a new queue or client, by name, from `kernel`'s configuration. Keyword arguments beat what that says.

    A name must be configured, or be `"default"` or one of `names`. `cache` takes the place of the configured one.
    """

    def __init__(self, kernel: Kernel, *, cache: str | Cache | None = None, names: Iterable[str] = ()) -> None:
        self._kernel = kernel
        self._cache = cache
        self._names = ("default", *names)

    def options(self, name: str = "default", **overrides: Any) -> dict[str, Any]:
        """Return the options that are set for a queue."""
        config = self._kernel.config
        queues = {known: {} for known in self._names} | config["queues"]
        if name not in queues:
            raise ValueError(f"{unknown('queue', name, queues)} (names come from the configuration's queues)")
        options: dict[str, Any] = checked_config({**config, "queues": {name: queues[name] | overrides}})["queues"][name]
        return options

    def in_memory(self, name: str = "default", *, paused: bool = False, **overrides: Any) -> ParallelQueue:
        """Build a queue that runs graphs in this process. The options that concern a cache have no effect."""
        return self._slots(name, self.options(name, **overrides), (*_OF_SLOTS, "capacity"), paused=paused)

    def cache_queue(
        self,
        name: str = "default",
        *,
        paused: bool = False,
        only: Iterable[str] | None = None,
        skip: Iterable[str] = (),
        monitor: Monitor | None = None,
        **overrides: Any,
    ) -> CacheQueue:
        """Build a queue on the configured cache."""
        options = self.options(name, **overrides)
        if not (cache := self._cache or self._kernel.config["cache"]):
            raise ValueError("the configuration names no cache; give it one, as in cache = 'sqlite:///jobs.db'")
        stored = {key: value for key, value in options.items() if key not in (*_OF_SLOTS, "fifo")}
        stored |= {"only": only, "skip": skip, "monitor": monitor}
        return CacheQueue(cache, self._slots(name, options, _OF_SLOTS), kernel=self._kernel, paused=paused, **stored)

    def client(self, name: str = "default", **overrides: Any) -> Client:
        """Build a client that enqueues just as the cache queue would: into one lane, if the queue is `fifo`."""
        return self.cache_queue(name, **overrides).client

    def _slots(self, name: str, options: dict[str, Any], keys: tuple[str, ...], paused: bool = False) -> ParallelQueue:
        given = {key: options[key] for key in keys if key in options}
        if not options.get("fifo"):
            return ParallelQueue(name, kernel=self._kernel, paused=paused, **given)
        given.pop("max_parallelism", None)
        return FifoQueue(name, kernel=self._kernel, paused=paused, **given)
