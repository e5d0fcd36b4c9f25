"""The tasks that this process has defined. A stored name is only ever looked up here."""

import importlib
import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, ClassVar

import attrs
from django.utils import timezone

from tplqueue_adapters.django._compat import Task, normalize_json


@attrs.frozen
class Call:
    """A task's payload. Each task has a subclass, whose payload id is the task's dotted path."""

    payload_id: ClassVar[str]
    task: ClassVar["Task[..., Any]"]

    args: list[Any]
    kwargs: dict[str, Any]
    backend: str = "default"
    priority: int = 0
    run_after: datetime | None = None
    retry: str | dict[str, Any] | None = None
    """The call's own policy, by which an attempt knows whether it is the last."""

    def __tplqueue_job__(self, **options: Any) -> Any:
        from tplqueue_adapters.django._jobs import job_of_payload  # which imports this module

        return job_of_payload(self, options)

    def __reduce__(self) -> tuple[Any, ...]:
        return (_unpickled, (self.task.func.__module__, self.payload_id, attrs.astuple(self, recurse=False)))


CALLS: dict[str, type[Call]] = {}


def register(task: "Task[..., Any]") -> type[Call]:
    """Return a task's payload class. The first task of a function is the one that its decorator made."""
    known = CALLS.get(path := task.module_path)
    if known is None or known.task.func is not task.func:
        members = {"payload_id": path, "task": task, "__slots__": (), "__module__": task.func.__module__}
        known = CALLS[path] = type(task.name, (Call,), members)
    return known


def call_class(module: str, payload_id: str) -> type[Call]:
    """Find a class in a pool's process. `module` comes from the worker's own function, not from the store."""
    if payload_id not in CALLS:
        importlib.import_module(module)
    return CALLS[payload_id]


def _unpickled(module: str, payload_id: str, fields: tuple[Any, ...]) -> Call:
    return call_class(module, payload_id)(*fields)


def as_json(value: object) -> Any:
    """Return what a value is after a round trip through JSON, which is what Django promises a task."""
    return None if value is None else json.loads(json.dumps(normalize_json(value)))


def call_of(task: "Task[..., Any]", args: object, kwargs: object, backend: str) -> Call:
    """Return the payload of one call of a task."""
    if (run_after := task.run_after) is not None:
        run_after = (run_after if timezone.is_aware(run_after) else timezone.make_aware(run_after)).astimezone(UTC)
    retry: Any = getattr(task, "overrides", {}).get("retry")
    if isinstance(retry, Mapping) or hasattr(retry, "describe"):
        retry = as_json(retry if isinstance(retry, Mapping) else retry.describe())
    elif not isinstance(retry, str):
        retry = None  # the client refuses a policy that cannot be stored
    plain_args, plain_kwargs = as_json([args, kwargs])
    return register(task)(plain_args, plain_kwargs, backend, int(task.priority), run_after, retry)
