"""Which payload ids a worker takes, and under which limits."""

from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase

from tplqueue._graph.limits import Limit
from tplqueue._ledger.pauses import Pauses
from tplqueue._plugins.handlers import Handler
from tplqueue._plugins.kernel import Kernel, limits_of, registry_of
from tplqueue.contracts.values import label


class Intake:
    """The kernel's handlers that match `only` and not `skip`, less those whose executors have broken."""

    def __init__(self, kernel: Kernel, only: Iterable[str] | None, skip: Iterable[str]) -> None:
        if isinstance(only, str) or isinstance(skip, str):
            raise TypeError("only and skip are lists of patterns, as in only=['video.*']")
        self.broken: dict[str, str] = {}
        """Why it has stopped taking some payload ids. Replaced and never changed, since the poller reads it."""
        self.pauses = Pauses()
        self.limits: dict[str, tuple[Limit, ...]] = {}
        """By payload id, as of the last call of `handlers`."""
        self._kernel = kernel
        self._only = ["*"] if only is None else [label(pattern, "a pattern in only") for pattern in only]
        self._skip = [label(pattern, "a pattern in skip") for pattern in skip]
        self._made_from: object = None
        self._selected: dict[str, Handler] = {}

    def handlers(self) -> dict[str, Handler]:
        if (registered := registry_of(self._kernel).handlers.values) is not self._made_from:
            self._selected = {key: handler for key, handler in registered.items() if self._selects(key)}
            self.limits = limits_of(self._kernel).of_handlers(self._selected)
            self._made_from = registered
        selected, broken = self._selected, self.broken
        return {key: handler for key, handler in selected.items() if key not in broken} if broken else selected

    def by_limits(self) -> dict[tuple[Limit, ...], list[str]]:
        """Return the payload ids that it takes, paused or not."""
        handled = self.handlers()
        if not any(self.limits.values()):
            return {(): list(handled)}
        found = defaultdict(list)
        for key in sorted(handled):
            found[self.limits[key]].append(key)
        return found

    def refuses(self, payload_id: str) -> bool:
        """Whether a job that is leased already must not start after all."""
        return payload_id in self.broken or self.pauses.stop(payload_id)

    def _selects(self, payload_id: str) -> bool:
        wanted = any(fnmatchcase(payload_id, pattern) for pattern in self._only)
        return wanted and not any(fnmatchcase(payload_id, pattern) for pattern in self._skip)

    def note_broken(self, executor: object, why: str) -> list[str]:
        """Stop taking the payload ids of an executor, and return those that it took until now."""
        found = [key for key, handler in self.handlers().items() if handler.options.get("executor") is executor]
        self.broken = self.broken | dict.fromkeys(found, why)
        return found
