"""Finding the roots of runs by what they are."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Literal, TypedDict, get_args

import attrs

from tplqueue._client.info import LetterGroup, RunState
from tplqueue._client.obstacles import is_running, unfinished_state
from tplqueue._graph.options import aware
from tplqueue._ledger.encoding import as_text
from tplqueue._ledger.transitions import DEAD_STAGES, HELD_STAGES
from tplqueue._ledger.waiting import is_wake_request
from tplqueue.contracts.cache import NO_LIMIT, Transaction
from tplqueue.contracts.rows import JobRow, RootQuery, Stage
from tplqueue.contracts.values import unknown

_FIELDS = ("key", "lane", "name", "cause", "group", "payload_id")  # the most telling first
_SHORTEST_PREFIX = 4
_ENDINGS: dict[str | None, tuple[Stage | None, ...]] = {
    None: (None, Stage.SUCCEEDED, *DEAD_STAGES, Stage.CANCELLED),
    "succeeded": (Stage.SUCCEEDED,),
    "failed": DEAD_STAGES,
    "cancelled": (Stage.CANCELLED,),
}


class RunFilter(TypedDict, total=False):
    """Which runs are meant. Each text is matched whole, and `None` is like leaving it out."""

    queues: Sequence[str] | None
    """By default, the client's own."""
    state: RunState | Literal["unfinished"] | None
    payload_id: str | None
    name: str | None
    key: str | None
    lane: str | None
    group: str | None
    cause: str | None
    since: datetime | None
    """Enqueued at this time or later."""
    until: datetime | None
    """Enqueued before this time."""


def place_of(root: JobRow) -> tuple[float, str]:
    return root.enqueued_at, root.run_id


def endings_of(state: str | None) -> tuple[Stage | None, ...]:
    if state not in (None, *(states := (*get_args(RunState), "unfinished"))):
        raise ValueError(unknown("state", state, states))
    return _ENDINGS.get(state, (None,))


class Search:
    """A checked filter. It can be used in one transaction after another."""

    def __init__(self, where: RunFilter, own_queue: str) -> None:
        for name in where.keys() - RunFilter.__annotations__.keys():
            raise TypeError(unknown("filter", name, RunFilter.__annotations__))
        self.state, queues = where.get("state"), where.get("queues")
        self.queues = [own_queue] if queues is None else [queues] if isinstance(queues, str) else sorted(set(queues))
        equal: dict[str, str | None] = {
            name: _text(where.get(name), name) for name in _FIELDS if where.get(name) is not None
        }
        alternatives = [equal]
        if (called := equal.get("name")) is not None and equal.get("payload_id", called) == called:
            # A run with no name of its own goes by its payload id.
            alternatives.append(equal | {"name": None, "payload_id": called})
        since, until, endings = where.get("since"), where.get("until"), endings_of(self.state)
        if "cause" in equal:  # a root has one as soon as a dependency fails, and keeps it if it is then cancelled
            endings = tuple(ending for ending in endings if ending in DEAD_STAGES)
        above = (-math.inf if since is None else aware(since, "since").timestamp() - 5e-7, "")  # a datetime is rounded
        below = (math.inf if until is None else aware(until, "until").timestamp() - 5e-7, "")
        self._queries = [
            RootQuery(_text(queue, "a queue's name"), each, endings, above, below)
            for queue in self.queues
            for each in alternatives
            if endings
        ]

    def matches(self, root: JobRow) -> bool:
        """Whether a root that was found still fits. It may have gone from one unfinished state to another."""
        return any(query.matches(root) for query in self._queries)

    def roots(
        self, transaction: Transaction, limit: int, after: tuple[float, str] | None = None, *, oldest: bool = False
    ) -> list[JobRow]:
        """Return the newest roots, or the oldest, that come after a place in that order."""
        found: list[JobRow] = []
        for query in self._queries:
            found += itertools.islice(self._walk(transaction, _past(query, after, oldest), limit, oldest), limit)
        return sorted(found, key=place_of, reverse=not oldest)[:limit]

    def _walk(self, transaction: Transaction, query: RootQuery, page: int, oldest: bool) -> Iterator[JobRow]:
        busy = self._busy(transaction, query)
        if self.state in ("running", "cancelling"):
            yield from sorted(busy.values(), key=place_of, reverse=not oldest)
            return
        while True:
            roots = transaction.roots(query, page + len(busy), oldest=oldest)
            yield from (root for root in roots if root.run_id not in busy)
            if len(roots) < page + len(busy):
                return
            query = _past(query, place_of(roots[-1]), oldest)

    def _busy(self, transaction: Transaction, query: RootQuery) -> dict[str, JobRow]:
        """Return the roots in the state that is asked for, or for `"waiting"` those that are in the other two.

        These are found by their jobs, which are no more than the workers hold.
        """
        if self.state not in ("running", "cancelling", "waiting"):
            return {}
        rows, now = transaction.timed(query.queue, (*HELD_STAGES, Stage.CANCELLING), None, NO_LIMIT), transaction.now()
        running, busy = {row.run_id for row in rows if is_running(row, now)}, {}
        for root in transaction.get([(run_id, 0) for run_id in {row.run_id for row in rows}], lock=False):
            state = unfinished_state(root, root.run_id in running)
            if state != "waiting" and self.state in (state, "waiting") and query.matches(root):
                busy[root.run_id] = root
        return busy

    def count(self, transaction: Transaction) -> int:
        busy = sum(len(self._busy(transaction, query)) for query in self._queries)
        if self.state in ("running", "cancelling"):
            return busy
        return max(0, sum(map(transaction.count_roots, self._queries)) - busy)

    def causes(self, transaction: Transaction, limit: int) -> list[LetterGroup]:
        """Count dead letters by queue, payload id and cause, the commonest first."""
        counts = Counter[tuple[str, str, str]]()
        for query in self._queries:
            for payload_id, cause, count in transaction.tally_causes(query, limit):
                counts[query.queue, payload_id, cause] += count
        return [LetterGroup(*kind, counts[kind]) for kind in sorted(counts, key=lambda k: (-counts[k], k))[:limit]]


def _past(query: RootQuery, place: tuple[float, str] | None, oldest: bool) -> RootQuery:
    if place is None:
        return query
    if oldest:
        return attrs.evolve(query, above=max(query.above, place))
    return attrs.evolve(query, below=min(query.below, place))


def _text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{what} must be a string, not {value!r}")
    return as_text(value, 1_000)  # as a name is stored, and so that any text can be asked for


def to_cursor(root: JobRow) -> str:
    return f"{root.enqueued_at!r}_{root.run_id}"


def from_cursor(cursor: str) -> tuple[float, str]:
    if (found := re.fullmatch(r"(\d{1,12}\.\d{1,20})_(\w{1,64})", cursor, re.ASCII)) is None:
        raise ValueError(f"after= takes the `next` of the page before, not {cursor!r:.100}")
    return float(found[1]), found[2]


def by_any_name(transaction: Transaction, text: str, digits: str | None, limit: int) -> list[JobRow]:
    """Return the root whose id starts with `digits`, then the newest with this key, then those of this lane.

    If several ids start so, they come last: an id begins with its time, so a key such as "1903" can match thousands.
    """
    by_id: list[JobRow] = []
    if digits is not None and len(digits) >= _SHORTEST_PREFIX:
        following = transaction.roots_from(digits, 2)  # mostly there is one or none
        if len(following) == 2 and following[1].run_id.startswith(digits):
            following = transaction.roots_from(digits, max(2, limit))
        by_id = [root for root in following if root.run_id.startswith(digits) and not is_wake_request(root)]
    found = [*by_id] if len(by_id) == 1 else []
    queues = transaction.queues()
    for each in dict.fromkeys([text, text.strip()]):
        found += Search({"queues": queues, "key": each}, "").roots(transaction, limit)
        # Who waits in a lane is more often the question than who has been through it.
        lane: RunFilter = {"queues": queues, "lane": each}
        found += Search(lane | {"state": "unfinished"}, "").roots(transaction, limit, oldest=True)
        found += Search(lane, "").roots(transaction, limit)
    return list({root.run_id: root for root in (*found, *by_id)}.values())[:limit]
