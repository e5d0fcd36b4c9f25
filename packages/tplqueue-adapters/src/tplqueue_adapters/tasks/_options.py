"""Which options go on the decorator and which on one call, and whether each is a job's, a root's or an enqueue's."""

from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Executor
from datetime import datetime
from typing import Any, Literal, TypedDict

from tplqueue import Concurrency, Rate
from tplqueue.contracts import Duration, RetrySpec, label, unknown


class _Shared(TypedDict, total=False):
    queue: str | None
    retry: RetrySpec | None
    timeout: Duration | None
    lane: str | None
    priority: int | None
    delay: Duration | None
    expires: Duration | datetime | None
    headers: Mapping[str, str] | None
    on_failure: object
    key_until: Literal["started", "finished"] | None
    if_exists: Literal["return", "raise", "replace"] | None
    max_delay: Duration | None


class TaskOptions(_Shared, total=False):
    """The keywords of `@app.task`."""

    executor: Executor | None
    limits: Sequence[Concurrency | Rate | str] | None
    payload_id: str | None
    schedule: object
    group_by: str | None


class CallOptions(_Shared, total=False):
    """The keywords of `using` and `App.enqueue`."""

    name: str | None
    group: str | None
    key: str | None
    at: datetime | None
    connection: object


OF_HANDLER = frozenset({"retry", "timeout", "executor", "limits"})
OF_ENQUEUE = frozenset({"connection", "if_exists"})
"""Those that a root cannot carry."""
ABOUT_KEY = frozenset({"key_until", "if_exists", "max_delay"})
"""As defaults, these count only for a call that has a key."""
OF_JOB = frozenset({"name", "retry", "timeout", "group"})
OF_RUN = _Shared.__optional_keys__ - OF_HANDLER - {"queue"}


def of_task(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of a decorator's options that are set."""
    advice = "belongs to one call, so give it to using()"
    return _given(options, TaskOptions.__optional_keys__, CallOptions.__optional_keys__, advice)


def of_call(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of a call's options that are set."""
    advice = "is the same for every call, so give it to @app.task"
    return _given(options, CallOptions.__optional_keys__, TaskOptions.__optional_keys__, advice)


def _given(options: Mapping[str, Any], known: Collection[str], others: Collection[str], advice: str) -> dict[str, Any]:
    for name in options:
        if name not in known:
            raise TypeError(f"{name}= {advice}" if name in others else unknown("task option", name, known))
    if options.get("queue") is not None:
        label(options["queue"], "queue")
    return {name: value for name, value in options.items() if value is not None}


def overlaid(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Return both sets of options. Headers add up, and `at` and `delay` replace each other."""
    replaced = ("at", "delay") if "at" in over or "delay" in over else ()
    options = {**{name: value for name, value in under.items() if name not in replaced}, **over}
    if "headers" in under and "headers" in over:
        options["headers"] = {**under["headers"], **over["headers"]}
    return options


class SortedOptions:
    """A task's defaults and what its `using()` has `given`, sorted once for all the jobs that are to have them."""

    def __init__(self, queue: str | None, defaults: Mapping[str, Any], given: Mapping[str, Any]) -> None:
        unused = frozenset() if "key" in given else ABOUT_KEY
        options = overlaid({name: defaults[name] for name in defaults.keys() - unused}, given)
        of_root = {name: options[name] for name in options.keys() - OF_ENQUEUE - {"queue"}}
        asks_for_a_run = given.keys() - OF_JOB - OF_ENQUEUE - {"queue"}
        self.queue: str | None = options.get("queue", queue)
        self.own = of_root if asks_for_a_run else {name: given[name] for name in given.keys() & OF_JOB}
        """What a job has wherever it stands. An option of a run makes it a root."""
        self.as_root = {name: of_root[name] for name in of_root.keys() - self.own.keys()}
        """What it takes besides, if it is the one enqueued."""
        self.of_enqueue = {name: options[name] for name in options.keys() & OF_ENQUEUE}
        self.with_a_key = {name: defaults[name] for name in defaults.keys() & unused - given.keys()}
        """The defaults that count only if the enqueue gives a key."""
        self.follow_up: object = options.get("on_failure")
