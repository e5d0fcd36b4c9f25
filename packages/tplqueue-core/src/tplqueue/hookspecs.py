"""The hooks that a plugin can implement. Mark each implementation with `@tplqueue.hookimpl`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    from tplqueue import Kernel, Observer, RetryPolicy
    from tplqueue.contracts import Cache, Middleware, Scheduler, Serializer, StoredAs

hookspec = pluggy.HookspecMarker("tplqueue")
hookimpl = pluggy.HookimplMarker("tplqueue")
"""Marks a function or method as a plugin's implementation of the hook of the same name."""

# mypy: disable-error-code="empty-body"


@hookspec
def tplqueue_retry_policies() -> Mapping[str, Callable[..., RetryPolicy]]:
    """Return `{kind: factory}`. A factory is called with a descriptor's other keys."""


@hookspec
def tplqueue_serializers() -> Mapping[str, Callable[..., Serializer]]:
    """Return `{name: factory}`. The name is stored with each job, so it must not change.

    A factory is called with nothing, or with the kernel if it requires a parameter named `kernel`.
    """


@hookspec
def tplqueue_types() -> Mapping[type, StoredAs]:
    """Return `{class: StoredAs(kind, dump, load)}`, for further classes that payloads and results may hold."""


@hookspec
def tplqueue_caches() -> Mapping[str, Callable[[str], Cache]]:
    """Return `{URL scheme: factory}`. A factory is called with the whole URL, and must not connect yet."""


@hookspec
def tplqueue_payload_handlers() -> Iterable[Callable[..., Any]]:
    """Return handlers, beyond those that the plugin holds as attributes."""


@hookspec
def tplqueue_schedulers(kernel: Kernel) -> Iterable[Scheduler]:
    """Return the steps that a cache queue takes each cycle. Called once, as it starts to work."""


@hookspec
def tplqueue_observers() -> Mapping[str, Callable[..., Observer]]:
    """Return `{name: factory}`. A factory is called with the options that the configuration gives under its name."""


@hookspec
def tplqueue_middleware() -> Iterable[Middleware]:
    """Return middleware. The first to be registered is the outermost."""


@hookspec
def tplqueue_lifespan(kernel: Kernel) -> AbstractAsyncContextManager[object]:
    """Return an async context manager to hold while a worker runs. It may call `kernel.provide`."""
