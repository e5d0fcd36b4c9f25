"""Where a graph is enqueued, and with which keywords."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from tplqueue.contracts import FollowUp, unknown
from tplqueue_adapters.tasks._job import TaskJob, queue_of
from tplqueue_adapters.tasks._options import SortedOptions, of_call
from tplqueue_adapters.tasks._task import Task, as_stored

_NO_OPTIONS = SortedOptions(None, {}, {})


def routed(
    root: object, options: Mapping[str, Any], default: str = "default", check: Callable[[str], object] | None = None
) -> tuple[str, dict[str, Any]]:
    """Return a run's queue, and the keywords for its client. `check` may refuse the queue of its follow-up."""
    if isinstance(root, Task):
        raise TypeError(f"enqueue takes a job, as in {root.definition.fn.__name__}.job(...), not the task itself")
    own = _NO_OPTIONS
    if isinstance(root, TaskJob):
        own, root.is_routed = root.options, True
        if not (options or root.dependencies or own.follow_up):
            return root.queue or default, own.of_enqueue
    given = as_stored(of_call(options))
    if "key" in given:
        given = own.with_a_key | given
    queue = queue_of([root], given.pop("queue", None)) or default
    if check is not None and isinstance(follow_up := given.get("on_failure", own.follow_up), FollowUp):
        check(follow_up.queue)
    return queue, own.of_enqueue | given


def check_queue(queue: str, known: Collection[str]) -> None:
    """Refuse a queue that a worker would not take, where its jobs would wait for ever."""
    if queue not in known:
        raise ValueError(
            f"{unknown('queue', queue, set(known))} (a worker takes only the queues that are declared: name it on a "
            f"task, as in @app.task(queue={queue!r}), or among the configuration's queues)"
        )
