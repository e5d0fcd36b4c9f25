"""Checks the part of a configuration that only plugins give a meaning to."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tplqueue._plugins.registry import Registry
from tplqueue._plugins.services import alternatives
from tplqueue.contracts.signatures import signature
from tplqueue.contracts.values import unknown

_SCALARS = (bool, int, float, str, type(None))


def check_against_plugins(config: Mapping[str, Any], registry: Registry) -> None:
    """Raise `ValueError` for a name that no plugin offers, or an option that its factory does not take."""
    policies = {f"retry_policies.{name}": spec for name, spec in config["retry_policies"].items()}
    for name, options in config["queues"].items():
        policies[f"queues.{name}.retry"] = options.get("retry")
        if "serializer" in options:
            with _within(f"queues.{name}.serializer"):
                registry.serializers.find(options["serializer"])
    for key, spec in policies.items():
        if isinstance(spec, Mapping):
            with _within(key):
                options = dict(spec)
                factory = registry.policies.find(options.pop("kind"))
                _check_options(factory, options)
                factory(**options)
    for name, options in config["observers"].items():
        with _within(f"observers.{name}"):  # not built, since it may open a file or a port
            _check_options(registry.observers.find(name), options)


@contextlib.contextmanager
def _within(key: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise ValueError(f"{error} (in {key})") from error


def _check_options(factory: Callable[..., Any], options: Mapping[str, Any]) -> None:
    try:
        takes = signature(factory)
    except ValueError:  # a built-in may have none
        return
    named = takes.parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in named.values())
    for name, value in options.items():
        if name in named:
            _check_type(name, value, alternatives(named[name].annotation))
        elif not takes_any:
            raise ValueError(unknown("key", name, named))
    takes.bind(**options)


def _check_type(name: str, value: object, kinds: tuple[Any, ...]) -> None:
    """Hold a value to an annotation of plain scalars. A factory would take the string "false" for true."""
    if all(kind in _SCALARS for kind in kinds) and not isinstance(value, (*kinds, int) if float in kinds else kinds):
        raise TypeError(f"{name} must be {kinds[0].__name__}, not {type(value).__name__}")
