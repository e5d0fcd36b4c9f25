"""Finding a project's tasks."""

import importlib
import logging
import sys
from types import ModuleType
from typing import TypeVar

import django
from django.apps import apps
from django.conf import settings
from django.urls import get_resolver
from django.utils.module_loading import module_has_submodule

from tplqueue_adapters.django._compat import Task, signals
from tplqueue_adapters.django._registry import CALLS, register

T = TypeVar("T")


def task_modules() -> list[str]:
    """Return the names of the installed apps' `tasks` modules."""
    return [f"{app.name}.tasks" for app in apps.get_app_configs() if module_has_submodule(app.module, "tasks")]


def defined(kind: type[T]) -> list[T]:
    """Return the instances of a class that imported modules hold, each once."""
    modules = (module for module in list(sys.modules.values()) if type(module) is ModuleType)
    # By type(), because isinstance() would wake a lazy object.
    found = (member for module in modules for member in list(vars(module).values()) if issubclass(type(member), kind))
    return list({id(member): member for member in found}.values())


def find_tasks() -> None:
    """Import each app's `tasks` module, and the URLs."""
    for name in task_modules():
        importlib.import_module(name)
    if getattr(settings, "ROOT_URLCONF", None):
        _ = get_resolver().url_patterns
    for task in defined(Task):  # even one of another backend, since `using(backend=...)` may send it here
        if task.module_path not in CALLS:
            register(task)


def setup() -> None:
    """Set Django up and import the project's tasks, as each process of `manage.py tplqueue worker` does."""
    if not apps.ready:
        django.setup()
    if not (settings.DEBUG or settings.LOGGING):
        # By default Django shows its two lines for each task only under DEBUG, and the worker's handler would show all.
        signals.logger.setLevel(logging.WARNING)
    find_tasks()
