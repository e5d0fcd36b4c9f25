"""Jobs that are a payload for a handler, and so can be stored."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, Unpack

from tplqueue._graph.job import Job, JobRoot
from tplqueue._graph.options import JobOptions, RootOptions
from tplqueue.contracts.errors import GraphError
from tplqueue.contracts.values import label

T_co = TypeVar("T_co", covariant=True)


def is_payload_class(cls: object) -> bool:
    """Whether `cls` has a payload id of its own. An inherited one would send a subclass to its base's handler."""
    return isinstance(cls, type) and isinstance(vars(cls).get("payload_id"), str)


def payload_id_of(cls: type) -> str:
    """Return the payload id that `cls` itself declares."""
    if not is_payload_class(cls):
        raise TypeError(
            f"{getattr(cls, '__qualname__', cls)} is not a payload class: it needs a `payload_id: ClassVar[str]` "
            "of its own, which is never inherited"
        )
    return label(vars(cls)["payload_id"], "payload_id")


_check_class: Callable[[type], object] = functools.lru_cache(maxsize=256)(payload_id_of)


def _check_payload(payload: object) -> None:
    if isinstance(payload, type):
        raise TypeError(f"a data job takes a payload, as in {payload.__name__}(...), not its class")
    _check_class(type(payload))


def routed(payload: object) -> None:
    """Stand in for the function of a data job whose handler the kernel is to find."""
    raise GraphError(f"a {type(payload).__qualname__} payload reaches its handler only through a queue")


class DataJob(Job[T_co]):
    """A job that hands `payload` to its handler: the one registered for the payload's class, or `handler`."""

    __slots__ = ()
    _is_data = True

    def __init__(
        self: "DataJob[Any]", payload: object, handler: Callable[..., Any] | None = None, **options: Unpack[JobOptions]
    ) -> None:
        self._carry(payload, handler, options)

    def _carry(self, payload: object, handler: Callable[..., Any] | None, options: Mapping[str, Any]) -> None:
        _check_payload(payload)
        fn: Callable[..., Any] = routed if handler is None else handler
        Job.__init__(self, fn, **options)
        self._args = [payload]

    @property
    def payload(self) -> Any:
        """What the handler gets as its first argument."""
        return self._args[0]

    def _payload_id(self) -> str:
        payload_id: str = type(self._args[0]).payload_id
        return payload_id

    def _default_name(self) -> str:
        return self._payload_id()

    def _arguments(self) -> Sequence[Any]:
        return (self._args[0],)

    def _inputs(self) -> list[Any]:
        return [dependency._as_input() for dependency in self.dependencies]


class DataJobRoot(DataJob[T_co], JobRoot[T_co]):
    """A data job that is the root of its graph."""

    __slots__ = ()

    def __init__(
        self: "DataJobRoot[Any]",
        payload: object,
        handler: Callable[..., Any] | None = None,
        **options: Unpack[RootOptions],
    ) -> None:
        self._carry(payload, handler, options)


def is_bare_payload(item: object) -> bool:
    """Whether `as_root` would wrap `item` in a data job. It raises as that would, for a payload with a bad id."""
    if not hasattr(item, "payload_id") or isinstance(item, Job):
        return False
    _check_payload(item)
    return True


def as_root(item: object) -> JobRoot[Any]:
    """Return what was given to `enqueue` as a root, wrapping a bare payload or callable."""
    if isinstance(item, JobRoot):
        return item
    if isinstance(item, Job):
        raise GraphError(f"only a root is enqueued, and {item.name!r} is a plain job; make it a root, or add one after")
    if hasattr(item, "payload_id"):
        return DataJobRoot(item)
    if callable(item):
        return JobRoot(item)
    raise TypeError(f"enqueue takes a root, a function, or a payload (its class has a payload_id), not {item!r:.200}")
