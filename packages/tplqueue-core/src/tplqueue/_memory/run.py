"""A run in memory."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextvars import Context
from typing import Any, Protocol, TypeVar

from tplqueue._frontend.run import Run
from tplqueue._frontend.token import Callbacks
from tplqueue._graph import rules
from tplqueue._graph.node import Node
from tplqueue.contracts.status import JobStatus

T_co = TypeVar("T_co", covariant=True)


class Requests(Protocol):
    """What a run asks of its scheduler, from any thread."""

    def cancel_soon(self, run: MemoryRun[Any], /) -> None: ...
    def wake_soon(self, run: MemoryRun[Any], /) -> None: ...


class MemoryRun(Run[T_co]):
    """A run with the state that its queue's scheduler keeps on it."""

    __slots__ = (
        "cancelled", "context", "expiry", "flawless", "follow_up", "headers", "holds", "lane", "nodes", "parked",
        "reason", "requests", "root", "shared", "timers", "token",
    )  # fmt: skip
    parked: list[Node]
    """The jobs that wait for nothing but the run's start. Only a run that has `holds` has these."""

    def __init__(
        self,
        nodes: Sequence[Node],
        context: Context,
        headers: Mapping[str, str],
        lane: str | None,
        requests: Requests,
    ) -> None:
        self.root = self._root = nodes[-1]
        self.nodes = nodes
        self.context = context
        self.headers = headers
        self.lane = lane
        self.requests = requests
        self.cancelled = False
        self.flawless = True
        """Whether every dependency that has ended is known to have succeeded."""
        self.holds = 0
        """How many of its lane and its delay still keep it from starting."""
        self.reason: str | None = None
        """Why it was cancelled, unless someone asked for that."""
        self.expiry: asyncio.TimerHandle | None = None
        """Set until it starts, if it can expire."""
        self.follow_up: Node | None = None
        self.token: Callbacks | None = None
        self.timers: dict[Node | None, asyncio.TimerHandle] | None = None
        """Delayed retries and snoozes by job, and the run's own delay under `None`."""
        self.shared: dict[Node, tuple[Callable[[], object], list[Node]]] | None = None
        """For each unfinished job of another run: our watcher on it, and the jobs of ours that wait for it."""

    @property
    def status(self) -> JobStatus:
        nodes, status = self.nodes, self.root.status
        if status.finished:
            return rules.run_status(status)
        return JobStatus.RUNNING if any(node.started_at for node in nodes) else JobStatus.ENQUEUED

    @property
    def enqueued_at(self) -> float:
        return self.root.enqueued_at or 0.0

    def wake(self) -> bool:
        if is_unfinished := self.root.finished_at is None:
            self.requests.wake_soon(self)
        return is_unfinished

    def cancel(self) -> bool:
        if self.root.finished_at is not None:
            return False
        if not self.cancelled:
            self.cancelled = True  # at once, so that nothing starts before the scheduler hears of it
            self.requests.cancel_soon(self)
        return True
