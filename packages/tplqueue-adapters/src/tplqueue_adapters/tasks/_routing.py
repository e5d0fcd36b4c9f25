"""Where a graph is enqueued, and with which keywords."""

from collections.abc import Callable, Mapping
from typing import Any

from tplqueue.contracts import FollowUp
from tplqueue_adapters.tasks._job import TaskJob, queue_of
from tplqueue_adapters.tasks._options import OF_ENQUEUE, of_call
from tplqueue_adapters.tasks._task import Task, as_stored


def routed(
    root: object, options: Mapping[str, Any], default: str = "default", check: Callable[[str], object] | None = None
) -> tuple[str, dict[str, Any]]:
    """Return a run's queue, and the keywords for its client. `check` may refuse the queue of its follow-up."""
    if isinstance(root, TaskJob) and not (options or root.options.always or root.dependencies):
        return root.queue or default, {}
    if isinstance(root, Task):
        raise TypeError(f"enqueue takes a job, as in {root.definition.fn.__name__}.job(...), not the task itself")
    given = as_stored(of_call(options))
    own, with_a_key = root.options if isinstance(root, TaskJob) else ({}, {})
    if "key" in given:
        given = {**with_a_key, **given}
    queue = queue_of([root], given.pop("queue", None)) or default
    if check is not None and isinstance(follow_up := given.get("on_failure", own.get("on_failure")), FollowUp):
        check(follow_up.queue)
    return queue, {name: own[name] for name in own.keys() & OF_ENQUEUE} | given
