"""Which function, policy, timeout and executor a job gets."""

import functools
from collections import ChainMap
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from tplqueue._graph.data import DataJob, routed
from tplqueue._graph.job import Job
from tplqueue._graph.options import checked
from tplqueue._plugins.handlers import Handler
from tplqueue._plugins.kernel import Kernel
from tplqueue._plugins.services import is_async, supply
from tplqueue.contracts.errors import PluginError
from tplqueue.contracts.middleware import Middleware
from tplqueue.contracts.retry import RetryPolicy, RetrySpec
from tplqueue.contracts.values import Duration, unknown

NO_HEADERS: Mapping[str, str] = {}


class Settings:
    """A queue's defaults and its kernel, which is made only when something has to be looked up."""

    def __init__(self, kernel: Kernel | None, retry: RetrySpec | None, timeout: Duration | None) -> None:
        self.given_kernel = self._kernel = kernel
        self.services: dict[Any, Any] = {}
        """What the queue itself provides, where the kernel does not."""
        defaults = checked({"retry": retry, "timeout": timeout}, root=False)
        self.timeout: float | None = defaults.get("timeout")
        self.adds_nothing = kernel is None and self.timeout is None
        """Whether a plain job with no options of its own is simply called."""
        self._retry = self.resolve(defaults.get("retry"))

    @property
    def kernel(self) -> Kernel:
        """The kernel that was given, or else one with the installed plugins."""
        if self._kernel is None:
            self._kernel = Kernel()
        return self._kernel

    @functools.cached_property
    def _explicit_handler(self) -> Callable[[Callable[..., Any]], Handler]:
        return functools.lru_cache(maxsize=256)(Handler.of)

    def use(self, kernel: Kernel) -> None:
        """Take the kernel of the cache queue that wraps this queue."""
        self.given_kernel = self._kernel = kernel
        self.adds_nothing = False

    def resolve(self, spec: RetrySpec | None) -> RetryPolicy | None:
        """Turn a name or descriptor into its policy."""
        return self.kernel.retry_policy(spec) if isinstance(spec, str | Mapping) else spec

    def check(self, job: Job[Any]) -> None:
        """Raise now whatever would keep the job from being run as it asks."""
        self.resolve(job._options.get("retry"))
        if isinstance(job, DataJob):
            self.check_handler(self.handler(job))
            if job._fn is routed:  # another class with the same id must not reach this handler
                self.kernel._registry.check_payload(type(job.payload))

    def check_handler(self, handler: Handler) -> None:
        """Raise now if a handler's policy is unknown or one of its parameters is not provided."""
        self.resolve(handler.options.get("retry"))
        self._supply(handler)

    def handler(self, job: DataJob[Any]) -> Handler:
        """Return the job's own handler, or else the one registered for its payload."""
        if job._fn is not routed:
            return self._explicit_handler(job._fn) if isinstance(job._fn, Hashable) else Handler.of(job._fn)
        handlers = self.kernel._registry.handlers.values
        try:
            return handlers[job._payload_id()]
        except KeyError:
            advice = "mark one with @tplqueue.handler, and give it or its module to the queue's Kernel"
            raise PluginError(f"no handler: {unknown('payload id', job._payload_id(), handlers)} ({advice})") from None

    def bind(self, job: Any) -> tuple[Callable[..., Any], bool, Mapping[str, Any], tuple[Middleware, ...]]:
        """Return a job's function, lacking only its arguments; whether it is async; and its options and middleware."""
        if not job._is_data:  # a kernel that was made on demand wraps only the jobs that needed it
            middleware = () if self.given_kernel is None else self.given_kernel._registry.middleware
            return job._fn, is_async(job._fn), job._options, middleware
        handler = self.handler(job)
        fn, options = handler.fn, handler.options | job._options if handler.options else job._options
        if handler.services or handler.inputs is not None:
            inputs = {} if handler.inputs is None else {"inputs": job._inputs()}
            fn = functools.partial(fn, **self._supply(handler), **inputs)
        return fn, handler.is_async, options, self.kernel._registry.middleware

    def _supply(self, handler: Handler) -> dict[str, Any]:
        if not handler.services:
            return {}
        return supply(handler.fn, handler.services, ChainMap(self.kernel._services, self.services))

    def policy(self, job: Job[Any]) -> RetryPolicy | None:
        """Return the first of the job's policy, its root's, its handler's and the queue's."""
        spec = job._options.get("retry")
        if spec is None:
            spec = job._owner._retry
        if spec is None and isinstance(job, DataJob):
            spec = self.handler(job).options.get("retry")
        return self._retry if spec is None else self.resolve(spec)
