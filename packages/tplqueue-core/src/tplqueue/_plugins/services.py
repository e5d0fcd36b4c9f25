"""Supplying a function's parameters by their types."""

import inspect
import sys
import types
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from tplqueue._graph.node import underlying
from tplqueue.contracts.errors import PluginError
from tplqueue.contracts.signatures import signature

_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def is_async(fn: Any) -> bool:
    """Whether calling `fn` only makes a coroutine."""
    if type(fn) is not types.FunctionType:
        fn = underlying(fn)
    if type(fn) is types.FunctionType and not fn.__dict__:
        return bool(fn.__code__.co_flags & inspect.CO_COROUTINE)
    return inspect.iscoroutinefunction(fn) or inspect.iscoroutinefunction(type(fn).__call__)


def title(thing: object) -> str:
    """Name a function, class, module or object for an error message."""
    if isinstance(thing, types.ModuleType):
        return thing.__name__
    thing = underlying(thing)
    named: Any = thing if hasattr(thing, "__qualname__") else type(thing)
    return f"{named.__module__}.{named.__qualname__}"


def requires(fn: Callable[..., Any], name: str) -> bool:
    """Whether `fn` has a parameter of that name, with no default."""
    try:
        return signature(fn).parameters[name].default is inspect.Parameter.empty
    except (KeyError, ValueError):  # a built-in may have no signature
        return False


def parameters(fn: Callable[..., Any], *, skip: int = 0) -> list[inspect.Parameter]:
    """Return a function's named parameters, less the first `skip`, with their annotations evaluated."""
    try:
        named = [parameter for parameter in signature(fn).parameters.values() if parameter.kind not in _VARIADIC]
        wanted = [parameter.replace(annotation=evaluated(parameter.annotation, fn)) for parameter in named[skip:]]
    except Exception as error:
        advice = "the types that they name must be importable at run time, at the top of the module"
        raise PluginError(f"cannot read the annotations of {title(fn)}: {error}; {advice}") from error
    if named and named[0].kind is inspect.Parameter.KEYWORD_ONLY:
        raise PluginError(f"the first parameter {named[0].name!r} of {title(fn)} must not be keyword-only")
    for parameter in named[1:]:
        if parameter.kind not in _BY_NAME:
            raise PluginError(f"the parameter {parameter.name!r} of {title(fn)} must not be positional-only")
    return wanted


def evaluated(annotation: Any, fn: Callable[..., Any]) -> Any:
    """Return one of a function's annotations, with the strings in it evaluated."""
    # Not signature(eval_str=True), which misses the string in list["Digest"] and insists on the return annotation.
    source = inspect.unwrap(underlying(fn))
    scope = getattr(source, "__globals__", None) or getattr(sys.modules.get(source.__module__), "__dict__", {})
    variables = {variable.__name__: variable for variable in getattr(source, "__type_params__", ())}
    holder = types.SimpleNamespace(__annotations__={"it": annotation})
    return typing.get_type_hints(holder, scope, variables, include_extras=True)["it"]


def alternatives(annotation: Any) -> tuple[Any, ...]:
    """Return the members of a union, or else the one type, without any `Annotated` wrapping."""
    origin = typing.get_origin(annotation)
    if origin is typing.Annotated:
        return alternatives(typing.get_args(annotation)[0])
    if origin is typing.Union or origin is types.UnionType:
        return tuple(kind for member in typing.get_args(annotation) for kind in alternatives(member))
    return (annotation,)


def _kinds(annotation: Any, services: Mapping[Any, Any]) -> Iterator[Any]:
    """Yield the provided kinds that fit. `Annotated[Database, "replica"]` comes before a mere `Database`."""
    origin = typing.get_origin(annotation)
    # The metadata of Annotated need not be hashable.
    if annotation in (services if origin is None else list(services)):
        yield annotation
    elif origin is typing.Annotated:
        yield from _kinds(typing.get_args(annotation)[0], services)
    elif origin is typing.Union or origin is types.UnionType:
        for member in typing.get_args(annotation):
            yield from _kinds(member, services)


def supply(fn: Callable[..., Any], wanted: Iterable[inspect.Parameter], services: Mapping[Any, Any]) -> dict[str, Any]:
    """Return a keyword argument for each wanted parameter. One with a default keeps it if nothing is provided."""
    supplied = {}
    for parameter in wanted:
        for kind in _kinds(parameter.annotation, services):
            supplied[parameter.name] = services[kind]
            break
        else:
            if parameter.default is parameter.empty:
                kind = inspect.formatannotation(parameter.annotation)
                annotated = parameter.annotation is not parameter.empty
                advice = f"call kernel.provide({kind}, ...)" if annotated else "annotate it with a provided type"
                raise PluginError(f"nothing provides the parameter {parameter.name!r} of {title(fn)}; {advice}")
    return supplied
