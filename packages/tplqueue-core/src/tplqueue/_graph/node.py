"""A job as core sees it. `Job` is the user's handle on one."""

import asyncio
import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tplqueue._graph import rules
from tplqueue._graph.identity import OWNERSHIP, QueueIdentity, new_id
from tplqueue._graph.limits import Limit
from tplqueue._graph.options import RUN_OPTIONS
from tplqueue._graph.rules import Failure
from tplqueue.contracts.status import NEW, RUNNING, JobStatus
from tplqueue.contracts.values import plain

_NONE: Any = {}  # shared, so replaced and never changed


class ResultsOf(tuple[Any, ...]):
    """An argument that was a list or tuple with jobs in it: its type, then its items."""

    __slots__ = ()


class Node:
    """A call, its edges, and the state that the queue which owns it keeps on it."""

    __slots__ = (
        "__weakref__",
        "_id",
        "_watchers",
        "args",
        "attempts",
        "dependencies",
        "dependents",
        "enqueued_at",
        "finished_at",
        "fn",
        "group",
        "is_data",
        "is_root",
        "kept_run",
        "limits",
        "options",
        "outcome",
        "owner",
        "pending",
        "queue",
        "rank",
        "replacement",
        "snoozes",
        "started_at",
        "status",
        "tolerated",
    )  # fmt: skip
    lacks_data = False
    owner: Any
    """Its run, from its enqueue in memory until it ends."""
    outcome: Any
    """Its result or `Failure`, once it has ended."""
    pending: int
    """How many of the jobs that it waits for have not ended."""
    rank: int
    """In memory its place among ready jobs, and in a cache its number in its run."""

    def __init__(
        self,
        fn: Callable[..., Any],
        args: Sequence[Any],
        options: dict[str, Any],
        is_root: bool,
        is_data: bool,
        given_id: str | None = None,
    ) -> None:
        self.fn = fn
        self.args = args
        self.options = options
        self.is_root = is_root
        self.is_data = is_data
        self.status = NEW
        self.attempts = self.snoozes = 0
        self.group = ""
        self.limits: tuple[Limit, ...] = ()
        self.dependencies: dict[Node, Any] = _NONE
        """Each with its `Job`."""
        self.tolerated: dict[Node, Any] = _NONE
        """The dependencies that may fail."""
        self.dependents: list[Node] | None = None
        self.replacement: Node | None = None
        self.queue: QueueIdentity | None = None
        self.kept_run: Callable[[], Any] | None = None
        """For a root, gives the run that was last handed out for it, if anyone still holds that."""
        self.enqueued_at: float | None = None
        self.started_at: float | None = None
        self.finished_at: float | None = None
        self._id = given_id
        self._watchers: dict[Callable[[], object], None] | None = None

    @property
    def id(self) -> str:
        if self._id is None:
            with OWNERSHIP:
                self._id = self._id or new_id()
        return self._id

    @property
    def name(self) -> str:
        if name := self.options.get("name"):
            return str(name)
        if self.is_data:
            return self.payload_id
        fn = underlying(self.fn)
        return getattr(fn, "__name__", None) or type(fn).__name__

    @property
    def payload_id(self) -> str:
        return plain(type(self.args[0]).payload_id)

    @property
    def root_id(self) -> str:
        return str(self.owner.id)

    def depend_on(self, jobs: Mapping["Node", Any], allow_failure: bool) -> None:
        """Add edges. The caller holds the ownership lock."""
        self.dependencies = self.dependencies or {}
        self.dependencies.update(jobs)
        if allow_failure:
            self.tolerated = self.tolerated or {}
            self.tolerated.update(jobs)

    def override(self, options: Mapping[str, Any]) -> None:
        """Take those of an enqueue's options that are about the job itself."""
        self.options = self.options | {name: options[name] for name in options.keys() - RUN_OPTIONS}

    def begin_attempt(self, now: float) -> None:
        self.attempts += 1
        self.status = RUNNING
        if self.started_at is None:
            self.started_at = now

    def arguments(self) -> Sequence[Any]:
        """Return what `fn` gets, with results in place of jobs."""
        return [_resolved(arg) for arg in self.args]

    def as_input(self) -> Any:
        """Return what a dependent gets from this finished job: its result or a `Failure`."""
        if self.status is JobStatus.CANCELLED:
            return self.outcome or Failure(self.id, self.name, rules.cancellation(self.name))
        return self.outcome

    def result(self) -> Any:
        """Return its result, or raise why there is none."""
        if (status := self.status) is JobStatus.SUCCEEDED:
            return self.outcome
        if status is JobStatus.CANCELLED:
            raise copy.copy(self.as_input().error)
        if status.finished:
            raise rules.job_failed(self.outcome)
        advice = "its outcome is kept in the cache, so ask its run" if status is JobStatus.STORED else "await its run"
        raise asyncio.InvalidStateError(f"job {self.name!r} is {status} and has no result here; {advice}")

    def watch(self, callback: Callable[[], object]) -> bool:
        """Have the owner's thread call back when the job ends. Return False instead if it has ended."""
        with OWNERSHIP:
            if self._watchers is None:
                self._watchers = {}
            self._watchers[callback] = None
            # The owner marks the end and then looks for watchers, without this lock. We do the two in the
            # opposite order, so at least one side sees the other.
            if self.finished_at is None:
                return True
            del self._watchers[callback]
            return False

    def unwatch(self, callback: Callable[[], object]) -> None:
        with OWNERSHIP:
            if self._watchers:
                self._watchers.pop(callback, None)

    def tell_watchers(self) -> None:
        if self._watchers:
            with OWNERSHIP:
                watchers, self._watchers = self._watchers, None
            for callback in watchers or ():
                callback()


def underlying(fn: Any) -> Any:
    """Return the function beneath any `functools.partial`."""
    while isinstance(fn, functools.partial):
        fn = fn.func
    return fn


def _resolved(arg: Any) -> Any:
    if type(arg) is ResultsOf:
        return arg[0]([item.as_input() if type(item) is Node else item for item in arg[1:]])
    return arg.as_input() if type(arg) is Node else arg
