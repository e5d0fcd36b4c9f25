"""Jobs and the edges between them."""

from __future__ import annotations

import asyncio
import functools
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import Context
from datetime import UTC, datetime
from types import FunctionType
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, Self, TypeVar, Unpack, overload

from tplqueue._graph import rules
from tplqueue._graph.identity import OWNERSHIP, QueueIdentity, lock_ownership, new_id, unlock_ownership
from tplqueue._graph.options import JobOptions, RootOptions, checked
from tplqueue._graph.rules import Failure
from tplqueue.contracts.errors import GraphError
from tplqueue.contracts.retry import RetrySpec
from tplqueue.contracts.status import JobStatus

T_co = TypeVar("T_co", covariant=True)
JobT = TypeVar("JobT", bound="Job[Any]")

_NEW = JobStatus.NEW
_SUCCEEDED = JobStatus.SUCCEEDED
_PLAIN = frozenset({int, str})  # the commonest arguments, told apart sooner than isinstance() can
_NO_OPTIONS: dict[str, Any] = {}  # shared, so replaced and never changed


class Owner(Protocol):
    """What running a job takes from the run that it belongs to."""

    _cancelled: bool
    _context: Context
    _headers: Mapping[str, str]

    @property
    def _root(self) -> Job[Any] | None: ...

    @property
    def _retry(self) -> RetrySpec | None: ...

    @property
    def id(self) -> str:
        """The run's id."""


class _Results(tuple[Any, ...]):
    """An argument that was a list or tuple with jobs in it: its type, then its items."""

    __slots__ = ()


class Job(Generic[T_co]):
    """One call of `fn(*args)`, to be run once its dependencies have ended.

    `fn` is an `async def`, or a plain function, which runs on a thread. A job among `args`, alone or in a list or
    tuple, is a dependency and is replaced by its result. The options are `name`, `retry`, `timeout` and `executor`.
    """

    # The underscored fields belong to core as a whole: the queue that owns a job keeps its state here,
    # because a second object per job would cost a third more time and memory.
    __slots__ = (
        "__weakref__",
        "_args",
        "_attempt",
        "_dependencies",
        "_dependents",
        "_enqueued_at",
        "_finished_at",
        "_fn",
        "_id",
        "_label",
        "_options",
        "_outcome",
        "_owner",
        "_pending",
        "_queue",
        "_rank",
        "_replacement",
        "_root_id",
        "_started_at",
        "_status",
        "_tolerated",
        "_watchers",
    )
    # These are set when they are first needed.
    _outcome: Any
    _pending: int
    _rank: int
    _root_id: str | None
    _is_root: ClassVar[bool] = False
    _is_data: ClassVar[bool] = False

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
        self._fn = fn
        self._options = checked(options, root=self._is_root) if options else _NO_OPTIONS
        self._id: str | None = None
        self._label: str | None = None
        self._status = _NEW
        self._dependencies: Any = None  # a job, or a sequence of several as they were given, so one may come twice
        self._tolerated: set[Job[Any]] | None = None
        self._dependents: Any = None  # a chain through the links of its run
        self._replacement: Job[Any] | None = None
        self._watchers: dict[Callable[[], object], None] | None = None
        self._owner: Any = None
        self._queue: QueueIdentity | None = None
        self._attempt = 0
        self._enqueued_at: float | None = None
        self._started_at: float | None = None
        self._finished_at: float | None = None
        # A list, unless they are all that `fn` gets, just as they are. A lone number or string is kept bare, since a
        # tuple for each job of a large graph would have the garbage collector run twice as often.
        self._args: Any = args
        if len(args) == 1 and type(args[0]) in _PLAIN:
            self._args = args[0]
            return
        for arg in args:
            if type(arg) not in _PLAIN and isinstance(arg, (Job, list, tuple)):
                self._args = list(map(self._depend_on, args))
                break

    def _depend_on(self, arg: Any) -> Any:
        if isinstance(arg, Job):
            self.after(arg)
        elif type(arg) in (list, tuple) and (jobs := [item for item in arg if isinstance(item, Job)]):
            self.after(*jobs)
            return _Results((type(arg), *arg))
        return arg

    def after(self, *jobs: Job[Any], allow_failure: bool = False) -> Self:
        """Run this job only after `jobs`, and return it.

        With `allow_failure` it runs however they end, and gets a `Failure` in place of a missing result.
        """
        for job in jobs:
            if type(job) is Job:
                continue
            if not isinstance(job, Job):
                raise TypeError(f"after() takes jobs, as in after(a, b) or after(*jobs), not {type(job).__name__}")
            if job._is_root and not self._is_root:
                raise GraphError(f"the plain job {self.name!r} cannot depend on the root {job.name!r}; only a root can")
        lock_ownership()
        try:
            if self._status is not _NEW:
                raise GraphError(f"job {self.name!r} is already enqueued, so it cannot get a new dependency")
            if (earlier := self._dependencies) is None:
                self._dependencies = jobs[0] if len(jobs) == 1 else jobs or None
            elif type(earlier) is list:
                earlier.extend(jobs)
            else:
                self._dependencies = [*self.dependencies, *jobs]
            if allow_failure:
                self._tolerated = self._tolerated or set()
                self._tolerated.update(jobs)
        finally:
            unlock_ownership()
        return self

    def then(self, job: JobT) -> JobT:
        """Run `job` only after this one, and return `job`."""
        return job.after(self)

    @property
    def id(self) -> str:
        """A unique id, which never changes."""
        if self._id is None:
            lock_ownership()
            try:
                self._id = self._id or new_id()
            finally:
                unlock_ownership()
        return self._id

    @property
    def name(self) -> str:
        """The name that it was given, or else its function's."""
        return self._options.get("name") or self._default_name()

    def _default_name(self) -> str:
        fn = self._fn
        if type(fn) is FunctionType:
            return fn.__name__
        while isinstance(fn, functools.partial):
            fn = fn.func
        return getattr(fn, "__name__", None) or type(fn).__name__

    @property
    def status(self) -> JobStatus:
        """Where it stands."""
        return self._status

    @property
    def attempts(self) -> int:
        """How many attempts have begun in this process."""
        return self._attempt

    @property
    def dependencies(self) -> tuple[Job[Any], ...]:
        """The jobs that it waits for, each once, in the order in which they were added."""
        given = self._dependencies
        return (given,) if isinstance(given, Job) else tuple(dict.fromkeys(given or ()))

    @property
    def queue_id(self) -> str | None:
        """The id of the queue that owns it, once one does."""
        return None if self._queue is None else self._queue.id

    @property
    def enqueued_at(self) -> datetime | None:
        """When it joined a queue."""
        return moment(self._enqueued_at)

    @property
    def started_at(self) -> datetime | None:
        """When its first attempt began."""
        return moment(self._started_at)

    @property
    def finished_at(self) -> datetime | None:
        """When it ended."""
        return moment(self._finished_at)

    def result(self) -> T_co:
        """Return its result, or raise `JobFailed`, `JobCancelled` or, before it ends, `asyncio.InvalidStateError`."""
        status = self._status
        if status is _SUCCEEDED:
            result: T_co = self._outcome
            return result
        if status is JobStatus.CANCELLED:
            raise rules.cancellation(self.name)
        if status.finished:
            raise rules.job_failed(self._outcome)
        advice = "its outcome is kept in the cache, so ask its run" if status is JobStatus.STORED else "await its run"
        raise asyncio.InvalidStateError(f"job {self.name!r} is {status} and has no result here; {advice}")

    def add_done_callback(self, callback: Callable[[Self], object]) -> None:
        """Call `callback(job)` when the job ends on an in-memory queue, however it ends, or now if it has ended.

        Unlike an event, the call is never dropped or late. It is made on the queue's loop, so it must not block.
        """
        call = functools.partial(_call_back, callback, self)
        if not self._watch(call):
            call()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} {self._status}>"

    def _make_label(self) -> str:
        """Work out, once, what every event says about an enqueued job."""
        job_id, owner = self._id or self.id, self._owner
        self._root_id = job_id if owner._root is self else owner.id
        self._label = label = self.name if self._options else self._default_name()
        return label

    def _as_input(self) -> Any:
        """Return what a dependent gets from this finished job: its result or a `Failure`."""
        if self._status is JobStatus.CANCELLED:
            return Failure(self.id, self.name, rules.cancellation(self.name))
        return self._outcome

    def _arguments(self) -> Sequence[Any]:
        args = self._args
        if type(args) is list:
            return [_resolved(arg) for arg in args]
        return args if type(args) is tuple else (args,)

    def _tolerates(self, dependency: Job[Any]) -> bool:
        return self._tolerated is not None and dependency in self._tolerated

    def _watch(self, callback: Callable[[], object]) -> bool:
        """Have the owner's thread call back when the job ends. Return False instead if it has ended."""
        with OWNERSHIP:
            if self._watchers is None:
                self._watchers = {}
            self._watchers[callback] = None
            # The owner marks the end and then looks for watchers, without this lock. We do the two in the
            # opposite order, so at least one side sees the other.
            if self._finished_at is None:
                return True
            del self._watchers[callback]
            return False

    def _unwatch(self, callback: Callable[[], object]) -> None:
        with OWNERSHIP:
            if self._watchers:
                self._watchers.pop(callback, None)

    def _tell_watchers(self) -> None:
        with OWNERSHIP:
            watchers, self._watchers = self._watchers, None
        for callback in watchers or ():
            callback()


class JobRoot(Job[T_co]):
    """The last job of a graph, and the one to enqueue. Its outcome is the run's.

    It also takes the options of the whole run: `lane`, `priority`, `delay` and, for a cache queue, `key`.
    """

    __slots__ = ("_run",)
    _run: Callable[[], Any]  # a weak reference, so that a finished run is no cycle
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
        return self._options.get("lane")

    def _kept_run(self) -> Any:
        """Return the run that was last handed out for it, if anyone still holds that."""
        return self._run() if hasattr(self, "_run") else None


def _call_back(callback: Callable[[JobT], object], job: JobT) -> None:
    try:
        callback(job)
    except rules.USER_ERRORS:
        logging.getLogger("tplqueue").exception("a done callback of job %r raised", job.name)


def _resolved(arg: Any) -> Any:
    if isinstance(arg, Job):
        return arg._as_input()
    if type(arg) is _Results:
        return arg[0]([item._as_input() if isinstance(item, Job) else item for item in arg[1:]])
    return arg


def moment(timestamp: float | None) -> datetime | None:
    """Turn seconds since the epoch, if there are any, into an aware time."""
    return None if timestamp is None else datetime.fromtimestamp(timestamp, UTC)
