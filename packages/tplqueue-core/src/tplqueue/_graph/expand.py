"""From a root to the list of its jobs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tplqueue._graph.job import Job
from tplqueue._graph.options import RUN_OPTIONS
from tplqueue.contracts.errors import GraphError
from tplqueue.contracts.status import JobStatus

_NEW = JobStatus.NEW


def expand(top: Job[Any], shared: Callable[[Job[Any]], None]) -> Sequence[Job[Any]]:
    """List the jobs under `top` that nobody owns yet: depth first, dependencies first, `top` last, each once.

    `shared` is told of each job that already has an owner, and may raise to refuse the graph.
    """
    if (further := top._dependencies) is None:
        return (top,)
    order: dict[Job[Any], None] = {}
    path: dict[Job[Any], Iterable[Job[Any]]] = {}  # the jobs above this one, each with the dependencies left to visit
    job, left = top, (further,) if isinstance(further, Job) else iter(further)
    while True:
        for dependency in left:
            if dependency in order:
                continue
            if dependency._status is not _NEW:
                shared(dependency)
            elif (further := dependency._dependencies) is not None:
                path[job] = () if type(left) is tuple else left  # nothing is left of a lone dependency
                if dependency in path:
                    raise _cycle(list(path), dependency)
                job, left = dependency, (further,) if isinstance(further, Job) else iter(further)
                break
            else:
                order[dependency] = None
        else:
            order[job] = None
            if not path:
                return list(order)
            job, left = path.popitem()


def _cycle(path: list[Job[Any]], again: Job[Any]) -> GraphError:
    names = [job.name for job in (*path[path.index(again) :], again)]
    if len(names) > 20:
        names[10:-10] = [f"({len(names) - 20} more)"]
    return GraphError(f"the graph has a cycle, in which each job waits for the next: {' -> '.join(names)}")


def check_inner_root(job: Job[Any], run_options: Mapping[str, Any]) -> None:
    """Refuse a root inside another's graph that asks for something which only a run of its own could give it."""
    for option in job._options:
        if option in RUN_OPTIONS and job._options[option] != run_options.get(option):
            raise GraphError(
                f"the root {job.name!r} has a {option} of its own, but would run as part of another root's graph; "
                "enqueue it first, or move the option to the outer root"
            )


def returned_graph(value: object) -> Job[Any] | None:
    """Return the job that is to replace the one which returned `value`, if there is one."""
    if isinstance(value, Job):
        if value._is_root:
            raise GraphError(f"a job may return a plain job to be replaced by, but not the root {value.name!r}")
        return value
    if type(value) is list or type(value) is tuple:
        first = value[0] if value else None
        if isinstance(first, Job) and first._status is _NEW and not first._is_root:
            raise GraphError("a returned list of jobs would never run; return one job that depends on them all")
    return None
