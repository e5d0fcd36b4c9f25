"""Importing plugins, and looking inside them."""

import importlib
import inspect
import types
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from tplqueue._graph.rules import summary
from tplqueue.contracts.errors import PluginError

# The built-in types' own methods, so that no code of a lazy subclass runs.
_CONTENTS: dict[type, Callable[[Any], Iterable[object]]] = {
    list: list.__iter__,
    tuple: tuple.__iter__,
    set: set.__iter__,
    frozenset: frozenset.__iter__,
    dict: dict.values,
}


def installed(disable: Collection[str]) -> Iterator[object]:
    """Load the `tplqueue` entry points one at a time, since pluggy's own loader would not say which one broke."""
    from importlib.metadata import entry_points

    for entry in sorted(entry_points(group="tplqueue"), key=lambda entry: (entry.name, entry.value)):
        if entry.name in disable:
            continue
        try:
            yield entry.load()
        except Exception as error:
            raise PluginError(
                f"the plugin {entry.name!r} ({entry.value}) failed to load: {summary(error)}; "
                f"mend it, or leave it out with disable=[{entry.name!r}]"
            ) from error


def imported(module: str) -> object:
    """Import a plugin by its module's name."""
    try:
        return importlib.import_module(module)
    except Exception as error:
        raise PluginError(f"the plugin {module!r} failed to import: {summary(error)}") from error


def members(plugin: object) -> Iterator[tuple[str, object]]:
    """Yield a plugin's attributes, with methods bound and properties left unevaluated."""
    if isinstance(plugin, types.ModuleType):
        yield from list(vars(plugin).items())
        return
    for name in dir(plugin):
        member = inspect.getattr_static(plugin, name, None)
        bind = type(member) in (types.FunctionType, staticmethod, classmethod)
        yield name, getattr(plugin, name) if bind else member


def brings_plugins(thing: object) -> bool:
    """Whether an object stands for a list of plugins. This does not wake a lazy proxy."""
    return any("__tplqueue_plugins__" in vars(cls) for cls in type(thing).__mro__)


def brought_by(plugin: Any) -> list[object]:
    """Return the plugins that an object stands for, or else that its attributes do, each once."""
    held: Iterable[Any] = [plugin] if brings_plugins(plugin) else (member for _, member in members(plugin))
    brought = (each for one in held if brings_plugins(one) for each in one.__tplqueue_plugins__())
    return list({id(each): each for each in brought}.values())


def holdings(plugin: object) -> Iterator[Any]:
    """Yield a plugin's attributes, and what is in those that are lists, tuples, sets or dicts, at any depth."""
    left: list[Any] = [member for _, member in members(plugin)][::-1]
    opened = set()
    while left:
        yield (held := left.pop())
        for kind, contents in _CONTENTS.items():
            if issubclass(type(held), kind) and id(held) not in opened:
                opened.add(id(held))
                left += list(contents(held))[::-1]
