"""Registers plugins with pluggy, which checks them against the hooks."""

import types
from collections.abc import Iterator
from typing import Any

import pluggy

from tplqueue import hookspecs
from tplqueue._plugins.calling import Answers, Implementation, ask
from tplqueue._plugins.loading import members
from tplqueue._plugins.services import title
from tplqueue.contracts.errors import PluginError
from tplqueue.contracts.values import unknown

_HOOKS = frozenset(name for name in vars(hookspecs) if name.startswith("tplqueue_"))


def _name(plugin: object) -> str:
    return f"{title(plugin)}#{id(plugin):x}"


class Hooks:
    """The plugins, and their implementations of each hook in the order of registration."""

    def __init__(self) -> None:
        self.plugins: list[object] = []
        self._implementations: list[Implementation] = []
        self._manager = pluggy.PluginManager("tplqueue")
        self._manager.add_hookspecs(hookspecs)

    def add(self, plugin: object) -> set[str]:
        """Register a plugin's hook implementations, and return the names of those hooks."""
        # pluggy is shown the functions alone, since looking at other attributes would wake a lazy proxy.
        functions = types.ModuleType(title(plugin))
        hooks = set()
        for name, member in members(plugin):
            if type(member) not in (types.FunctionType, types.MethodType):
                continue
            setattr(functions, name, member)
            options = self._manager.parse_hookimpl_opts(functions, name)
            if options is None and name in _HOOKS:
                raise PluginError(f"{title(plugin)}.{name} would never be called; mark it with @tplqueue.hookimpl")
            if options is not None:
                hook = options.get("specname") or name
                if hook not in _HOOKS and not options.get("optionalhook"):
                    raise PluginError(f"the plugin {title(plugin)} implements an {unknown('hook', hook, _HOOKS)}")
                if hook in hooks:
                    raise PluginError(f"the plugin {title(plugin)} implements {hook} twice; keep one")
                hooks.add(hook)
        self.plugins.append(plugin)
        try:
            self._manager.register(functions, _name(plugin))
        except pluggy.PluginValidationError as error:
            self.remove(plugin)
            raise PluginError(f"the plugin {title(plugin)} does not fit its hook: {error}") from error
        self._implementations += [
            Implementation(title(plugin), hook, marked)
            for hook in hooks
            for marked in getattr(self._manager.hook, hook).get_hookimpls()
            if marked.plugin is functions
        ]
        return hooks

    def remove(self, plugin: object) -> None:
        """Forget the plugin that was added last."""
        self._manager.unregister(name=_name(plugin))
        self._implementations = [each for each in self._implementations if each.marked.plugin_name != _name(plugin)]
        self.plugins.pop()

    def ask(self, hook: str, **arguments: object) -> Answers:
        """Yield every answer to a hook, with its plugin's name."""
        return ask([each for each in self._implementations if each.hook == hook], arguments)

    def ask_all(self, hook: str, **arguments: object) -> Iterator[Any]:
        """Yield every answer to a hook."""
        return (answer for _, answer in self.ask(hook, **arguments))
