"""One call of a task, as a job in a graph, and the queue that such a graph is for."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Self, TypeVar

from tplqueue import GraphError, Job, RootableJob
from tplqueue_adapters.tasks._links import Links
from tplqueue_adapters.tasks._payload import LINKS

T_co = TypeVar("T_co", covariant=True)


class RunOptions(NamedTuple):
    """What a task and its `using()` ask of a run."""

    always: Mapping[str, Any]
    with_a_key: Mapping[str, Any]
    """Defaults that count only if the enqueue gives a key."""


class TaskJob(RootableJob[T_co]):
    """What `task.job(...)` returns. Enqueue it, give it to another job, or return it from a task."""

    __slots__ = ("_counted", "options", "queue")

    def __init__(
        self,
        payload: object,
        handler: Callable[..., Any],
        queue: str | None,
        own: Mapping[str, Any],
        as_root: Mapping[str, Any],
        options: RunOptions,
    ) -> None:
        super().__init__(payload, handler, as_root=as_root, **own)
        self.queue = queue
        """The queue that its task names, if it names one."""
        self.options = options
        """The options of its run, if it is enqueued."""
        self._counted: set[Job[Any]] = set()

    def after(self, *jobs: Job[Any], allow_failure: bool = False) -> Self:
        """Run this job only after `jobs`. With `allow_failure`, an argument that failed becomes a `Failure`."""
        for job in jobs:
            if isinstance(job, TaskJob) and "connection" in job.options.always:
                raise GraphError(f"connection= is for a whole run; move it from {job.name!r} to the graph's last job")
        super().after(*jobs, allow_failure=allow_failure)
        links: Links | None = vars(self.payload).get(LINKS)
        if links is not None:
            self._counted.update(jobs)
            links.count = len(self._counted)
        return self


def queue_of(tops: Iterable[object], chosen: str | None = None) -> str | None:
    """Return the one queue that the tasks in these graphs name, if any does. It must be `chosen`, if that is given."""
    left, named_by = [top for top in tops if isinstance(top, Job)], "the run is on"
    seen = set(left)
    while left:
        job = left.pop()
        if isinstance(job, TaskJob) and job.queue is not None and job.queue != chosen:
            if chosen is not None:
                raise GraphError(
                    f"a run has one queue, but {named_by} {chosen!r} and the task {job.name!r} names {job.queue!r}; "
                    "put them on one queue, and give a task workers of its own with `tplqueue worker --only`"
                )
            chosen, named_by = job.queue, f"the task {job.name!r} names"
        if new := [each for each in job.dependencies if each not in seen]:
            seen.update(new)
            left += new
    return chosen
