"""A run in memory."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextvars import Context
from typing import Any, TypeVar

from tplqueue._frontend.run import Run
from tplqueue._frontend.token import Callbacks
from tplqueue._graph import rules
from tplqueue._graph.node import Node
from tplqueue.contracts.status import JobStatus

T_co = TypeVar("T_co", covariant=True)


class MemoryRun(Run[T_co]):
    """A run with the state that its queue's scheduler keeps on it."""

    __slots__ = (
        "cancelled", "context", "flawless", "headers", "holds", "lane", "nodes", "on_cancel", "parked", "root",
        "shared", "timers", "token",
    )  # fmt: skip
    parked: list[Node]
    """The jobs that wait for nothing but the run's start. Only a run that has `holds` has these."""

    def __init__(
        self,
        nodes: Sequence[Node],
        context: Context,
        headers: Mapping[str, str],
        lane: str | None,
        on_cancel: Callable[[MemoryRun[Any]], None],
    ) -> None:
        self.root = self._root = nodes[-1]
        self.nodes = nodes
        self.context = context
        self.headers = headers
        self.lane = lane
        self.on_cancel = on_cancel
        self.cancelled = False
        self.flawless = True
        """Whether every dependency that has ended is known to have succeeded."""
        self.holds = 0
        """How many of its lane and its delay still keep it from starting."""
        self.token: Callbacks | None = None
        self.timers: dict[Node | None, asyncio.TimerHandle] | None = None
        """Delayed retries by job, and the run's own delay under `None`."""
        self.shared: dict[Node, tuple[Callable[[], object], list[Node]]] | None = None
        """For each unfinished job of another run: our watcher on it, and the jobs of ours that wait for it."""

    @property
    def status(self) -> JobStatus:
        nodes, status = self.nodes, self.root.status
        if status.finished:
            return rules.run_status(status)
        return JobStatus.RUNNING if any(node.attempts for node in nodes) else JobStatus.ENQUEUED

    def cancel(self) -> bool:
        if self.root.finished_at is not None:
            return False
        if not self.cancelled:
            self.cancelled = True  # at once, so that nothing starts before the scheduler hears of it
            self.on_cancel(self)
        return True
