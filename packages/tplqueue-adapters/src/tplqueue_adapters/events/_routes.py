"""Which handlers an event goes to."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import attrs

from tplqueue import Handler, Job, Kernel
from tplqueue_adapters.events._methods import instantiate, marked_methods

_REMEMBERED_CLASSES = 4096  # bounded, since a program may make classes as it goes


@attrs.define
class Route:
    """A handler, the classes that it takes, and what its jobs are made of."""

    added: Callable[..., Any]
    """The function or method as it was added, by which it is known if it is added again."""
    handler: Handler
    classes: tuple[type, ...]
    options: dict[str, Any]
    call: Callable[..., Any]
    """The handler's function, with its services once the queue is open."""
    owner: type | None = None
    """The class to make an instance of as the queue opens, if the handler is a method of a class that was added."""
    method: str = ""


class Router:
    """A queue's handlers, in the order in which they were added."""

    def __init__(self, queue: str, event_base: Any, kernel: Kernel | None) -> None:
        if event_base is not None and not _can_be_matched(event_base):
            raise TypeError(f"event_base must be a class or a union of classes, not {event_base!r}")
        self._queue = queue
        self._base = object if event_base is None else event_base
        self._given_kernel = kernel
        self._routes: list[Route] = []
        self._instances: dict[type, object] = {}
        self._open = False
        self._forget()

    def _forget(self) -> None:
        self.find: Callable[[type], tuple[Route, ...]] = functools.lru_cache(_REMEMBERED_CLASSES)(self._find)

    @functools.cached_property
    def _kernel(self) -> Kernel:
        return self._given_kernel or Kernel()

    def add(self, source: object, options: Mapping[str, Any]) -> None:
        """Add a handler, or all or none of the marked methods of a class or object.

        Adding one again only changes its options.
        """
        Job(print, **options)  # refuses a bad option now, and not at the first event
        given = {name: value for name, value in options.items() if value is not None}
        if "group" in given:
            raise TypeError("a handler takes no group=; give it to enqueue")
        routes = self._routes_of(source, given)
        for route in routes if self._open else ():
            self._bind(route)
        for route in routes:
            known = [each.added for each in self._routes]
            place = known.index(route.added) if route.added in known else len(known)
            self._routes[place : place + 1] = [route]
        self._forget()

    def _routes_of(self, source: object, given: dict[str, Any]) -> list[Route]:
        if methods := marked_methods(source):
            cls = source if isinstance(source, type) else None
            return [
                Route(each.fn, each, self._classes_of(each), merged(given, each.options), each.fn, cls, name)
                for name, each in zip(methods, map(Handler.of, methods.values()), strict=True)
            ]
        if isinstance(source, type) or not callable(source):
            raise TypeError(
                "handler decorates a function and takes its options by keyword, or takes a class or object with "
                f"methods that are marked with @tplqueue.handler; {source!r:.200} is neither"
            )
        handler = Handler.of(source)
        return [Route(source, handler, self._classes_of(handler), merged(handler.options, given), source)]

    def _classes_of(self, handler: Handler) -> tuple[type, ...]:
        classes = tuple(object if kind is Any else kind for kind in handler.accepted_types())
        if not classes and handler.payload.name in ("self", "cls"):
            raise TypeError(
                f"{handler.title} is a method: mark it with @tplqueue.handler, and give the queue its class or object"
            )
        if not classes:
            raise TypeError(f"annotate the first parameter of the handler {handler.title} with its event's class")
        for kind in classes:
            if not isinstance(kind, type) or not _can_be_matched(kind):
                raise TypeError(
                    f"the handler {handler.title} takes {kind!r}, which an event's class cannot be matched against; "
                    "annotate it with a class or a union of classes"
                )
            if not issubclass(kind, self._base):
                raise TypeError(f"the handler {handler.title} takes {_name(kind)}, {self._outside()}")
        return classes

    def open(self) -> None:
        """Supply every handler's services, or raise for the one that cannot be run."""
        for route in self._routes:
            self._bind(route)
        self._open = True

    def _bind(self, route: Route) -> None:
        if route.owner is not None:
            if route.owner not in self._instances:
                self._instances[route.owner] = instantiate(route.owner, self._kernel)
            route.call = getattr(self._instances[route.owner], route.method)
            route.handler = Handler.of(route.call)
        if route.handler.services or route.handler.inputs:
            route.call = self._kernel.bind(route.handler.fn)
        if isinstance(retry := route.options.get("retry"), str | Mapping):
            route.options["retry"] = self._kernel.retry_policy(retry)

    def _find(self, cls: type) -> tuple[Route, ...]:
        advice = " (enqueue an instance, not its class)" if issubclass(cls, type) else ""
        if not issubclass(cls, self._base):
            raise TypeError(f"the event is of type {_name(cls)}, {self._outside()}{advice}")
        routes = tuple(route for route in self._routes if issubclass(cls, route.classes))
        if not routes:
            raise TypeError(f"queue {self._queue!r} has no handler for an event of type {_name(cls)}{advice}")
        return routes

    def _outside(self) -> str:
        return f"which is outside {_name(self._base)}, the event_base of queue {self._queue!r}"


def merged(options: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Lay one set of options over another. Limits add up, so that none is lifted by accident."""
    both = {**options, **overrides}
    if "limits" in options and "limits" in overrides:
        Job(print, limits=overrides["limits"])  # so that a lone limit or name gets its usual error
        both["limits"] = (*options["limits"], *overrides["limits"])
    return both


def _can_be_matched(kind: Any) -> bool:
    class Probe:
        """New each time, so that no abstract class has an answer cached."""

    try:
        issubclass(Probe, kind)
    except TypeError:
        return False
    return True


def _name(kind: Any) -> str:
    return kind.__qualname__ if isinstance(kind, type) else str(kind)
