"""The options of jobs and roots, and their checks."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from datetime import datetime
from typing import Any, Literal, TypedDict

from tplqueue._graph.limits import Limit, checked_limits
from tplqueue.contracts.retry import RetrySpec
from tplqueue.contracts.values import Duration, label, plain, seconds, time_left, unknown, whole_number

DEFAULT_LANE = "default"
_PRIORITIES = range(-(2**31) + 1, 2**31)
_LONGEST_NAME = 10_000
_LONGEST_HEADERS = 65_536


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
    at: datetime | None
    expires: Duration | datetime | None
    key: str | None
    key_until: Literal["started", "finished"] | None
    max_delay: Duration | None
    on_failure: object
    headers: Mapping[str, str] | None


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


def aware(value: datetime, what: str) -> datetime:
    if not isinstance(value, datetime):
        raise TypeError(f"{what} must be a datetime, not {value!r}")
    if value.utcoffset() is None:
        raise ValueError(f"{what} needs a time zone, as datetime.now(UTC) has, since {value} is another time in each")
    return value


def _key_until(value: str) -> str:
    if value not in ("started", "finished"):
        raise ValueError(f"key_until must be 'started' or 'finished', not {value!r}")
    return plain(value)


def _headers(value: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(value, Mapping) or not all(isinstance(text, str) for item in value.items() for text in item):
        raise TypeError(f"headers must map strings to strings, not {value!r:.200}")
    if (size := sum(len(name) + len(text) for name, text in value.items())) > _LONGEST_HEADERS:
        raise ValueError(f"headers must fit in {_LONGEST_HEADERS:,} characters, but have {size:,}")
    return {plain(name): plain(text) for name, text in value.items()}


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
    "at": lambda value: aware(value, "at"),
    "expires": lambda value: aware(value, "expires") if isinstance(value, datetime) else time_left(value, "expires"),
    "key": lambda value: label(value, "key"),
    "key_until": _key_until,
    "max_delay": lambda value: seconds(value, "max_delay"),
    "on_failure": lambda value: value,
    "headers": _headers,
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
    given = {name: checks[name](value) for name, value in options.items() if value is not None}
    if "at" in given and "delay" in given:
        raise ValueError("at= and delay= both say when the run starts; give one")
    return given


def merged(own: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return a run's options, from its root's and its enqueue's, or raise if together they make no sense."""
    replaced = ("at", "delay") if "at" in overrides or "delay" in overrides else ()
    options = {**{name: value for name, value in own.items() if name not in replaced}, **overrides}
    if "headers" in own:
        options["headers"] = own["headers"] | options["headers"]
    if "key_until" in options and "key" not in options:
        raise ValueError("key_until= says when a key is free again, so it needs key=")
    expires, start = options.get("expires"), options.get("at", options.get("delay", 0))
    if (
        expires is not None
        and (wait := seconds_until(start)) > 0
        and (expires == start or seconds_until(expires) < wait)
    ):
        raise ValueError(f"the run would expire ({expires}) before it may start ({start}); both count from the enqueue")
    return options


def seconds_until(when: float | datetime) -> float:
    """Return how far away a checked `at` or `expires` is."""
    return when.timestamp() - time.time() if isinstance(when, datetime) else when
