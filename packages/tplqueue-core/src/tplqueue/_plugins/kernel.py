"""The facade over plugins, services and configuration."""

import contextlib
import functools
import inspect
import operator
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextvars import ContextVar
from typing import Any, TypeVar

from tplqueue._observe.events import Observer
from tplqueue._plugins import loading
from tplqueue._plugins.config import check_against_plugins
from tplqueue._plugins.handlers import is_handler
from tplqueue._plugins.hooks import Hooks
from tplqueue._plugins.limits import LimitTable
from tplqueue._plugins.registry import Registry
from tplqueue._plugins.services import parameters, requires, supply
from tplqueue.contracts.cache import Cache
from tplqueue.contracts.config import checked_config
from tplqueue.contracts.errors import PluginError
from tplqueue.contracts.retry import RetryPolicy, RetrySpec
from tplqueue.contracts.serializer import Serializer, StoredAs
from tplqueue.contracts.values import unknown

T = TypeVar("T")

_LIFESPANS: ContextVar[tuple[list["Kernel"], ...]] = ContextVar("tplqueue_lifespans", default=())

_NO_PLUGINS = (type(None), list, tuple, set, dict)


class Kernel:
    """Holds an application's plugins, handlers, services and configuration.

    It loads every installed `tplqueue` entry point that is not named in `disable`, then the configuration's
    modules, then `plugins`. Between them they must offer whatever the configuration names.
    """

    def __init__(
        self,
        plugins: Iterable[object] = (),
        *,
        entry_points: bool = True,
        disable: Iterable[str] = (),
        config: Mapping[str, Any] | None = None,
    ) -> None:
        if isinstance(plugins, str) or not isinstance(plugins, Iterable) or isinstance(disable, str):
            raise TypeError("plugins and disable are lists, as in Kernel([billing.jobs], disable=['console'])")
        self._config = checked_config({} if config is None else config)
        self._limits = LimitTable(self._config["limits"])
        self._hooks = Hooks()
        self._registry = Registry()
        self._services: dict[Any, Any] = {}
        self._serializers: dict[str, Serializer] = {}
        if entry_points:
            for plugin in loading.installed(frozenset(disable)):
                self.register(plugin)
        for plugin in (*self._config["modules"], *plugins):
            self.register(plugin)
        check_against_plugins(self._config, self._registry)

    @property
    def config(self) -> dict[str, Any]:
        """A copy of the configuration, with every top-level key."""
        return checked_config(self._config)

    def register(self, plugin: T) -> T:
        """Add a handler, a payload class, or a plugin: a module, its name, or any object. Return the argument.

        Adding the same thing again changes nothing, and neither does adding one that is refused. If it, or one of
        its attributes, has a method `__tplqueue_plugins__`, all that this returns now is added too.
        """
        thing: Any = loading.imported(plugin) if isinstance(plugin, str) else plugin
        if not loading.brings_plugins(thing):
            self._add(thing)
        for brought in loading.brought_by(thing):
            self._add(loading.imported(brought) if isinstance(brought, str) else brought)
        return plugin

    def _add(self, thing: Any) -> None:
        is_function = is_handler(thing) or inspect.isroutine(thing) or isinstance(thing, functools.partial)
        if is_function or (isinstance(thing, type) and hasattr(thing, "payload_id")):
            self._registry = self._registry.with_own(thing)
        elif type(thing) in _NO_PLUGINS:
            raise TypeError(f"register one handler, payload class, module or plugin at a time, not {thing!r:.200}")
        elif not any(known is thing for known in self._hooks.plugins):
            implemented = self._hooks.add(thing)
            try:
                self._registry = self._registry.with_plugin(thing, self._hooks, implemented)
            except BaseException:
                self._hooks.remove(thing)
                raise

    def provide(self, kind: Callable[..., T], service: T) -> None:
        """Give `service` to every handler parameter that is annotated as `kind`."""
        self._services[kind] = service

    def bind(self, fn: Callable[..., T]) -> Callable[..., T]:
        """Return `fn` with every parameter but the first supplied from the provided services."""
        services = supply(fn, parameters(fn, skip=1), self._services)
        return functools.partial(fn, **services) if services else fn

    def payloads(self) -> dict[str, type]:
        """Return the payload classes that are known here, by payload id."""
        return dict(self._registry.payloads.values)

    def handlers(self) -> dict[str, Callable[..., Any]]:
        """Return the registered handlers by payload id."""
        return {payload_id: handler.fn for payload_id, handler in self._registry.handlers.values.items()}

    def offers(self) -> dict[str, dict[str, str]]:
        """For each kind of name that plugins add, return the names and the plugin that each came from."""
        registry = self._registry
        tables = (registry.policies, registry.serializers, registry.caches, registry.observers)
        return {table.what: dict(table.claimants) for table in tables}

    def declared(self, cls: type[T]) -> list[T]:
        """Return the instances of `cls` that plugins hold as attributes, or in collections that are, each once."""
        members = (member for plugin in self._hooks.plugins for member in loading.holdings(plugin))
        # By type(), because isinstance() would wake a lazy proxy.
        return list({id(member): member for member in members if issubclass(type(member), cls)}.values())

    def retry_policy(self, spec: RetrySpec) -> RetryPolicy:
        """Return the policy for a descriptor or a configured name. A policy is returned as it is."""
        if isinstance(spec, str):
            named = self._config["retry_policies"]
            if spec not in named:
                raise ValueError(f"{unknown('retry policy', spec, named)} (names come from the kernel's config)")
            spec = named[spec]
        if not isinstance(spec, Mapping):
            assert not isinstance(spec, str)
            return spec
        options = dict(spec)
        if not isinstance(kind := options.pop("kind", None), str):
            raise ValueError(f"a retry descriptor needs a 'kind', as in {{'kind': 'linear'}}, but is {spec!r}")
        return _build(self._registry.policies.find(kind), options, f"the retry kind {kind!r}")

    def observer(self, name: str, /, **options: Any) -> Observer:
        """Build the observer that a plugin offers under `name`."""
        return _build(self._registry.observers.find(name), options, f"the observer {name!r}")

    def serializer(self, name: str = "json") -> Serializer:
        """Return the serializer that a plugin offers under `name`."""
        if name not in self._serializers:
            factory = self._registry.serializers.find(name)
            self._serializers[name] = factory(kernel=self) if requires(factory, "kernel") else factory()
        return self._serializers[name]

    def stored_as(self, cls: type) -> StoredAs | None:
        """Return how a plugin says to store `cls`, if one does. This is for serializers."""
        return self._registry.types.values.get(cls)

    def cache(self, url: str) -> Cache:
        """Build the cache for a URL. It connects on first use. Blanks and quotes around the URL are left out."""
        url = url.removeprefix("\ufeff").strip()
        if url.startswith(("'", '"')) and url.endswith(url[0]):
            url = url[1:-1].strip()
        scheme, separator, _ = url.partition("://")
        if not separator or not scheme.replace("+", "").replace("-", "").isalnum():
            # The text is not quoted, since it may hold a password.
            raise ValueError("a cache URL starts with a scheme, as in sqlite:///jobs.db or postgresql://host/database")
        return self._registry.caches.find(scheme.lower())(url)

    @contextlib.asynccontextmanager
    async def lifespan(self) -> AsyncIterator[None]:
        """Hold every plugin's lifespan. A worker does this itself; around an in-memory queue, enter it yourself.

        Inside the block this does nothing, so several workers that are opened there share one.
        """
        async with contextlib.AsyncExitStack() as stack:
            if any(self in held for held in _LIFESPANS.get()):
                yield
                return
            _LIFESPANS.set((*filter(None, _LIFESPANS.get()), held := [self]))
            stack.callback(held.clear)  # for tasks that outlive the block with its context
            for plugin, lifespan in self._hooks.ask("tplqueue_lifespan", kernel=self):
                if not isinstance(lifespan, contextlib.AbstractAsyncContextManager):
                    if inspect.iscoroutine(lifespan):
                        lifespan.close()
                    advice = "put @contextlib.asynccontextmanager under @tplqueue.hookimpl"
                    raise PluginError(f"the lifespan of {plugin} is no async context manager; {advice}")
                await stack.enter_async_context(lifespan)
            yield


# The rest of core reads a kernel through these.
registry_of: Callable[[Kernel], Registry] = operator.attrgetter("_registry")
limits_of: Callable[[Kernel], LimitTable] = operator.attrgetter("_limits")
hooks_of: Callable[[Kernel], Hooks] = operator.attrgetter("_hooks")
services_of: Callable[[Kernel], dict[Any, Any]] = operator.attrgetter("_services")


def _build(factory: Callable[..., T], options: Mapping[str, Any], what: str) -> T:
    try:
        return factory(**options)
    except (TypeError, ValueError) as error:
        raise ValueError(f"bad options for {what}: {error}") from error
