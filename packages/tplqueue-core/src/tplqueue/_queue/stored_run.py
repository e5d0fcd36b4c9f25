"""The handle on a stored run."""

import asyncio
import time
from collections.abc import Callable, Generator
from typing import Any, Protocol, TypeVar

from tplqueue._client.store import Store
from tplqueue._dispatch.deadlock import refuse_to_wait_if
from tplqueue._frontend.run import Run
from tplqueue._frontend.token import CancelToken, callbacks_of
from tplqueue._graph.data import routed
from tplqueue._graph.node import Node
from tplqueue.contracts.status import JobStatus

T_co = TypeVar("T_co", covariant=True)


class Tracking(Protocol):
    """What a handle needs of its tracker."""

    store: Store
    cancel_run: Callable[[str], None]
    wake_run: Callable[[str], None]

    def attend(self, run: "StoredRun[Any]", /) -> None: ...


class StoredRun(Run[T_co]):
    """A run in a cache. Its status is what this process has last heard; `info` asks the cache."""

    def __init__(self, run_id: str, tracker: Tracking) -> None:
        # A stand-in, so that holding a run does not hold its graph.
        root = self.root = self._root = Node(routed, (), {}, True, False, run_id)
        root.queue, root.status = tracker.store.identity, JobStatus.STORED
        self.graph: Callable[[], Node | None] = lambda: None
        """A weak reference to the root that was enqueued, whose jobs get their outcomes if it is still about."""
        self.size = 1
        self.is_stored = False
        self.sequence = 0
        """A retry gives a run a later place, so an ending with an earlier one than this is out of date."""
        self.errors: dict[str, BaseException] = {}
        """The exceptions of its jobs that failed in this process."""
        self.obstacle: Exception | None = None
        """Why its outcome will never be known here."""
        self._tracker = tracker
        self._tokens: tuple[CancelToken, ...] = ()

    def cancel(self) -> bool:
        if self.root.finished_at is not None:
            return False
        self._tracker.cancel_run(self.id)
        return True

    def wake(self) -> bool:
        if is_unfinished := self.root.finished_at is None:
            self._tracker.wake_run(self.id)
        return is_unfinished

    def _check_wait(self) -> None:
        store = self._tracker.store
        refuse_to_wait_if(store.caller_is_job_of(store.queue))

    def __await__(self) -> Generator[Any, None, T_co]:
        if self.root.finished_at is None:
            self._tracker.attend(self)
        try:
            return (yield from super().__await__())
        except asyncio.InvalidStateError:
            if self.obstacle is None:
                raise
        raise self.obstacle

    def stay_with(self, root: Node) -> None:
        root.kept_run = lambda: self

    def obey(self, token: CancelToken) -> None:
        if self.root.finished_at is None:
            self._tokens += (token,)
            callbacks_of(token).add(self.cancel)

    def end(self, obstacle: Exception | None = None) -> None:
        self.obstacle = obstacle
        self.root.finished_at = self.root.finished_at or time.time()
        for token in self._tokens:
            callbacks_of(token).remove(self.cancel)
        self.root.tell_watchers()
