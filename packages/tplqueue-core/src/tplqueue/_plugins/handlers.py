"""Handlers: the functions that payloads are routed to."""

import inspect
import types
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, TypeVar, Union, Unpack, get_args, get_origin, overload

import attrs

from tplqueue._graph.job import Job
from tplqueue._graph.node import underlying
from tplqueue._graph.options import JobOptions, checked
from tplqueue._plugins.services import alternatives, evaluated, is_async, parameters, title
from tplqueue.contracts.errors import PluginError
from tplqueue.contracts.signatures import signature

F = TypeVar("F", bound=Callable[..., Any])

_MARK = "__tplqueue_handler__"


class _Mark(dict[str, Any]):
    """A handler's options, as kept on its function."""

    def __reduce__(self) -> tuple[Any, ...]:
        # Some executors pickle a function with its attributes, and the executor itself is among these.
        return (_Mark, ())


@overload
def handler(fn: F, /, **options: Unpack[JobOptions]) -> F: ...
@overload
def handler(**options: Unpack[JobOptions]) -> Callable[[F], F]: ...
def handler(fn: F | None = None, /, **options: Unpack[JobOptions]) -> F | Callable[[F], F]:
    """Mark a function as the handler for its first parameter's type, and return it otherwise unchanged.

    `retry`, `timeout` and `executor` apply to the jobs that have none of their own, and `limits` to all. A parameter
    named `inputs` gets the results of the job's dependencies; the others are supplied by type, from `Kernel.provide`.
    """
    for option in options.keys() & {"name", "group"}:
        raise TypeError(f"a handler takes no {option}=; give it to the job")
    mark = _Mark(checked(options, root=False))

    def decorate(fn: F) -> F:
        if not callable(fn):
            raise TypeError(f"@handler decorates a function and takes its options by keyword, not {fn!r}")
        if inspect.ismethod(fn):
            raise TypeError(f"put @handler on the definition of {title(fn)}, or pass the method to Kernel.register")
        setattr(fn.__func__ if isinstance(fn, staticmethod) else fn, _MARK, mark)
        return fn

    return decorate if fn is None else decorate(fn)


def is_handler(thing: object) -> bool:
    """Whether `thing` was marked with `@handler`. It does not wake a lazy proxy by asking it for attributes."""
    if type(thing) is types.MethodType:
        thing = thing.__func__
    return isinstance(inspect.getattr_static(thing, _MARK, None), _Mark)


@attrs.frozen
class Handler:
    """A handler's function, with what its signature and its mark say. For adapters that do their own routing."""

    fn: Callable[..., Any]
    options: dict[str, Any]
    payload: inspect.Parameter
    inputs: inspect.Parameter | None
    services: tuple[inspect.Parameter, ...]
    is_async: bool
    returns: Any = Any
    """The type of its result, by its return annotation; `Any` if that does not tell."""

    @classmethod
    def of(cls, fn: Callable[..., Any]) -> "Handler":
        """Read a function, marked or not."""
        if inspect.isgeneratorfunction(fn) or inspect.isasyncgenfunction(fn):
            raise PluginError(f"the handler {title(fn)} is a generator, so calling it would not run its body")
        named = parameters(fn)
        if not named:
            raise PluginError(f"the handler {title(fn)} needs a first parameter, for its payload")
        inputs = next((parameter for parameter in named[1:] if parameter.name == "inputs"), None)
        services = tuple(parameter for parameter in named[1:] if parameter is not inputs)
        options = getattr(fn, _MARK, getattr(underlying(fn), _MARK, {}))
        return cls(fn, options, named[0], inputs, services, is_async(fn), _returns(fn))

    @property
    def title(self) -> str:
        """Its module and qualified name, for messages."""
        return title(self.fn)

    def accepted_types(self) -> tuple[Any, ...]:
        """Return its first parameter's type, or the members of that union; nothing if it is not annotated."""
        return () if self.payload.annotation is self.payload.empty else alternatives(self.payload.annotation)


def _returns(fn: Callable[..., Any]) -> Any:
    try:
        kinds = tuple(_results(evaluated(signature(fn).return_annotation, fn)))
        return Union[kinds] if kinds else Any  # noqa: UP007
    except Exception:  # it may name what only type checkers import
        return Any


def _results(annotation: Any) -> Iterator[Any]:
    """Yield the types that a job can end with. An awaitable is awaited, and a job is replaced by its graph."""
    for kind in alternatives(annotation):
        cls = get_origin(kind) or kind
        if not isinstance(cls, type) or not issubclass(cls, (Job, Awaitable, inspect.Signature.empty)):
            yield kind
        elif not issubclass(cls, Job) and get_args(kind):
            yield from _results(get_args(kind)[-1])
