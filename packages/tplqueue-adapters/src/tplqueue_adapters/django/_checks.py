"""The system checks. None of them opens a store."""

from django.apps import apps
from django.core.checks import CheckMessage, Error
from django.core.exceptions import ImproperlyConfigured
from django.db import connections

from tplqueue import TplqueueError
from tplqueue_adapters.django._databases import in_tests, outbox_databases
from tplqueue_adapters.django._location import is_inside
from tplqueue_adapters.django._project import Project
from tplqueue_adapters.django._registry import CALLS
from tplqueue_adapters.django._task import declared_for


def check_project(project: Project) -> list[CheckMessage]:
    """Return what is wrong with one entry of `TASKS`."""
    if not apps.is_installed(__package__):
        return [Error(f"The task backend needs {__package__!r} in INSTALLED_APPS.", id="tplqueue.E001")]
    try:
        kernel = project.kernel
    except (ImproperlyConfigured, TplqueueError, ValueError) as error:
        return [Error(str(error), id="tplqueue.E002")]
    errors = [] if in_tests() else _check_store(project)
    for path, calls in CALLS.items():
        if calls.task.backend == project.alias and (retry := declared_for(calls.task).get("retry")) is not None:
            try:
                kernel.retry_policy(retry)
            except (TplqueueError, ValueError) as error:
                errors.append(Error(str(error), obj=path, id="tplqueue.E005"))
    return errors


def _check_store(project: Project) -> list[CheckMessage]:
    try:
        project.kernel.cache(url := project.url)
        if url.lower().startswith("memory:"):
            raise ValueError(f"TASKS[{project.alias!r}] names memory://, where no worker could see its tasks")
    except (ImproperlyConfigured, TplqueueError, ValueError) as error:
        return [Error(str(error), id="tplqueue.E003")]
    if project.database in outbox_databases() or is_inside(url, connections[project.database]):
        return []
    message = f"A database router keeps the outbox's table out of the database {project.database!r}."
    return [Error(message, hint="Let allow_migrate() accept the app 'tplqueue' there.", id="tplqueue.E004")]
