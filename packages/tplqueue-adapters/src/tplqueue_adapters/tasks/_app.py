"""An application's tasks, and the store that they go to."""

import functools
import os
import threading
from collections.abc import Callable, Coroutine, Iterable, Mapping
from typing import Any, ParamSpec, Protocol, TypeVar, Unpack, overload

from tplqueue import Client, Job, Kernel, PluginError
from tplqueue.contracts import Cache
from tplqueue_adapters import schedules
from tplqueue_adapters.tasks._config import app_config
from tplqueue_adapters.tasks._definition import Definition
from tplqueue_adapters.tasks._handle import Handle
from tplqueue_adapters.tasks._options import CallOptions, TaskOptions, of_task
from tplqueue_adapters.tasks._routing import routed
from tplqueue_adapters.tasks._task import Task, as_call
from tplqueue_adapters.tasks.transport import CacheTransport, transport_of

P = ParamSpec("P")
T = TypeVar("T")

_registering = [threading.RLock()]
os.register_at_fork(after_in_child=lambda: _registering.__setitem__(0, threading.RLock()))


class _Decorator(Protocol):
    @overload
    def __call__(self, fn: Callable[P, Coroutine[Any, Any, Job[T]]], /) -> Task[P, Coroutine[Any, Any, Job[T]], T]: ...
    @overload
    def __call__(self, fn: Callable[P, Coroutine[Any, Any, T]], /) -> Task[P, Coroutine[Any, Any, T], T]: ...
    @overload
    def __call__(self, fn: Callable[P, Job[T]], /) -> Task[P, Job[T], T]: ...
    @overload
    def __call__(self, fn: Callable[P, T], /) -> Task[P, T, T]: ...


class _Declarations:
    """The plugin in which `Kernel.declared` finds an app and its schedules."""

    def __init__(self, app: "App") -> None:
        self.app = app
        self.schedules: list[object] = []


class App:
    """Holds tasks, and enqueues them into `cache`, or else into the configured one.

    It reads the configuration and connects on first use, and is safe to share between threads and across `fork`.
    `plugins` go to every kernel that the app is registered with.
    """

    def __init__(self, cache: str | Cache | None = None, *, plugins: Iterable[object] = ()) -> None:
        if not isinstance(cache, str | Cache | None):
            raise TypeError(f"cache must be a URL, as in 'sqlite:///jobs.db', or a Cache, not {type(cache).__name__}")
        if isinstance(plugins, str):
            raise TypeError(f"plugins is a list, as in App(plugins=[{plugins!r}])")
        self.cache = cache
        """The cache that it names, if it names one."""
        self._plugins = list(plugins)
        self._declarations = _Declarations(self)
        self._tasks: dict[str, Task[..., Any, Any]] = {}
        self._transport = CacheTransport(cache)
        self._kernel: Kernel | None = None
        self._registered = -1
        """How many tasks there were when its kernel last heard of them."""

    def __repr__(self) -> str:
        return f"<App with {len(self._tasks)} tasks>"

    @overload
    def task(
        self, fn: Callable[P, Coroutine[Any, Any, Job[T]]], /, **options: Unpack[TaskOptions]
    ) -> Task[P, Coroutine[Any, Any, Job[T]], T]: ...
    @overload
    def task(
        self, fn: Callable[P, Coroutine[Any, Any, T]], /, **options: Unpack[TaskOptions]
    ) -> Task[P, Coroutine[Any, Any, T], T]: ...
    @overload
    def task(self, fn: Callable[P, Job[T]], /, **options: Unpack[TaskOptions]) -> Task[P, Job[T], T]: ...
    @overload
    def task(self, fn: Callable[P, T], /, **options: Unpack[TaskOptions]) -> Task[P, T, T]: ...
    @overload
    def task(self, /, **options: Unpack[TaskOptions]) -> _Decorator: ...
    def task(self, fn: Callable[..., Any] | None = None, /, **options: Unpack[TaskOptions]) -> Any:
        """Make a task of a function. The options are a handler's, and defaults for the runs that the task starts."""
        given = of_task(options)
        return functools.partial(self._add, given) if fn is None else self._add(given, fn)

    def _add(self, options: Mapping[str, Any], fn: Callable[..., Any]) -> Task[..., Any, Any]:
        task: Task[..., Any, Any] = Task(self, definition := Definition(fn, options))
        if (other := self._tasks.get(task.payload_id)) is not None:
            titles = f"{other.definition.parameters.title} and {definition.parameters.title}"
            raise PluginError(f"the payload id {task.payload_id!r} is claimed by both {titles}; give one a payload_id=")
        if "schedule" in options:
            for name in sorted(definition.parameters.required):
                raise TypeError(f"a schedule calls {task.payload_id} with no arguments, so {name!r} needs a default")
            self._declarations.schedules.append(
                schedules.Schedule(
                    task.payload_id, options["schedule"], lambda _: task.job(), queue=definition.queue or "default"
                )
            )
        self._tasks[task.payload_id] = task
        return task

    @property
    def tasks(self) -> dict[str, Task[..., Any, Any]]:
        """Its tasks, by payload id."""
        return dict(self._tasks)

    @property
    def queues(self) -> tuple[str, ...]:
        """`"default"`, and the queues that its tasks name."""
        return tuple(dict.fromkeys(["default", *(task.definition.queue or "default" for task in self.tasks.values())]))

    def __tplqueue_plugins__(self) -> list[object]:
        return [*self._plugins, self._declarations, *(task.definition.parts[1] for task in self.tasks.values())]

    @property
    def kernel(self) -> Kernel:
        """The kernel that it enqueues with: the configuration, the installed plugins, its own plugins and its tasks."""
        if self._kernel is None or self._registered != len(self._tasks):
            kernel = self._kernel or Kernel(config=app_config())  # which imports modules, so not under the lock
            with _registering[0]:
                self._kernel, count = self._kernel or kernel, len(self._tasks)
                self._kernel.register(self)
                self._registered = count
        return self._kernel

    def client(self, queue: str = "default") -> Client:
        """Return the client of one of its queues, for all that a handle does not do."""
        return transport_of(self, self._transport).client(self, queue)

    def handle(self, run_id: str) -> Handle[Any]:
        """Return a handle on a run, by its id."""
        return Handle(run_id, self.client)

    @overload
    def enqueue(self, root: Job[T], /, **options: Unpack[CallOptions]) -> Handle[T]: ...
    @overload
    def enqueue(self, root: object, /, **options: Unpack[CallOptions]) -> Handle[Any]: ...
    def enqueue(self, root: object, /, **options: Unpack[CallOptions]) -> Handle[Any]:
        """Store a graph, by its last job, or a bare payload. It goes to the queue that its tasks name."""
        root, rest = as_call(root, options)
        transport, (queue, given) = transport_of(self, self._transport), routed(root, rest, check=self.client)
        return Handle(transport.enqueue(self, queue, root, given), functools.partial(transport.client, self, queue))

    @overload
    async def aenqueue(self, root: Job[T], /, **options: Unpack[CallOptions]) -> Handle[T]: ...
    @overload
    async def aenqueue(self, root: object, /, **options: Unpack[CallOptions]) -> Handle[Any]: ...
    async def aenqueue(self, root: object, /, **options: Unpack[CallOptions]) -> Handle[Any]:
        """Do `enqueue` without blocking the event loop."""
        root, rest = as_call(root, options)
        transport, (queue, given) = transport_of(self, self._transport), routed(root, rest, check=self.client)
        run_id = await transport.aenqueue(self, queue, root, given)
        return Handle(run_id, functools.partial(transport.client, self, queue))

    @property
    def is_used(self) -> bool:
        """Whether it has enqueued into its own cache, or given out a client of it, since it was last closed."""
        return self._transport.is_used

    def close(self) -> None:
        """Let go of its connections. A later call connects again."""
        self._transport.close()
