"""Everything that plugins have contributed."""

import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

import attrs

from tplqueue._graph.data import payload_id_of
from tplqueue._observe.events import Observer
from tplqueue._plugins.handlers import Handler, is_handler
from tplqueue._plugins.hooks import Hooks
from tplqueue._plugins.loading import members
from tplqueue._plugins.services import title
from tplqueue._plugins.table import Table
from tplqueue.contracts.cache import Cache
from tplqueue.contracts.errors import PluginError
from tplqueue.contracts.middleware import Middleware
from tplqueue.contracts.retry import NoRetry, RetryPolicy
from tplqueue.contracts.serializer import Serializer, StoredAs

_TABLES = {
    "tplqueue_retry_policies": "policies",
    "tplqueue_serializers": "serializers",
    "tplqueue_types": "types",
    "tplqueue_caches": "caches",
    "tplqueue_observers": "observers",
}


def _core_policies() -> Table[Callable[..., RetryPolicy]]:
    return Table[Callable[..., RetryPolicy]]("retry kind").extended({"none": NoRetry}, "tplqueue")


@attrs.frozen
class Registry:
    """An immutable snapshot, so a plugin that is refused leaves nothing behind and readers need no lock."""

    policies: Table[Callable[..., RetryPolicy]] = attrs.field(factory=_core_policies)
    serializers: Table[Callable[..., Serializer]] = attrs.field(factory=lambda: Table("serializer"))
    types: Table[StoredAs] = attrs.field(factory=lambda: Table("type"))
    caches: Table[Callable[[str], Cache]] = attrs.field(factory=lambda: Table("cache URL scheme"))
    observers: Table[Callable[..., Observer]] = attrs.field(factory=lambda: Table("observer"))
    handlers: Table[Handler] = attrs.field(factory=lambda: Table("payload id"))
    payloads: Table[type] = attrs.field(factory=lambda: Table("payload id"))
    middleware: tuple[Middleware, ...] = ()
    own: tuple[Any, ...] = ()
    """The handlers and payload classes that no wrapper of a hook can take away."""

    def headers(self, queue: str) -> dict[str, str]:
        """Ask every middleware what to keep with a run that is being enqueued."""
        headers: dict[str, str] = {}
        for middleware in self.middleware:
            ask: Callable[..., object] = middleware.headers
            code = getattr(ask, "__code__", None)
            takes_queue = code is not None and "queue" in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
            if not isinstance(given := ask(queue=queue) if takes_queue else ask(), Mapping):
                kind = type(given).__name__
                raise PluginError(f"headers() of the middleware {title(middleware)} must return a mapping, not {kind}")
            for name, value in given.items():
                if not isinstance(name, str) or not isinstance(value, str):
                    raise PluginError(f"the header {name!r} of the middleware {title(middleware)} must be a string")
                headers[name] = value
        return headers

    def with_payload(self, cls: type) -> "Registry":
        """Add a payload class."""
        return attrs.evolve(self, payloads=self.payloads.extended({payload_id_of(cls): cls}, title(cls)))

    def check_payload(self, cls: type) -> None:
        """Raise if another class has claimed this one's payload id."""
        if self.payloads.values.get(payload_id_of(cls)) is not cls:
            self.with_payload(cls)

    def with_handler(self, fn: Callable[..., Any]) -> "Registry":
        """Add a handler and its payload classes."""
        handler = Handler.of(fn)
        classes = _payload_classes(handler)
        registry = attrs.evolve(self, handlers=self.handlers.extended(dict.fromkeys(classes, handler), title(fn)))
        for cls in classes.values():
            registry = registry.with_payload(cls)
        return registry

    def with_own(self, thing: Any) -> "Registry":
        """Add a handler or payload class that did not come from a hook."""
        is_payload = isinstance(thing, type) and not is_handler(thing)
        registry = self.with_payload(thing) if is_payload else self.with_handler(thing)
        return attrs.evolve(registry, own=self.own if thing in self.own else (*self.own, thing))

    def with_plugin(self, plugin: object, hooks: Hooks, implemented: Collection[str]) -> "Registry":
        """Add a plugin's handlers, and gather its hooks' answers anew: it may come before others, or wrap them."""
        changes: dict[str, Any] = {}
        for hook, field in _TABLES.items():
            if hook in implemented:
                changes[field] = getattr(Registry(), field)
                for name, claims in hooks.ask(hook):
                    changes[field] = changes[field].extended(claims, name)
        if "tplqueue_middleware" in implemented:
            changes["middleware"] = tuple(_middleware(hooks))
        registry = attrs.evolve(self, **changes)
        for cls, stored_as in registry.types.values.items():
            if not (isinstance(cls, type) and isinstance(stored_as, StoredAs)):
                name = registry.types.claimants[cls]
                raise PluginError(
                    f"tplqueue_types of {name} must map a class to a StoredAs, not {cls!r} to {stored_as!r}"
                )
        own = [member for _, member in members(plugin) if is_handler(member)]
        hooked = []
        if "tplqueue_payload_handlers" in implemented:
            own, hooked = [*self.own, *own], [fn for _, fn in _listed(hooks, "tplqueue_payload_handlers")]
            registry = attrs.evolve(registry, handlers=Registry().handlers, payloads=Registry().payloads, own=())
        return functools.reduce(Registry.with_handler, hooked, functools.reduce(Registry.with_own, own, registry))


def _middleware(hooks: Hooks) -> Iterator[Middleware]:
    for name, each in _listed(hooks, "tplqueue_middleware"):
        if isinstance(each, type):
            raise PluginError(f"the middleware {title(each)} of {name} is a class; return an instance of it")
        if not (callable(getattr(each, "headers", None)) and callable(getattr(each, "around", None))):
            raise PluginError(f"the middleware {title(each)} of {name} needs both headers() and around(job)")
        yield each


def _payload_classes(handler: Handler) -> dict[str, type]:
    if not (classes := handler.accepted_types()):
        raise PluginError(f"annotate the first parameter of the handler {handler.title} with its payload class")
    try:
        return {payload_id_of(cls): cls for cls in classes}
    except (TypeError, ValueError) as error:
        raise PluginError(f"the handler {handler.title} cannot be routed to: {error}") from None


def _listed(hooks: Hooks, hook: str) -> Iterator[tuple[str, Any]]:
    for name, answer in hooks.ask(hook):
        if not isinstance(answer, Iterable):
            raise PluginError(f"{hook} of the plugin {name} must return a list, not {answer!r}")
        yield from ((name, each) for each in answer)
