"""A function's parameters: which are data and which services, and the way between a call and values by name."""

import functools
import inspect
import types
import typing
from collections.abc import Callable, Mapping
from inspect import Parameter
from typing import Any

from tplqueue import PluginError
from tplqueue.contracts import signature

_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


class _Provided:
    def __repr__(self) -> str:
        return "provided()"


_PROVIDED = _Provided()


def provided() -> Any:
    """As a parameter's default, make it a service, which the worker supplies by the parameter's annotation.

    One that is annotated as `Failure` gets the failure that an `on_failure` task is run for.
    """
    return _PROVIDED


class Parameters:
    """Annotations are read on first use, so they may name what the module defines further down."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        self._fn = fn
        self._signature = signature(fn)
        self.title = f"{fn.__module__}.{fn.__qualname__}"
        every = self._signature.parameters
        self.services = tuple(name for name, each in every.items() if each.default is _PROVIDED)
        self.data = {name: each for name, each in every.items() if name not in self.services}
        self.required = frozenset(
            name for name, each in self.data.items() if each.default is each.empty and each.kind not in _VARIADIC
        )
        self._by_place = tuple(name for name, each in every.items() if each.kind is each.POSITIONAL_OR_KEYWORD)
        self._all_by_name = all(each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY) for each in every.values())

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Return a call's arguments by name, or raise `TypeError`. Defaults are left for the function to fill in."""
        if self._all_by_name:  # Signature.bind is a tenth of the cost of an enqueue
            values = dict(zip(self._by_place, args, strict=False), **kwargs)
            if len(values) == len(args) + len(kwargs) and self.required <= values.keys() <= self.data.keys():
                return values
        try:
            values = self._signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{self.title}(): {error}") from None
        for name in values.keys() & self.services:
            raise TypeError(f"{self.title}(): {name!r} is provided() by the worker, so a job takes no value for it")
        return values

    def call(self, values: dict[str, Any]) -> Any:
        """Call the function with arguments by name."""
        if self._all_by_name:
            return self._fn(**values)
        bound = self._signature.bind_partial()
        bound.arguments.update(values)
        bound.apply_defaults()
        return self._fn(*bound.args, **bound.kwargs)

    def require_services(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        """Refuse a plain call that would leave `provided()` itself in a parameter."""
        given = self._signature.bind(*args, **kwargs).arguments
        for name in self.services:
            if name not in given:
                raise TypeError(f"{self.title}(): only a queue provides {name!r}, so pass it in a plain call")

    @functools.cached_property
    def kinds(self) -> dict[str, Any]:
        """The type of each parameter's value. With no annotation, that is plain JSON data."""
        kinds = {}
        for name, each in self._signature.parameters.items():
            if each.annotation is each.empty and name in self.services:
                raise PluginError(f"annotate the parameter {name!r} of {self.title} with the type that is provided")
            try:
                kind = self._evaluated(each.annotation)
            except Exception as error:
                raise PluginError(
                    f"cannot read the annotation of the parameter {name!r} of {self.title}: {error}; "
                    "the types that it names must be importable at run time, at the top of the module"
                ) from error
            if each.kind in _VARIADIC:
                kind = tuple[kind, ...] if each.kind is each.VAR_POSITIONAL else dict[str, kind]  # type: ignore[valid-type]
            kinds[name] = kind | None if each.default is None and kind is not Any and name in self.data else kind
        return kinds

    @property
    def returns(self) -> Any:
        """The return annotation."""
        try:
            return self._evaluated(self._signature.return_annotation)
        except NameError:  # it names what only type checkers import
            return Any

    def _evaluated(self, annotation: Any) -> Any:
        if annotation is Parameter.empty:
            return Any
        source = inspect.unwrap(self._fn)
        variables = {variable.__name__: variable for variable in getattr(source, "__type_params__", ())}
        holder = types.SimpleNamespace(__annotations__={"it": annotation})
        return typing.get_type_hints(holder, getattr(source, "__globals__", {}), variables, include_extras=True)["it"]
