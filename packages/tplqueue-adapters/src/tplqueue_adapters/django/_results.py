"""A stored run as Django's `TaskResult`."""

import dataclasses
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from django.conf import settings
from django.utils import timezone

from tplqueue import Client, JobCancelled, RunInfo, StoredError
from tplqueue_adapters.django._compat import Task, TaskError, TaskResult, TaskResultDoesNotExist, TaskResultStatus
from tplqueue_adapters.django._discovery import find_tasks
from tplqueue_adapters.django._registry import CALLS

_STATUSES = {
    "waiting": TaskResultStatus.READY,
    "running": TaskResultStatus.RUNNING,
    "cancelling": TaskResultStatus.RUNNING,
    "succeeded": TaskResultStatus.SUCCESSFUL,
    "failed": TaskResultStatus.FAILED,
    "cancelled": TaskResultStatus.FAILED,
}
_UNKNOWN_WORKER = "unknown"


def local(moment: datetime | None) -> datetime | None:
    """Return a time as the project keeps them."""
    return moment if moment is None or settings.USE_TZ else timezone.make_naive(moment)


def new_result(task: "Task[..., Any]", run_id: str, args: Any, kwargs: Any, **known: Any) -> "TaskResult[..., Any]":
    """Return the result of a task that has not started, but for what is `known`."""
    fields: dict[str, Any] = {"status": TaskResultStatus.READY, "backend": task.backend, "errors": [], "worker_ids": []}
    fields |= dict.fromkeys(("enqueued_at", "started_at", "last_attempted_at", "finished_at"))
    return TaskResult(task=task, id=run_id, args=args, kwargs=kwargs, **fields | known)


def as_enqueued(
    task: "Task[..., Any]", queue: str, backend: str, priority: int, run_after: datetime | None
) -> "Task[..., Any]":
    """Return a task as `using` had made it."""
    changes = {"queue_name": queue, "backend": backend, "priority": priority, "run_after": local(run_after)}
    if all(getattr(task, name) == value for name, value in changes.items()):
        return task
    changed = object.__new__(type(task))  # not validated again: it is stored, even if QUEUES has changed since
    for field in dataclasses.fields(task):  # type: ignore[arg-type, unused-ignore]
        object.__setattr__(changed, field.name, changes.get(field.name, getattr(task, field.name)))
    return changed


def stored_result(client: Client, run_id: str) -> "TaskResult[..., Any]":
    """Read a run. One that gave way to another with its key stands for that one."""
    while (info := client.info(run_id)).successor is not None:
        run_id = info.successor
    (data,), (history,) = client.data(run_id, [0]), client.attempts(run_id, [0])
    attempts = history.attempts
    workers = {each.attempt: each.process or each.worker for each in attempts}
    errors = [
        TaskError(exception_class_path=each.error_class, traceback=each.traceback or "")
        for each in attempts
        if each.error_class is not None
    ]
    if info.state == "cancelled" or (info.state == "failed" and not (attempts and attempts[-1].error_class)):
        errors.append(ending(info))
    result = new_result(
        _task_of(info, data.payload),
        info.id,
        data.payload["args"],
        data.payload["kwargs"],
        status=_STATUSES[info.state],
        enqueued_at=local(info.enqueued_at),
        started_at=local(attempts[0].started_at) if attempts else None,
        last_attempted_at=local(attempts[-1].started_at) if attempts else None,
        finished_at=local(info.finished_at),
        errors=errors,
        worker_ids=[workers.get(n + 1) or _UNKNOWN_WORKER for n in range(attempts[-1].attempt if attempts else 0)],
    )
    object.__setattr__(result, "_return_value", data.result)
    return result


def _task_of(info: RunInfo, call: Mapping[str, Any]) -> "Task[..., Any]":
    if info.payload_id not in CALLS:
        find_tasks()
    if info.payload_id not in CALLS:
        raise TaskResultDoesNotExist(f"run {info.id} is of {info.payload_id!r}, which is no task of this project")
    run_after = call.get("run_after") and datetime.fromisoformat(call["run_after"])
    return as_enqueued(CALLS[info.payload_id].task, info.queue, call["backend"], info.priority, run_after)


def ending(info: RunInfo) -> TaskError:
    """Describe an end that no attempt raised, since Django has a failed task's last error say why it failed."""
    if info.state != "failed":
        kind: type = JobCancelled
        text = "JobCancelled: the task was cancelled" + (f" ({info.cancel_reason})" if info.cancel_reason else "")
    else:
        kind, text = StoredError, "\n".join(str(failure.error) for failure in info.errors)
    return TaskError(exception_class_path=f"tplqueue.{kind.__name__}", traceback=text)
