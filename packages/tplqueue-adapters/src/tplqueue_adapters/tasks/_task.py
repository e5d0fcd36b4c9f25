"""A function that can also be enqueued."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Self, TypeVar, Unpack

from tplqueue import Job
from tplqueue.contracts import FollowUp
from tplqueue_adapters.tasks._definition import Definition, check_root_options
from tplqueue_adapters.tasks._job import TaskJob, queue_of
from tplqueue_adapters.tasks._links import Links, take_jobs
from tplqueue_adapters.tasks._options import CallOptions, SortedOptions, of_call, overlaid
from tplqueue_adapters.tasks._payload import LINKS, job_maker, new_payload

if TYPE_CHECKING:
    from tplqueue_adapters.tasks._app import App
    from tplqueue_adapters.tasks._handle import Handle

P = ParamSpec("P")
Returned_co = TypeVar("Returned_co", covariant=True)
Result_co = TypeVar("Result_co", covariant=True)

_MAY_HOLD_JOBS = (Job, list, tuple, dict)


class Task(Generic[P, Returned_co, Result_co]):
    """What `@app.task` makes of a function. Its types are its parameters, what a call returns and a run's result."""

    def __init__(self, app: App, definition: Definition) -> None:
        functools.update_wrapper(self, definition.fn, updated=())
        self.app = app
        self.definition = definition
        if sys.version_info >= (3, 12) and inspect.iscoroutinefunction(definition.fn):
            inspect.markcoroutinefunction(self)
        self._use({})
        definition.job_of = self._job_of

    def _use(self, given: dict[str, Any]) -> None:
        self._given = given
        self._options = SortedOptions(self.definition.queue, as_stored(self.definition.defaults), as_stored(given))

    @property
    def payload_id(self) -> str:
        """The name that its jobs are stored under."""
        return self.definition.payload_id

    def __repr__(self) -> str:
        return f"<Task {self.payload_id}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Pickle by name, as a function does."""
        if self._given:
            raise TypeError(f"what {self.payload_id}.using() returns cannot be pickled; pass the task itself")
        return self.definition.fn.__qualname__

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> Returned_co:
        """Call the function, here and now."""
        if self.definition.parameters.services:
            self.definition.parameters.require_services(args, kwargs)
        returned: Returned_co = self.definition.fn(*args, **kwargs)
        return returned

    def using(self, **options: Unpack[CallOptions]) -> Self:
        """Return the task with options for one call, or for several. This one stays as it is."""
        check_root_options(given := of_call(options))
        task = object.__new__(type(self))
        vars(task).update(vars(self))
        Task._use(task, overlaid(self._given, given))
        return task

    def enqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> Handle[Result_co]:
        """Store a call, for a worker to run."""
        return self.app.enqueue(self.job(*args, **kwargs))

    async def aenqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> Handle[Result_co]:
        """Do `enqueue` without blocking the event loop."""
        return await self.app.aenqueue(self.job(*args, **kwargs))

    def job(self, /, *args: Any, **kwargs: Any) -> TaskJob[Result_co]:
        """Return a call as a job. A job in an argument, or in its list or dict, runs first and becomes its result."""
        definition = self.definition
        values = definition.parameters.bind(args, kwargs)
        group = self._group_of(values)
        jobs: list[Job[Any]] = []
        for value in values.values():
            if isinstance(value, _MAY_HOLD_JOBS):
                jobs, places = take_jobs(definition.parameters, values)
                if jobs:
                    values[LINKS] = Links(places, len(jobs))
                break
        cls, handler = definition.parts
        job: TaskJob[Result_co] = TaskJob(new_payload(cls, values, True), handler, self._options, group)
        return job.after(*jobs) if jobs else job

    def _job_of(self, payload: object, **options: Unpack[CallOptions]) -> TaskJob[Result_co]:
        task = self.using(**options) if options else self
        return TaskJob(payload, self.definition.parts[1], task._options, task._group_of(vars(payload)))

    def _group_of(self, values: dict[str, Any]) -> str | None:
        return None if "group" in self._given else self.definition.group_of(values)

    def handle(self, run_id: str) -> Handle[Result_co]:
        """Return a handle on a run of this task, by its id."""
        return self.app.handle(run_id)

    def __tplqueue_plugins__(self) -> list[object]:
        return self.app.__tplqueue_plugins__()


def as_call(root: object, options: Mapping[str, Any]) -> tuple[object, Mapping[str, Any]]:
    """Make of a task's bare payload the job that `task.using(**options)` would. Anything else is returned as it is."""
    make = job_maker(root)
    return (root, options) if make is None else (make(**of_call(options)), {})


def as_stored(options: dict[str, Any]) -> dict[str, Any]:
    """Return options in which a task that is named as the follow-up has become a job, for its own queue."""
    if (follow_up := options.get("on_failure")) is None:
        return options
    job = follow_up.job() if isinstance(follow_up, Task) else as_call(follow_up, {})[0]
    queue = queue_of([job])
    return options | {"on_failure": job if queue is None else FollowUp(job, queue)}
