"""The handler of a task, which turns a payload and its inputs back into a call."""

import functools
import inspect
import types
import typing
from collections.abc import Callable
from inspect import Parameter
from typing import Any

from tplqueue import Failure, Job, PermanentError, current_job
from tplqueue_adapters.tasks._job import queue_of
from tplqueue_adapters.tasks._links import put_results
from tplqueue_adapters.tasks._parameters import Parameters
from tplqueue_adapters.tasks._payload import LINKS, is_local


class TaskHandler:
    """A callable whose signature is that of a handler. `reduced` is what it pickles as."""

    def __init__(self, fn: Callable[..., Any], parameters: Parameters, payload: type, reduced: tuple[Any, ...]) -> None:
        functools.update_wrapper(self, fn, assigned=("__module__", "__name__", "__qualname__"), updated=())
        self._parameters = parameters
        self._reduced = reduced
        kinds = parameters.kinds
        self._failures = {name: kinds[name] is Failure for name in parameters.services if _is_failure(kinds[name])}
        """The parameters that get a failure, each with whether there must be one."""
        self._services = {
            f"{name}_" if name in ("inputs", "_payload") else name: name
            for name in parameters.services
            if name not in self._failures
        }
        self.__signature__ = inspect.Signature(
            [
                Parameter("_payload", Parameter.POSITIONAL_ONLY, annotation=payload),
                Parameter("inputs", Parameter.KEYWORD_ONLY),
                *(Parameter(key, Parameter.KEYWORD_ONLY, annotation=kinds[n]) for key, n in self._services.items()),
            ],
            return_annotation=parameters.returns,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduced

    def __call__(self, payload: object, /, inputs: list[Any], **services: Any) -> Any:
        values = vars(payload)
        if inputs or self._parameters.services:
            values = self._completed(values.copy(), inputs, services)
        result = self._parameters.call(values)
        return None if result is None else _checked(result, payload)

    def _completed(self, values: dict[str, Any], inputs: list[Any], services: dict[str, Any]) -> dict[str, Any]:
        if LINKS in values:
            put_results(values, values.pop(LINKS), inputs)
        for key, service in services.items():
            values[self._services[key]] = service
        for name, is_needed in self._failures.items():
            values[name] = next((each for each in inputs if isinstance(each, Failure)), None)
            if is_needed and values[name] is None:
                advice = "name it in on_failure=, or annotate that parameter as Failure | None"
                raise PermanentError(f"{self._parameters.title} has no failure for its parameter {name!r}; {advice}")
        return values


class AsyncTaskHandler(TaskHandler):
    """The handler of an `async def`."""

    async def __call__(self, payload: object, /, inputs: list[Any], **services: Any) -> Any:
        return _checked(await super().__call__(payload, inputs, **services), payload)


def _is_failure(kind: Any) -> bool:
    return kind is Failure or set(typing.get_args(kind)) == {Failure, types.NoneType}


def _checked(result: Any, payload: object) -> Any:
    """A returned graph joins the run, and so its queue. In memory, the names of queues count for nothing."""
    if isinstance(result, Job) and not is_local(payload):
        queue_of([result], current_job().queue)
    return result
