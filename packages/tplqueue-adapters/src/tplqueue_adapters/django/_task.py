"""Giving our options to Django's tasks."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Self, TypeVar

from tplqueue.contracts import unknown
from tplqueue_adapters.django import _compat
from tplqueue_adapters.tasks._options import ABOUT_KEY, OF_HANDLER, overlaid

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

_DECLARED = OF_HANDLER | ABOUT_KEY | {"name", "group", "lane", "expires", "headers"}
_OF_A_CALL = (_DECLARED | {"key", "delay", "on_failure", "connection"}) - {"executor", "limits"}
_DJANGOS = frozenset(field.name for field in dataclasses.fields(_compat.Task))  # type: ignore[arg-type, unused-ignore]
_MARK = "__tplqueue_options__"


def _checked(given: Mapping[str, Any], known: frozenset[str]) -> dict[str, Any]:
    for name in given.keys() - known:
        if name in _OF_A_CALL:
            raise TypeError(f"{name}= belongs to one call, so give it to using()")
        if name in _DECLARED:
            raise TypeError(f"{name}= cannot be stored with a call, so give it where the task is defined")
        raise TypeError(unknown("task option", name, known))
    return {name: value for name, value in given.items() if value is not None}


@dataclasses.dataclass(frozen=True, kw_only=True, init=False)
class Task(_compat.Task):  # type: ignore[type-arg, misc, unused-ignore]
    """Django's task, whose decorator and `using` also take our options."""

    declared: Mapping[str, Any] = dataclasses.field(compare=False)
    overrides: Mapping[str, Any] = dataclasses.field(compare=False)

    def __init__(self, *, declared: Mapping[str, Any] = {}, overrides: Mapping[str, Any] = {}, **given: Any) -> None:
        ours = {name: given.pop(name) for name in given.keys() - _DJANGOS}
        object.__setattr__(self, "declared", {**declared, **_checked(ours, _DECLARED)})
        object.__setattr__(self, "overrides", overrides)
        super().__init__(**given)

    def using(self, **changes: Any) -> Self:
        """Return a task with other options, Django's or ours."""
        djangos = {name: changes.pop(name, None) for name in ("priority", "queue_name", "run_after", "backend")}
        overrides = overlaid(self.overrides, _checked(changes, _OF_A_CALL))
        given = {name: value for name, value in djangos.items() if value is not None}
        return dataclasses.replace(self, overrides=overrides, **given)


def options(**given: Any) -> Callable[[F], F]:
    """Give our options to a task, beneath its `@task`. This works on Django 6.0 too, and other backends ignore it."""
    checked = _checked(given, _DECLARED)

    def mark(function: F) -> F:
        if isinstance(function, _compat.Task):
            raise TypeError("put @options(...) beneath @task, directly on the function")
        setattr(function, _MARK, checked)
        return function

    return mark


def using(task: T, /, **changes: Any) -> T:
    """Do `task.using(...)` in a way that type checkers accept, and that other backends take by ignoring our options."""
    plain: Any = task
    if not isinstance(task, Task):
        plain = Task(**{name: getattr(task, name) for name in _DJANGOS})
    changed: T = plain.using(**changes)
    return changed


def declared_for(task: "_compat.Task[..., Any]") -> dict[str, Any]:
    """Return the options that were given where a task is defined."""
    return {**getattr(task.func, _MARK, {}), **getattr(task, "declared", {})}
