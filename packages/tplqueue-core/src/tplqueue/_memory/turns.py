"""Ready jobs among which groups take turns, and some of which wait for limits."""

import asyncio
import heapq
import itertools
import math
from collections.abc import Callable
from contextvars import Context
from time import monotonic
from typing import TypeAlias

import attrs

from tplqueue._dispatch.dispatcher import Dispatcher
from tplqueue._graph.limits import Concurrency, Limit
from tplqueue._graph.node import Node
from tplqueue._graph.permits import Bucket, bucket_of
from tplqueue._memory.ready import RANKS_A_PRIORITY, ReadySet
from tplqueue._plugins.kernel import limits_of

_Entry: TypeAlias = tuple[int, int, int, int, "_Line"]
"""The priority of a line's first job, negated; its group's turn; that job's rank; a tie-breaker; and the line."""


@attrs.define
class _Group:
    turn: int
    lines: int = 0


@attrs.define(eq=False)
class _Line:
    """The jobs of one group that have the same limits."""

    key: tuple[str, tuple[Limit, ...]]
    name: str
    group: _Group
    jobs: ReadySet
    entry: _Entry | None = None
    """Its one entry that counts. Others are dropped when they come up."""
    woken_from: Bucket | None = None


class Turns:
    """Stands in for a queue's `ReadySet` from its first job that has a group or a limit."""

    def __init__(self, dispatcher: Dispatcher, plain: ReadySet, take_step: Callable[..., None]) -> None:
        self._dispatcher = dispatcher
        self._take_step = take_step
        self._count = len(plain)
        self._ticks = itertools.count()
        self._groups: dict[str, _Group] = {}
        self._lines: dict[tuple[str, tuple[Limit, ...]], _Line] = {}
        self._open: list[_Entry] = []
        self._parked: dict[Bucket, dict[str, list[_Entry]]] = {}
        """The lines that each allowance has turned away, by name. Only the first of a name is woken at a time."""
        self._timers: dict[Bucket, tuple[float, asyncio.TimerHandle]] = {}
        if (first := plain.peek()) is not None:
            self._enter(self._new_line(first, plain), self._open)

    def __len__(self) -> int:
        return self._count

    def push(self, node: Node) -> None:
        line = self._lines.get((node.group, node.limits)) or self._new_line(node, ReadySet())
        line.jobs.push(node)
        self._count += 1
        if line.entry is None or node.rank < line.entry[2]:
            self._enter(line, self._open)

    def _new_line(self, node: Node, jobs: ReadySet) -> _Line:
        group = self._groups.get(node.group) or self._groups.setdefault(node.group, _Group(next(self._ticks)))
        group.lines += 1
        name = repr((id(self), [limit.name for limit in node.limits]))
        line = self._lines[node.group, node.limits] = _Line((node.group, node.limits), name, group, jobs)
        return line

    def _enter(self, line: _Line, heap: list[_Entry]) -> None:
        if (first := line.jobs.peek()) is None:
            self._drop(line)
        else:
            line.entry = (first.rank // RANKS_A_PRIORITY, line.group.turn, first.rank, next(self._ticks), line)
            heapq.heappush(heap, line.entry)

    def _drop(self, line: _Line) -> None:
        (group, limits), line.entry = line.key, None
        del self._lines[line.key]
        line.group.lines -= 1
        if not line.group.lines:
            del self._groups[group]
        if limits:
            with (table := limits_of(self._dispatcher.binder.kernel)).lock:
                table.permits.leave(line.name, limits, group)
            for limit in limits:
                self._wake(bucket_of(limit, group))

    def pop(self) -> Node | None:
        while self._open:
            *_, line = entry = heapq.heappop(self._open)
            if line.entry is not entry:
                continue
            first = line.jobs.peek()
            if first is None or entry[1:3] != (line.group.turn, first.rank):
                self._enter(line, self._open)
                continue
            woken_from, line.woken_from = line.woken_from, None
            parked_at = self._acquire(line, first) if first.limits else None
            if woken_from is not None and woken_from != parked_at:
                self._wake(woken_from)
            if parked_at is None:
                line.jobs.pop()
                self._count -= 1
                line.group.turn = next(self._ticks)
                self._enter(line, self._open)
                return first
        return None

    def _acquire(self, line: _Line, node: Node) -> Bucket | None:
        """Take a job's permits, or park its line and return where."""
        with (table := limits_of(self._dispatcher.binder.kernel)).lock:
            now, priority = monotonic(), -(node.rank // RANKS_A_PRIORITY)
            table.permits.forget_idle(now)
            verdict = table.permits.ask(line.name, node.limits, node.group, priority, now)
            if not verdict.blocked_by:
                table.permits.take(line.name, node.limits, node.group, now)
                return None
            bucket = verdict.blocked_by[0]
            table.sharers.add(self)
            self._enter(line, self._parked.setdefault(bucket, {}).setdefault(line.name, []))
        due, timer = self._timers.get(bucket, (math.inf, None))
        if verdict.retry_at < due:
            if timer is not None:
                timer.cancel()
            delay, loop = verdict.retry_at - now, self._dispatcher.loop
            timer = loop.call_later(delay, self._take_step, self._ring, bucket, context=Context())
            self._timers[bucket] = (verdict.retry_at, timer)
        return bucket

    def _ring(self, bucket: Bucket) -> None:
        del self._timers[bucket]
        self._wake(bucket)

    def _wake(self, bucket: Bucket) -> None:
        for name, parked in list(self._parked.get(bucket, {}).items()):
            while parked:
                *_, line = entry = heapq.heappop(parked)
                if line.entry is entry:
                    line.woken_from = bucket
                    heapq.heappush(self._open, entry)
                    break
            if not parked:
                del self._parked[bucket][name]
        if not self._parked.get(bucket):
            self._parked.pop(bucket, None)

    def release(self, node: Node) -> None:
        """Give back the permits of a job whose attempt has ended, and wake whichever queue waits for them."""
        with (table := limits_of(self._dispatcher.binder.kernel)).lock:
            for bucket in [bucket_of(limit, node.group) for limit in node.limits if isinstance(limit, Concurrency)]:
                table.permits.of(bucket).held -= 1
                for sharer in table.sharers:
                    self._wake(bucket) if sharer is self else sharer.wake_soon(bucket)

    def wake_soon(self, bucket: Bucket) -> None:
        """Note, from any thread, that another queue has given back a permit."""
        if bucket in self._parked:
            self._dispatcher.call_soon(self._take_step, self._wake, bucket)

    def discard(self, node: Node) -> None:
        """Note that a job in the set was cancelled."""
        line = self._lines[node.group, node.limits]
        line.jobs.discard(node)
        self._count -= 1
        if not line.jobs:
            self._drop(line)
