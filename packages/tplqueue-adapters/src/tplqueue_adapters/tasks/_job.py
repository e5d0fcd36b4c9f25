"""One call of a task, as a job in a graph, and the queue that such a graph is for."""

from collections.abc import Callable, Iterable
from typing import Any, Self, TypeVar

from tplqueue import GraphError, Job, RootableJob
from tplqueue_adapters.tasks._links import Links
from tplqueue_adapters.tasks._options import SortedOptions
from tplqueue_adapters.tasks._payload import LINKS

T_co = TypeVar("T_co", covariant=True)


class TaskJob(RootableJob[T_co]):
    """What `task.job(...)` returns. Enqueue it, give it to another job, or return it from a task."""

    __slots__ = ("_counted", "is_routed", "options", "queue")

    def __init__(
        self, payload: object, handler: Callable[..., Any] | None, options: SortedOptions, group: str | None = None
    ) -> None:
        own = options.own if group is None else options.own | {"group": group}
        super().__init__(payload, handler, as_root=options.as_root, **own)
        self.queue = options.queue
        """The queue that its task names, if it names one."""
        self.options = options
        self.is_routed = False
        """Whether an app has taken it, and so has passed on the options that are for its enqueue."""
        self._counted: set[Job[Any]] = set()

    def check_enqueue(self, if_exists: str, has_connection: bool) -> None:
        """Refuse a client's enqueue that would drop the task's `connection` or `if_exists`."""
        if self.is_routed:
            return
        asked, advice = self.options.of_enqueue, "which a client takes only as a keyword; pass it in this call too"
        if "connection" in asked and not has_connection:
            raise GraphError(f"job {self.name!r} has connection=, {advice}")
        if if_exists == "return" != asked.get("if_exists", "return"):
            raise GraphError(f"job {self.name!r} has if_exists={asked['if_exists']!r}, {advice}")

    def after(self, *jobs: Job[Any], allow_failure: bool = False) -> Self:
        """Run this job only after `jobs`. With `allow_failure`, an argument that failed becomes a `Failure`."""
        for job in jobs:
            if isinstance(job, TaskJob) and "connection" in job.options.of_enqueue:
                raise GraphError(f"connection= is for a whole run; move it from {job.name!r} to the graph's last job")
        super().after(*jobs, allow_failure=allow_failure)
        links: Links | None = getattr(self.payload, LINKS, None)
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
