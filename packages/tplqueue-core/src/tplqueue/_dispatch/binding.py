"""Which function, services, middleware and retry policy a job gets."""

import functools
from collections import ChainMap
from collections.abc import Hashable, Mapping
from typing import Any

from tplqueue._dispatch.source import Body
from tplqueue._graph.data import routed
from tplqueue._graph.limits import Limit
from tplqueue._graph.node import Node
from tplqueue._graph.options import checked
from tplqueue._plugins.handlers import Handler
from tplqueue._plugins.kernel import Kernel, limits_of, registry_of, services_of
from tplqueue._plugins.services import is_async, supply
from tplqueue.contracts.errors import PluginError
from tplqueue.contracts.retry import RetryPolicy, RetrySpec
from tplqueue.contracts.values import Duration, unknown


class Binder:
    """A queue's defaults and its kernel, which is made only when something has to be looked up."""

    def __init__(self, kernel: Kernel | None, retry: RetrySpec | None, timeout: Duration | None) -> None:
        self.given_kernel = kernel
        self.services: dict[Any, Any] = {}
        """What the queue itself provides, where the kernel does not."""
        defaults = checked({"retry": retry, "timeout": timeout}, root=False)
        self.timeout: float | None = defaults.get("timeout")
        self._explicit_handler = functools.lru_cache(maxsize=256)(Handler.of)
        self._retry: RetryPolicy | None = None
        self._retry = self.policy(defaults.get("retry"))

    @functools.cached_property
    def kernel(self) -> Kernel:
        """The kernel that was given, or else one with the installed plugins."""
        return self.given_kernel or Kernel()

    def policy(self, *specs: RetrySpec | None) -> RetryPolicy | None:
        """Return the policy for the first name, descriptor or policy that is given, or else the queue's."""
        spec = next((spec for spec in specs if spec is not None), self._retry)
        return self.kernel.retry_policy(spec) if isinstance(spec, str | Mapping) else spec

    def check(self, node: Node) -> None:
        """Raise now whatever would keep the job from being run as it asks."""
        self.policy(node.options.get("retry"))
        self.limits(node)
        if node.is_data:
            self.check_handler(self.handler(node))
            if node.fn is routed:  # another class with the same id must not reach this handler
                registry_of(self.kernel).check_payload(type(node.args[0]))

    def limits(self, node: Node) -> tuple[Limit, ...]:
        """Return a job's own limits and its handler's."""
        given = node.options.get("limits", ())
        if node.is_data:
            return limits_of(self.kernel).resolve(
                (*given, *self.handler(node).options.get("limits", ())), node.payload_id
            )
        return limits_of(self.kernel).resolve(given, None) if given else ()

    def check_handler(self, handler: Handler) -> None:
        """Raise now if a handler's policy is unknown or one of its parameters is not provided."""
        self.policy(handler.options.get("retry"))
        self._supply(handler)

    def handler(self, node: Node) -> Handler:
        """Return a data job's own handler, or else the one registered for its payload."""
        if node.fn is not routed:
            return self._explicit_handler(node.fn) if isinstance(node.fn, Hashable) else Handler.of(node.fn)
        handlers = registry_of(self.kernel).handlers.values
        try:
            return handlers[node.payload_id]
        except KeyError:
            advice = "mark one with @tplqueue.handler, and give it or its module to the queue's Kernel"
            raise PluginError(f"no handler: {unknown('payload id', node.payload_id, handlers)} ({advice})") from None

    def bind(self, node: Node) -> Body:
        """Return the body of a job in memory."""
        if node.is_data:
            handler = self.handler(node)
            inputs = None if handler.inputs is None else [each.as_input() for each in node.dependencies]
            return self.bind_handler(handler, node.options, node.args[0], inputs)
        # A kernel that was made on demand wraps only the jobs that needed it.
        middleware = () if self.given_kernel is None else registry_of(self.given_kernel).middleware
        args = node.arguments() if node.dependencies else node.args
        return node.fn, args, is_async(node.fn), node.options, middleware

    def bind_handler(
        self, handler: Handler, options: dict[str, Any], payload: object, inputs: list[Any] | None
    ) -> Body:
        """Return the body that hands a payload to its handler."""
        fn = handler.fn
        if handler.services or inputs is not None:
            fn = functools.partial(fn, **self._supply(handler), **({} if inputs is None else {"inputs": inputs}))
        options = handler.options | options if handler.options else options
        return fn, (payload,), handler.is_async, options, registry_of(self.kernel).middleware

    def _supply(self, handler: Handler) -> dict[str, Any]:
        if not handler.services:
            return {}
        return supply(handler.fn, handler.services, ChainMap(services_of(self.kernel), self.services))
