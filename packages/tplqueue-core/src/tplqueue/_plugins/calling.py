"""Calls one hook's implementations, so that every answer and every error can name its plugin."""

import contextlib
import types
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import attrs
import pluggy

from tplqueue._graph.rules import summary
from tplqueue.contracts.errors import PluginError
from tplqueue.hookspecs import hookimpl, hookspec

Answers: TypeAlias = Iterator[tuple[str, Any]]
"""Each answer that is not `None`, after the name of the plugin that gave it."""


@attrs.define
class Implementation:
    """One plugin's implementation of one hook."""

    plugin: str
    hook: str
    marked: pluggy.HookImpl
    _kept: list[Any] = attrs.field(factory=list, init=False)

    def answer(self, arguments: Mapping[str, object]) -> Any:
        """Call it. A hook that takes nothing is called once, and a copy of its answer is given each time."""
        with self._blamed():
            if arguments:
                return self._call(arguments)
            if not self._kept:
                self._kept.append(_copy(self._call(arguments)))
            return _copy(self._kept[0])

    def wrap(self, inner: Answers, arguments: Mapping[str, object]) -> Answers:
        """Run it as a wrapper around the calls that `inner` will make."""
        given: list[tuple[str, Any]] = []

        def call() -> list[Any]:
            given.extend(inner)
            return [answer for _, answer in given]

        def around() -> Generator[None, Any, Any]:
            return (yield from self._call(arguments))

        with self._blamed():
            answers = _wrapped(call, hookimpl(wrapper=self.marked.wrapper, hookwrapper=self.marked.hookwrapper)(around))
        if not isinstance(answers, list | tuple):
            raise PluginError(f"the wrapper {self.hook} of {self.plugin} must return a list of answers: {answers!r}")
        plugins = {id(answer): plugin for plugin, answer in given}
        yield from ((plugins.get(id(answer), self.plugin), answer) for answer in answers if answer is not None)

    def _call(self, arguments: Mapping[str, object]) -> Any:
        return self.marked.function(*(arguments[name] for name in self.marked.argnames))

    @contextlib.contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except PluginError:
            raise
        except Exception as error:
            raise PluginError(f"{self.hook} of the plugin {self.plugin} raised {summary(error)}") from error


def ask(implementations: Iterable[Implementation], arguments: Mapping[str, object]) -> Answers:
    """Call them in the order given, but for `tryfirst` and `trylast`. pluggy's own order is the reverse."""
    ordered = sorted(implementations, key=lambda each: 1 if each.marked.trylast else -each.marked.tryfirst)
    wrappers = [each for each in ordered if each.marked.wrapper or each.marked.hookwrapper]
    called = ((each.plugin, each.answer(arguments)) for each in ordered if each not in wrappers)
    answers: Answers = (pair for pair in called if pair[1] is not None)
    for wrapper in reversed(wrappers):
        answers = wrapper.wrap(answers, arguments)
    return answers


def _copy(answer: Any) -> Any:
    return dict(answer) if isinstance(answer, Mapping) else list(answer) if isinstance(answer, Iterable) else answer


class _OneCall:
    @hookspec(firstresult=True)
    def call(self) -> None: ...


def _wrapped(call: Callable[[], object], wrapper: Callable[[], object]) -> Any:
    """Have pluggy drive a wrapper, in either of its styles, around one call."""
    manager = pluggy.PluginManager("tplqueue")
    manager.add_hookspecs(_OneCall)
    manager.register(types.SimpleNamespace(call=wrapper))
    return manager.hook.call.call_extra([call], {})
