"""A Django app, and a backend for `django.tasks`. Its names load on first use, since every kernel imports `plugin`."""

import importlib
from typing import TYPE_CHECKING, Any

from tplqueue_adapters._extras import needs_extra

if TYPE_CHECKING:
    from tplqueue_adapters.django._backend import Backend
    from tplqueue_adapters.django._discovery import setup
    from tplqueue_adapters.django._jobs import job
    from tplqueue_adapters.django._task import options, using
    from tplqueue_adapters.django._testing import arun_tasks, run_tasks

__all__ = ["Backend", "arun_tasks", "job", "options", "run_tasks", "setup", "using"]

_HOMES = {
    "Backend": "_backend",
    "arun_tasks": "_testing",
    "job": "_jobs",
    "options": "_task",
    "run_tasks": "_testing",
    "setup": "_discovery",
    "using": "_task",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with needs_extra("django", "The Django backend"):
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
