"""Jobs and the edges between them."""

from __future__ import annotations

import functools
import logging
import operator
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar, Unpack, overload

from tplqueue._graph.identity import OWNERSHIP
from tplqueue._graph.node import Node, ResultsOf
from tplqueue._graph.options import JobOptions, RootOptions, checked
from tplqueue._graph.rules import USER_ERRORS
from tplqueue.contracts.errors import GraphError
from tplqueue.contracts.status import NEW, JobStatus

T_co = TypeVar("T_co", covariant=True)
JobT = TypeVar("JobT", bound="Job[Any]")

node_of: Callable[[Job[Any]], Node] = operator.attrgetter("_node")
_NO_OPTIONS: dict[str, Any] = {}  # shared, so replaced and never changed


class Job(Generic[T_co]):
    """One call of `fn(*args)`, to be run once its dependencies have ended.

    `fn` is an `async def`, or a plain function, which runs on a thread. A job among `args`, alone or in a list or
    tuple, is a dependency and is replaced by its result. The options are `name`, `retry`, `timeout`, `executor`,
    `limits` and `group`.
    """

    __slots__ = ("__weakref__", "_node")
    _is_root: ClassVar[bool] = False

    # Overloads, because mypy infers nothing from a union whose members overlap.
    @overload
    def __init__(
        self, fn: Callable[..., Awaitable[Job[T_co]]], /, *args: Any, **options: Unpack[JobOptions]
    ) -> None: ...
    @overload
    def __init__(self, fn: Callable[..., Awaitable[T_co]], /, *args: Any, **options: Unpack[JobOptions]) -> None: ...
    @overload
    def __init__(self, fn: Callable[..., Job[T_co]], /, *args: Any, **options: Unpack[JobOptions]) -> None: ...
    @overload
    def __init__(self, fn: Callable[..., T_co], /, *args: Any, **options: Unpack[JobOptions]) -> None: ...
    def __init__(self, fn: Callable[..., Any], /, *args: Any, **options: Unpack[JobOptions]) -> None:
        if not callable(fn):
            raise TypeError(f"a job takes a function and its arguments, as in Job(fetch, url), not {fn!r}")
        root = self._is_root
        self._node = Node(fn, args, checked(options, root=root) if options else _NO_OPTIONS, root, False)
        for arg in args:
            if isinstance(arg, MAY_HOLD_JOBS):
                self._node.args = tuple(map(self._depend_on, args))
                break

    def _depend_on(self, arg: Any) -> Any:
        if isinstance(arg, Job):
            self.after(arg)
            return node_of(arg)
        if type(arg) in (list, tuple) and (jobs := [item for item in arg if isinstance(item, Job)]):
            self.after(*jobs)
            return ResultsOf((type(arg), *(node_of(item) if isinstance(item, Job) else item for item in arg)))
        return arg

    def after(self, *jobs: Job[Any], allow_failure: bool = False) -> Self:
        """Run this job only after `jobs`, and return it.

        With `allow_failure` it runs however they end, and gets a `Failure` in place of a missing result.
        """
        edges = {}
        for job in jobs:
            if not isinstance(job, Job):
                raise TypeError(f"after() takes jobs, as in after(a, b) or after(*jobs), not {type(job).__name__}")
            if (node := node_of(job)).is_root and not self._node.is_root:
                raise GraphError(f"the plain job {self.name!r} cannot depend on the root {job.name!r}; only a root can")
            edges[node] = job
        with OWNERSHIP:
            if self._node.status is not NEW:
                raise GraphError(f"job {self.name!r} is already enqueued, so it cannot get a new dependency")
            self._node.depend_on(edges, allow_failure)
        return self

    def then(self, job: JobT) -> JobT:
        """Run `job` only after this one, and return `job`."""
        return job.after(self)

    @property
    def id(self) -> str:
        """A unique id, which never changes."""
        return self._node.id

    @property
    def name(self) -> str:
        """The name that it was given, or else its function's."""
        return self._node.name

    @property
    def status(self) -> JobStatus:
        """Where it stands."""
        return self._node.status

    @property
    def attempts(self) -> int:
        """How many attempts have begun in this process."""
        return self._node.attempts

    @property
    def dependencies(self) -> tuple[Job[Any], ...]:
        """The jobs that it waits for, each once, in the order in which they were added."""
        return tuple(self._node.dependencies.values())

    @property
    def queue_id(self) -> str | None:
        """The id of the queue that owns it, once one does."""
        return None if self._node.queue is None else self._node.queue.id

    @property
    def enqueued_at(self) -> datetime | None:
        """When it joined a queue."""
        return moment(self._node.enqueued_at)

    @property
    def started_at(self) -> datetime | None:
        """When its first attempt began."""
        return moment(self._node.started_at)

    @property
    def finished_at(self) -> datetime | None:
        """When it ended."""
        return moment(self._node.finished_at)

    def result(self) -> T_co:
        """Return its result, or raise `JobFailed`, `JobCancelled` or, before it ends, `asyncio.InvalidStateError`."""
        result: T_co = self._node.result()
        return result

    def add_done_callback(self, callback: Callable[[Self], object]) -> None:
        """Call `callback(job)` when the job ends on an in-memory queue, however it ends, or now if it has ended.

        Unlike an event, the call is never dropped or late. It is made on the queue's loop, so it must not block.
        """
        call = functools.partial(_call_back, callback, self)
        if not self._node.watch(call):
            call()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} {self.status}>"


MAY_HOLD_JOBS = (Job, list, tuple)


class JobRoot(Job[T_co]):
    """The last job of a graph, and the one to enqueue. Its outcome is the run's.

    It also takes the options of the whole run: `lane`, `priority`, `delay` or `at`, `expires`, `headers`, `on_failure`
    and, for a cache queue, `key`, `key_until` and `max_delay`.
    """

    __slots__ = ()
    _is_root = True

    if TYPE_CHECKING:

        @overload
        def __init__(
            self, fn: Callable[..., Awaitable[Job[T_co]]], /, *args: Any, **options: Unpack[RootOptions]
        ) -> None: ...
        @overload
        def __init__(
            self, fn: Callable[..., Awaitable[T_co]], /, *args: Any, **options: Unpack[RootOptions]
        ) -> None: ...
        @overload
        def __init__(self, fn: Callable[..., Job[T_co]], /, *args: Any, **options: Unpack[RootOptions]) -> None: ...
        @overload
        def __init__(self, fn: Callable[..., T_co], /, *args: Any, **options: Unpack[RootOptions]) -> None: ...
        def __init__(self, fn: Callable[..., Any], /, *args: Any, **options: Unpack[RootOptions]) -> None: ...

    @property
    def lane(self) -> str | None:
        """The lane that it was built with, if any."""
        return self._node.options.get("lane")


def _call_back(callback: Callable[[JobT], object], job: JobT) -> None:
    try:
        callback(job)
    except USER_ERRORS:
        logging.getLogger("tplqueue").exception("a done callback of job %r raised", job.name)


def moment(timestamp: float | None) -> datetime | None:
    """Turn seconds since the epoch, if there are any, into an aware time."""
    return None if timestamp is None else datetime.fromtimestamp(timestamp, UTC)
