"""The backend of `django.tasks`."""

import contextlib
from typing import Any

from django.core.checks import CheckMessage
from django.utils import timezone

from tplqueue import Client, RunNotFound
from tplqueue_adapters.django import _compat
from tplqueue_adapters.django._checks import check_project
from tplqueue_adapters.django._jobs import job_of
from tplqueue_adapters.django._project import project_of
from tplqueue_adapters.django._registry import call_of, register
from tplqueue_adapters.django._results import new_result, stored_result
from tplqueue_adapters.django._task import Task
from tplqueue_adapters.tasks._routing import routed


class Backend(_compat.BaseTaskBackend):
    """Stores tasks in the project's PostgreSQL database, beside its SQLite file, or in the cache that `OPTIONS` names.

    An enqueue shares the fate of the transaction that it is made in.
    """

    task_class = Task
    supports_async_task = True
    supports_defer = True
    supports_get_result = True
    supports_priority = True

    def __init__(self, alias: str, params: dict[str, Any]) -> None:
        super().__init__(alias, params)
        self.project = project_of(alias, self.options, self.queues)

    def client(self, queue: str = "default") -> Client:
        """Return a client of the store, whose enqueues join Django's transactions as a task's do."""
        return self.project.client(queue)

    def validate_task(self, task: Any) -> None:
        super().validate_task(task)
        register(task)

    def enqueue(self, task: Any, args: Any, kwargs: Any) -> Any:
        self.validate_task(task)
        root = job_of(task, call := call_of(task, args, kwargs, self.alias))
        queue, options = routed(root, {})
        run_id = self.project.client(queue).enqueue(root, **options)
        result = new_result(task, run_id, call.args, call.kwargs, backend=self.alias, enqueued_at=timezone.now())
        if run_id == root.id:
            _compat.signals.task_enqueued.send(type(self), task_result=result)
            return result
        with contextlib.suppress(_compat.TaskResultDoesNotExist):  # a key outlives its run
            return self.get_result(run_id)
        return result

    def get_result(self, result_id: str) -> Any:
        try:
            return self.project.client().read(str(result_id), stored_result)
        except RunNotFound as error:
            raise _compat.TaskResultDoesNotExist(result_id) from error

    def check(self, **kwargs: Any) -> list[CheckMessage]:
        return check_project(self.project)
