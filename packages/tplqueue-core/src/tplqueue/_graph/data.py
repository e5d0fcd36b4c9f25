"""Jobs that are a payload for a handler, and so can be stored."""

import operator
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, Unpack

from tplqueue._graph.job import Job, JobRoot, node_of
from tplqueue._graph.node import Node
from tplqueue._graph.options import RUN_OPTIONS, JobOptions, RootOptions, checked
from tplqueue.contracts.errors import GraphError
from tplqueue.contracts.status import NEW
from tplqueue.contracts.values import label

T_co = TypeVar("T_co", covariant=True)


def payload_id_of(cls: type) -> str:
    """Return the payload id that `cls` itself declares. An inherited one would send it to its base's handler."""
    if not (isinstance(cls, type) and isinstance(vars(cls).get("payload_id"), str)):
        raise TypeError(
            f"{getattr(cls, '__qualname__', cls)} is not a payload class: it needs a `payload_id: ClassVar[str]` "
            "of its own, which is never inherited"
        )
    return label(vars(cls)["payload_id"], "payload_id")


def routed(payload: object) -> None:
    """Stand in for the function of a data job whose handler the kernel is to find."""
    raise GraphError(f"a {type(payload).__qualname__} payload reaches its handler only through a queue")


class DataJob(Job[T_co]):
    """A job that hands `payload` to its handler: the one registered for the payload's class, or `handler`."""

    __slots__ = ()

    def __init__(
        self: "DataJob[Any]", payload: object, handler: Callable[..., Any] | None = None, **options: Unpack[JobOptions]
    ) -> None:
        self._node = _data_node(payload, handler, options, self._is_root)

    @property
    def payload(self) -> Any:
        """What the handler gets as its first argument."""
        return self._node.args[0]


class DataJobRoot(DataJob[T_co], JobRoot[T_co]):
    """A data job that is the root of its graph."""

    __slots__ = ()

    def __init__(
        self: "DataJobRoot[Any]",
        payload: object,
        handler: Callable[..., Any] | None = None,
        **options: Unpack[RootOptions],
    ) -> None:
        self._node = _data_node(payload, handler, options, True)


class RootableJob(DataJobRoot[T_co]):
    """A data job that is a plain one until it is enqueued itself, when it takes `as_root` as defaults for its run.

    It is for adapters that cannot know where in a graph a job will stand. An option of a run makes it a root at once.
    """

    __slots__ = ("_as_root",)

    def __init__(
        self,
        payload: object,
        handler: Callable[..., Any] | None = None,
        *,
        as_root: Mapping[str, Any] | None = None,
        **options: Unpack[RootOptions],
    ) -> None:
        self._node = _data_node(payload, handler, options, not RUN_OPTIONS.isdisjoint(options))
        self._as_root = as_root

    @property
    def lane(self) -> str | None:
        """The lane that it has as a root, if any."""
        return super().lane or (self._as_root or {}).get("lane")

    def check_enqueue(self, if_exists: str, has_connection: bool) -> None:
        """Raise if it must not be stored by such an enqueue. This is for a subclass to override."""


_as_root_of = operator.attrgetter("_as_root")


def defaults_of(job: object) -> dict[str, Any]:
    """Return the options that a job takes when it becomes a root."""
    return checked(given, root=True) if isinstance(job, RootableJob) and (given := _as_root_of(job)) else {}


def _data_node(payload: object, handler: Callable[..., Any] | None, options: Mapping[str, Any], root: bool) -> Node:
    if isinstance(payload, type):
        raise TypeError(f"a data job takes a payload, as in {payload.__name__}(...), not its class")
    payload_id_of(type(payload))
    if not (handler is None or callable(handler)):
        raise TypeError(f"a data job takes a payload, and may take its handler, but {handler!r:.200} is no function")
    return Node(
        routed if handler is None else handler, (payload,), checked(options, root=root) if options else {}, root, True
    )


def as_job(item: object) -> object:
    """Return the job that a payload makes of itself, if its class has `__tplqueue_job__`, or else the item."""
    make = getattr(type(item), "__tplqueue_job__", None)
    return item if make is None else make(item)


def root_of(item: object) -> Node:
    """Return the root that was given to `enqueue`, or make one of a bare payload or callable."""
    if isinstance(item, JobRoot):
        if not (node := node_of(item)).is_root:
            if node.status is not NEW:
                raise GraphError(f"job {node.name!r} is already part of another job's graph; build a new one")
            if defaults := defaults_of(item):
                node.options = defaults | node.options
            node.is_root = True
        return node
    if isinstance(item, Job):
        raise GraphError(f"only a root is enqueued, and {item.name!r} is a plain job; make it a root, or add one after")
    if hasattr(item, "payload_id"):
        return _data_node(item, None, {}, True) if (job := as_job(item)) is item else root_of(job)
    if callable(item):
        return node_of(JobRoot(item))
    raise TypeError(f"enqueue takes a root, a function, or a payload (its class has a payload_id), not {item!r:.200}")
