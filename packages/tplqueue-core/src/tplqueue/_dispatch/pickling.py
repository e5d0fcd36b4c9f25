"""A body on its way to another process, and its outcome on the way back.

Both travel as bytes that we pickle ourselves. Left to the executor, one value that does not unpickle breaks a whole
process pool, and a result that does not pickle leaves a Dask future unresolved.
"""

import concurrent.futures
import functools
import importlib
import pickle
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextvars import Context
from typing import Any, NoReturn

import attrs

from tplqueue._graph import rules
from tplqueue._graph.identity import new_id
from tplqueue._graph.node import underlying
from tplqueue._plugins.services import title
from tplqueue.contracts.current import CurrentJob, DetachedJob, checked_progress
from tplqueue.contracts.errors import PermanentError, SerializationError, StoredError
from tplqueue.contracts.executor import KillableExecutor, ReportProgress
from tplqueue.contracts.middleware import Middleware
from tplqueue.contracts.retry import is_final


@attrs.define(kw_only=True)
class _ReportingJob(DetachedJob):
    """What `current_job()` returns in a process whose executor passes progress back."""

    report: ReportProgress = attrs.field(repr=False)

    def progress(self, done: float, total: float | None = None) -> None:
        self.report(*checked_progress(done, total))


@attrs.frozen
class PickledOutcome:
    """What a body returned or raised, pickled. An exception also comes as text, in case it cannot be rebuilt."""

    name: str
    pickled: bytes = attrs.field(repr=False)
    stand_in: Exception | None = None
    traceback: str = ""

    def open(self) -> Any:
        """Return the result, or raise the exception."""
        if self.stand_in is None:
            try:
                return pickle.loads(self.pickled)
            except Exception as error:
                raise _refusal(self.name, "its result cannot be unpickled", error) from error
        try:
            raised = pickle.loads(self.pickled)
        except Exception:
            raised = None
        # Not a KeyboardInterrupt either, which was meant for that process and would stop this one.
        if not isinstance(raised, BaseException) or isinstance(raised, KeyboardInterrupt):
            raised = self.stand_in
        raise raised from StoredError("raised in another process", self.traceback)


@attrs.frozen
class PickledCall:
    """One attempt, pickled. Calling it never raises."""

    name: str
    pickled: bytes = attrs.field(repr=False)
    pickler: str
    unique: str = attrs.field(factory=new_id)
    """Dask answers equal calls with one result, and a replayed job would equal its first attempt."""

    def __call__(self, report: ReportProgress | None = None, begin: Callable[[], None] | None = None) -> PickledOutcome:
        try:
            # A new context, since a forked process is left in that of whichever job made the pool fork.
            return PickledOutcome(self.name, Context().run(self._result, report, begin))
        except BaseException as error:
            stand_in = (PermanentError if is_final(error) else StoredError)(rules.summary(error))
            text = "".join(traceback.format_exception(error)).rstrip()
            try:
                # A snooze leaves its group, which cannot be unpickled once Dask has installed tblib.
                return PickledOutcome(self.name, _dumps(self.pickler, rules.snooze_in(error) or error), stand_in, text)
            except Exception:
                return PickledOutcome(self.name, b"", stand_in, text)

    def _result(self, report: ReportProgress | None, begin: Callable[[], None] | None) -> bytes:
        try:
            body, job = pickle.loads(self.pickled)
        except Exception as error:
            what = "the other process cannot unpickle its function, arguments or services"
            raise _refusal(self.name, what, error) from error
        if begin is not None:
            begin()
        value = body(job if report is None else _ReportingJob(**attrs.asdict(job, recurse=False), report=report))
        try:
            return _dumps(self.pickler, value)
        except Exception as error:
            raise _refusal(self.name, f"its result, of type {title(type(value))}, cannot be pickled", error) from error


def pickle_call(
    executor: concurrent.futures.Executor | None,
    run: Callable[..., Any],
    fn: Callable[..., Any],
    args: Sequence[Any],
    middleware: Sequence[Middleware],
    job: CurrentJob,
) -> PickledCall:
    """Pickle `run(fn, args, middleware, job)`. If that cannot be done, the call fails with the culprit's name."""
    pickler = _pickler_of(executor)
    detached = DetachedJob(
        id=job.id,
        name=job.name,
        root_id=job.root_id,
        queue=job.queue,
        attempt=job.attempt,
        snoozes=job.snoozes,
        enqueued_at=job.enqueued_at,
        headers=dict(job.headers),
        payload=job.payload,
    )
    try:
        pickled = _dumps(pickler, (functools.partial(run, fn, args, middleware), detached))
    except Exception as error:
        culprits = (what for what, part in _parts(fn, args, middleware) if not _pickles(pickler, part))
        refusal = _refusal(job.name, f"{next(culprits, 'its call')} cannot be pickled", error)
        # Not raised here, inside the executor's own pickling, where each executor would wrap it in its own way.
        pickled = pickle.dumps((functools.partial(_raise, refusal), attrs.evolve(detached, payload=None)))
    return PickledCall(job.name, pickled, pickler)


def _pickler_of(executor: concurrent.futures.Executor | None) -> str:
    """Pickle as the executor would. One that sends lambdas and `__main__` by value has imported cloudpickle."""
    if (
        isinstance(executor, concurrent.futures.ProcessPoolExecutor | KillableExecutor)
        or "cloudpickle" not in sys.modules
    ):
        return "multiprocessing.reduction"
    return "cloudpickle"


def _dumps(pickler: str, value: object) -> bytes:
    module = importlib.import_module(pickler)
    return bytes(getattr(module, "ForkingPickler", module).dumps(value))


def _pickles(pickler: str, value: object) -> bool:
    try:
        _dumps(pickler, value)
    except Exception:
        return False
    return True


def _parts(fn: Callable[..., Any], args: Sequence[Any], middleware: Sequence[Middleware]) -> Iterator[tuple[str, Any]]:
    yield f"its function {title(fn)}", underlying(fn)
    bound = fn if isinstance(fn, functools.partial) else functools.partial(fn)
    for number, value in enumerate((*bound.args, *args), 1):
        yield f"its argument {number}, of type {title(type(value))},", value
    for name, value in bound.keywords.items():
        yield f"its parameter {name!r}, of type {title(type(value))},", value
    for each in middleware:
        yield f"the middleware {title(each)}", each


def _refusal(name: str, what: str, error: Exception) -> SerializationError:
    return SerializationError(f"job {name!r} runs in another process, but {what}: {rules.summary(error)}")


def _raise(error: Exception, _: CurrentJob) -> NoReturn:
    raise error
