"""A call of one of Django's tasks as a job, with its options sorted as a function task's are."""

from typing import Any

from tplqueue_adapters.django._compat import Task, TaskException
from tplqueue_adapters.django._registry import Call, call_of
from tplqueue_adapters.django._task import declared_for, using
from tplqueue_adapters.tasks import TaskJob
from tplqueue_adapters.tasks._options import OF_HANDLER, OF_JOB, SortedOptions
from tplqueue_adapters.tasks._task import as_stored

_DJANGOS_NAMES = {"queue": "queue_name", "at": "run_after"}


def job(task: "Task[..., Any]", /, *args: Any, **kwargs: Any) -> TaskJob[Any]:
    """Return a call of a task as a job, for a `Schedule`, a graph or `on_failure=`."""
    return job_of(task, call_of(task, args, kwargs, task.backend))


def job_of_payload(call: Call, options: dict[str, Any]) -> TaskJob[Any]:
    """Return the job of a bare payload. `options`, by our names, beat its fields, and those its task's options."""
    own = {
        "backend": None if call.backend == "default" else call.backend,
        "priority": call.priority or None,
        "run_after": None if "delay" in options else call.run_after,
        "retry": call.retry,
    }
    given = {_DJANGOS_NAMES.get(name, name): value for name, value in options.items()}
    try:
        task = using(call.task, **own | given)
    except TaskException as error:
        raise ValueError(f"{call.payload_id}: {error}") from error
    return job(task, *call.args, **call.kwargs)


def job_of(task: "Task[..., Any]", call: Call) -> TaskJob[Any]:
    defaults = {name: value for name, value in declared_for(task).items() if name not in OF_HANDLER}
    given = {name: defaults.pop(name) for name in defaults.keys() & OF_JOB} | getattr(task, "overrides", {})
    if call.priority:
        defaults["priority"] = call.priority
    if call.run_after is not None:
        given["at"] = call.run_after
    if isinstance(follow_up := given.get("on_failure"), Task):
        given["on_failure"] = job(follow_up)
    return TaskJob(call, None, SortedOptions(task.queue_name, defaults, as_stored(given)))
