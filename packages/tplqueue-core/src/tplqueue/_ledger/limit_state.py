"""Limits as a cache keeps them, for all its queues.

A permit is no record of its own but a column of the leased row, so it is free the moment that the row is not held,
however that came about. The rest is in marks: each live worker's values, and each limit's rate and waiters.
"""

import functools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import attrs

from tplqueue._graph.limits import Limit, as_data, from_data
from tplqueue._graph.permits import UNGROUPED, Allowance, Bucket, Permits, Waiter
from tplqueue.contracts.cache import ALL_QUEUES, Transaction
from tplqueue.contracts.rows import JobRow

_WORKER, _STATE = "worker:", "state:"
_FORGOTTEN = 60  # seconds after which a waiter that has not been seen is dropped


def line_name(queue: str, payload_ids: Sequence[str]) -> str:
    return json.dumps([queue, *payload_ids])


def declare(transaction: Transaction, worker_id: str, slots: int | None, limits: Iterable[Limit], until: float) -> None:
    """Put a worker's values on record, for the strictest to hold. With no limits, take them off it."""
    name, values = _WORKER + worker_id, {limit.name: as_data(limit) for limit in limits}
    old = transaction.marks(ALL_QUEUES, "limit", name).get(name)
    new = json.dumps({"slots": slots, "limits": values}) if values else None
    transaction.swap_mark(ALL_QUEUES, "limit", name, old, new, until)


class LimitState:
    """What a transaction finds of some limits, or of all. To change them, it must have locked them first."""

    def __init__(self, transaction: Transaction, names: Iterable[str] | None = None) -> None:
        self.permits = Permits()
        self._transaction = transaction
        marks = transaction.marks(ALL_QUEUES, "limit")
        self._workers: dict[str, Any] = {name: json.loads(text) for name, text in _prefixed(marks, _WORKER)}
        found = dict(_prefixed(marks, _STATE))
        self._texts = {name: found.get(name) for name in (found if names is None else names)}
        self.holders = transaction.permit_holders()
        self.now = transaction.now()
        for name, text in self._texts.items():
            for group, (next_start, waiters, interval) in json.loads(text or "{}").items():
                recent = {
                    line: Waiter(*fields) for line, fields in waiters.items() if fields[2] > self.now - _FORGOTTEN
                }
                self.permits.allowances[name, group] = Allowance(0, next_start, recent, interval)
        for row in self.holders:
            for name in permits_of(row):
                for group in {"", row.group or UNGROUPED}:  # whether or not the limit is per group
                    self.permits.of((name, group)).held += 1

    def declared(self) -> dict[str, Limit]:
        """Return the strictest live value of every limit."""
        values = [from_data(*item) for about in self._workers.values() for item in about["limits"].items()]
        return {limit.name: self.strictest(limit) for limit in values}

    def strictest(self, own: Limit) -> Limit:
        others = (about["limits"][own.name] for about in self._workers.values() if own.name in about["limits"])
        return functools.reduce(lambda limit, data: limit.stricter(from_data(own.name, data)), others, own)

    def slots_elsewhere(self, name: str, worker_id: str) -> float:
        """Count the slots of the other live workers that have a limit."""
        others = (about for key, about in self._workers.items() if key != worker_id and name in about["limits"])
        return sum(about["slots"] or float("inf") for about in others)

    def blocked(self) -> Iterator[tuple[Bucket, str, list[str]]]:
        """Yield each allowance that holds jobs back, with their queue and payload ids."""
        for bucket, allowance in self.permits.allowances.items():
            for line, waiter in allowance.waiters.items():
                if waiter.blocked:
                    queue, *payload_ids = json.loads(line)
                    yield bucket, queue, payload_ids

    def save(self) -> None:
        for name, old in self._texts.items():
            state = {
                group: [
                    each.next_start,
                    {line: attrs.astuple(waiter) for line, waiter in each.waiters.items()},
                    each.interval,
                ]
                for (key, group), each in self.permits.allowances.items()
                if key == name and each.remembers(self.now)
            }
            if (new := json.dumps(state) if state else None) != old:
                self._transaction.swap_mark(ALL_QUEUES, "limit", _STATE + name, old, new)


def permits_of(row: JobRow) -> list[str]:
    """Return the names of the `Concurrency` limits that a row was leased under."""
    names: list[str] = json.loads(row.permits or "[]")
    return names


def _prefixed(marks: Mapping[str, str], prefix: str) -> Iterator[tuple[str, str]]:
    return ((name.removeprefix(prefix), text) for name, text in marks.items() if name.startswith(prefix))
