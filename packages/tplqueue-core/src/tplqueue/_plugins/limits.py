"""A kernel's limits: what each name means in this process, and the permits that its in-memory queues share."""

import threading
import weakref
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any

from tplqueue._graph.limits import Limit, from_data
from tplqueue._graph.permits import Permits
from tplqueue._plugins.handlers import Handler
from tplqueue.contracts.values import unknown


class LimitTable:
    def __init__(self, configured: Mapping[str, Mapping[str, Any]]) -> None:
        self.permits = Permits()
        self.lock = threading.RLock()
        """For `permits` and `sharers`, since queues may be on different threads."""
        self.sharers: weakref.WeakSet[Any] = weakref.WeakSet()
        self._patterns = {name: data["payload_ids"] for name, data in configured.items() if "payload_ids" in data}
        self._configured = {name: from_data(name, data) for name, data in configured.items()}
        self._known = dict(self._configured)

    def resolve(self, given: Iterable[Limit | str], payload_id: str | None) -> tuple[Limit, ...]:
        """Return the limits that are given, named, or configured for a payload id, in the order of their names."""
        found = {}
        for each in given:
            if isinstance(each, str) and each not in self._configured:
                raise ValueError(f"{unknown('limit', each, self._configured)} (names come from the kernel's config)")
            limit = self._configured[each] if isinstance(each, str) else each
            if (known := self._known.setdefault(limit.name, limit)) != limit:
                raise ValueError(f"the limit {limit.name!r} has two meanings, {known} and {limit}; give it one")
            found[limit.name] = limit
        for name, patterns in self._patterns.items():
            if payload_id is not None and any(fnmatchcase(payload_id, pattern) for pattern in patterns):
                found[name] = self._configured[name]
        return tuple(found[name] for name in sorted(found))

    def of_handlers(self, handlers: Mapping[str, Handler]) -> dict[str, tuple[Limit, ...]]:
        """Return the limits of each handler, by payload id."""
        return {key: self.resolve(handler.options.get("limits", ()), key) for key, handler in handlers.items()}
