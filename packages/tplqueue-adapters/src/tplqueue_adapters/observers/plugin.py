"""The entry point of the observers. Their libraries are imported only when one is built."""

from collections.abc import Callable
from typing import Any

from tplqueue import hookimpl
from tplqueue_adapters import observers
from tplqueue_adapters.observers._prometheus import shared_observer


@hookimpl
def tplqueue_observers() -> dict[str, Callable[..., Any]]:
    return {
        "logging": observers.LoggingObserver,
        "console": observers.ConsoleObserver,
        "audit": observers.AuditObserver,
        "profiling": observers.ProfilingObserver,
        "prometheus": shared_observer,
    }
