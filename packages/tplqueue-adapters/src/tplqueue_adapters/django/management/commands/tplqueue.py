"""`manage.py tplqueue`."""

import argparse
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import connections

from tplqueue_adapters.cli._app import app
from tplqueue_adapters.cli._host import Host
from tplqueue_adapters.django._databases import in_tests
from tplqueue_adapters.django._discovery import defined, find_tasks, task_modules
from tplqueue_adapters.django._project import Project, projects
from tplqueue_adapters.django._registry import CALLS
from tplqueue_adapters.tasks import App

_PACKAGE = "tplqueue_adapters.django"


class Command(BaseCommand):
    help = "Run any tplqueue command, such as worker or status, on this project's tasks. With none, list them."
    requires_system_checks = ()  # an operator must be able to look at the store of a project that is broken

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--backend", help="The alias in TASKS, if there are several. Give it before the command.")
        parser.add_argument("arguments", nargs=argparse.REMAINDER, metavar="COMMAND ...")

    def handle(self, *_: Any, backend: str | None, arguments: list[str], **options: Any) -> None:
        if in_tests():
            raise CommandError("tests never touch the real store; call tplqueue_adapters.django.run_tasks() instead")
        project = next((each for each in projects() if backend in (None, each.alias)), None)
        if project is None:
            raise CommandError(f"TASKS[{backend!r}] does not have the BACKEND '{_PACKAGE}.Backend'")
        setup, queues = "django:setup", tuple[str, ...]()
        if arguments[:1] == ["worker"]:
            find_tasks()
            self.check()
            setup, queues = f"{_PACKAGE}:setup", _queues(project)
        try:
            config: dict[str, Any] = project.config | {"cache": project.url}
        except ImproperlyConfigured as error:
            raise CommandError(str(error)) from None
        if arguments[:1] == ["enqueue"]:
            find_tasks()
            config["queues"] = {name: {} for name in _queues(project)} | config["queues"]
        connections.close_all()
        host = Host(config, setup, (*task_modules(), f"{_PACKAGE}._worker_plugin"), queues)
        app(arguments, prog_name="manage.py tplqueue", obj=host)


def _queues(project: Project) -> tuple[str, ...]:
    used = {calls.task.queue_name for calls in CALLS.values() if calls.task.backend == project.alias}
    used |= {queue for each in defined(App) if each.cache is None for queue in each.queues}
    return tuple(sorted({*project.queues, *project.config["queues"], *used})) or ("default",)
