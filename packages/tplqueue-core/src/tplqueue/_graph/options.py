"""The options of jobs and roots, and their checks."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, TypedDict

from tplqueue._graph.limits import Limit, checked_limits
from tplqueue.contracts.retry import RetrySpec
from tplqueue.contracts.values import Duration, label, plain, seconds, time_left, unknown, whole_number

DEFAULT_LANE = "default"
_PRIORITIES = range(-(2**31) + 1, 2**31)
_LONGEST_NAME = 10_000


class JobOptions(TypedDict, total=False):
    """The keyword arguments of any job."""

    name: str | None
    retry: RetrySpec | None
    timeout: Duration | None
    executor: Executor | None
    limits: Sequence[Limit | str] | None
    group: str | None


class RootOptions(JobOptions, total=False):
    """The keyword arguments of a root, which `enqueue` takes too."""

    lane: str | None
    priority: int | None
    delay: Duration | None
    key: str | None


def _name(value: str) -> str:
    # Often a file's name, and never indexed, so any text will do.
    if not isinstance(value, str):
        raise TypeError(f"name must be a string, not {value!r}")
    if not value.strip():
        raise ValueError(f"name must not be blank, but is {value!r}")
    if len(value) > _LONGEST_NAME:
        raise ValueError(f"name must fit in {_LONGEST_NAME:,} characters, but {value[:80]!r}... has {len(value):,}")
    return plain(value)


def _retry(value: RetrySpec) -> RetrySpec:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, str):
        return label(value, "retry")
    if isinstance(value, type) or not callable(getattr(value, "decide", None)):
        raise TypeError(f"retry must be a policy instance, a descriptor or a configured name, not {value!r}")
    return value


def _executor(value: Executor) -> Executor:
    if isinstance(value, type) or not callable(getattr(value, "submit", None)):
        raise TypeError(f"executor must be a concurrent.futures.Executor, not {value!r}")
    return value


def _priority(value: int) -> int:
    if whole_number(value, "priority") not in _PRIORITIES:
        raise ValueError(f"priority must be from {_PRIORITIES[0]} to {_PRIORITIES[-1]}, not {value!r}")
    return int(value)


_JOB: dict[str, Callable[[Any], Any]] = {
    "name": _name,
    "retry": _retry,
    "timeout": lambda value: seconds(value, "timeout", zero=False),
    "executor": _executor,
    "limits": checked_limits,
    "group": lambda value: label(value, "group"),
}
_ROOT = _JOB | {
    "lane": lambda value: label(value, "lane"),
    "priority": _priority,
    "delay": lambda value: time_left(value, "delay"),
    "key": lambda value: label(value, "key"),
}
RUN_OPTIONS = frozenset(_ROOT.keys() - _JOB.keys())
"""Those that are about a whole run, and not about running its root."""


def checked(options: Mapping[str, Any], *, root: bool) -> dict[str, Any]:
    """Return the options that are set, each checked and in its one canonical form."""
    checks = _ROOT if root else _JOB
    for name in options:
        if name in RUN_OPTIONS and not root:
            raise TypeError(f"{name}= belongs to a whole run, so only a root takes it")
        if name not in checks:
            advice = "pass the function's own keyword arguments with functools.partial"
            raise TypeError(f"{unknown('job option', name, checks)} ({advice})")
    return {name: checks[name](value) for name, value in options.items() if value is not None}
