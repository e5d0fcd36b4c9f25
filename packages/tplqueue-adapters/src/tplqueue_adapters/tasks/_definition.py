"""A decorated function as core sees it: a payload class and a handler."""

import functools
import importlib
import inspect
import pickle
import sys
from collections.abc import Callable, Mapping
from typing import Any

from tplqueue import DataJobRoot, Job, handler
from tplqueue.contracts import label, unknown
from tplqueue_adapters.tasks._handler import AsyncTaskHandler, TaskHandler
from tplqueue_adapters.tasks._naming import payload_id_of
from tplqueue_adapters.tasks._options import OF_ENQUEUE, OF_HANDLER, OF_RUN
from tplqueue_adapters.tasks._parameters import Parameters
from tplqueue_adapters.tasks._payload import new_payload, payload_class


class Definition:
    """What all the calls of one task share. Its options are checked at once, and its annotations on first use."""

    job_of: Callable[..., Job[Any]]
    """Makes a job of a bare payload. The task sets it."""

    def __init__(self, fn: Callable[..., Any], options: Mapping[str, Any]) -> None:
        if not inspect.isfunction(inspect.unwrap(fn)) or not hasattr(fn, "__qualname__"):
            raise TypeError(f"@app.task decorates a function and takes its options by keyword, not {fn!r:.200}")
        if inspect.isgeneratorfunction(fn) or inspect.isasyncgenfunction(fn):
            raise TypeError(f"{fn.__qualname__} is a generator, so calling it would not run its body")
        self.fn = fn
        self.parameters = Parameters(fn)
        self.payload_id = label(options["payload_id"] if "payload_id" in options else payload_id_of(fn), "payload_id")
        self.queue: str | None = options.get("queue")
        self.is_scheduled = "schedule" in options
        self.defaults = {name: options[name] for name in options.keys() & OF_RUN}
        self._group_by: str | None = options.get("group_by")
        self._mark = handler(**{name: options[name] for name in options.keys() & OF_HANDLER})
        self._made: dict[str, tuple[type, TaskHandler]] = {}
        check_root_options(self.defaults)
        if self._group_by is not None and self._group_by not in self.parameters.data:
            raise ValueError(f"{unknown('parameter', self._group_by, self.parameters.data)} (in group_by=)")

    @functools.cached_property
    def parts(self) -> tuple[type, TaskHandler]:
        """Its payload class and its handler. Threads that race get the same."""
        payload = payload_class(self.parameters, self.payload_id, functools.partial(_payload_of, self), self.job_of)
        kind = AsyncTaskHandler if inspect.iscoroutinefunction(self.fn) else TaskHandler
        made = self._mark(kind(self.fn, self.parameters, payload, (_handler_of, (self,))))
        return self._made.setdefault("parts", (payload, made))

    def group_of(self, values: Mapping[str, Any]) -> str | None:
        """Return the group that `group_by` gives a call."""
        if self._group_by is None:
            return None
        value = values.get(self._group_by, self.parameters.data[self._group_by].default)
        if isinstance(value, Job):
            raise TypeError(f"{self._group_by!r} gives the group of {self.payload_id}, so it cannot be a job's result")
        return value if value is None or isinstance(value, str) else str(value)  # str() gives an enum member's name

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle by reference, as a function does."""
        if _held_by(sys.modules.get(self.fn.__module__), self.payload_id) is not self:
            raise pickle.PicklingError(f"the task {self.payload_id!r} is not defined at the top of its module")
        return (_imported, (self.fn.__module__, self.payload_id))


def _held_by(module: object, payload_id: str) -> Definition | None:
    held = (inspect.getattr_static(each, "definition", None) for each in list(getattr(module, "__dict__", {}).values()))
    return next((each for each in held if type(each) is Definition and each.payload_id == payload_id), None)


def _imported(module: str, payload_id: str) -> Definition:
    if (found := _held_by(importlib.import_module(module), payload_id)) is None:
        raise pickle.UnpicklingError(f"importing {module} does not define the task {payload_id!r}")
    return found


def _payload_of(definition: Definition, values: dict[str, Any], local: bool) -> Any:
    return new_payload(definition.parts[0], values, local)


def _handler_of(definition: Definition) -> TaskHandler:
    return definition.parts[1]


class _Probe:
    payload_id = "probe"


def check_root_options(options: Mapping[str, Any]) -> None:
    """Raise now what a root with these options would raise."""
    DataJobRoot(_Probe(), **{name: options[name] for name in options.keys() - OF_ENQUEUE - {"queue"}})
