"""Running what a test has enqueued."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta

from asgiref.sync import async_to_sync, sync_to_async
from django.db import DatabaseError, connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.test import TestCase

from tplqueue import JobFailed, Kernel, hookimpl
from tplqueue.contracts import Duration, Middleware, ignoring_executors, seconds
from tplqueue_adapters.django._databases import in_tests
from tplqueue_adapters.django._discovery import defined, find_tasks, task_modules
from tplqueue_adapters.django._handlers import handler_of
from tplqueue_adapters.django._project import Project, projects
from tplqueue_adapters.django._registry import CALLS
from tplqueue_adapters.django._test_cache import borrowing
from tplqueue_adapters.tasks import App
from tplqueue_adapters.testing import Sandbox


def run_tasks(duration: Duration | None = None) -> None:
    """Run what this test has enqueued, and all that it enqueues, on the test's own connections.

    Delays and retry waits are skipped: all of them, or with a `duration` just that much. If a task has failed for good,
    `JobFailed` is raised at the end, with the task's exception as its cause.
    """
    if not in_tests():
        raise RuntimeError("run_tasks() needs Django's test runner or pytest-django; elsewhere, start a worker")
    failures: list[JobFailed] = []
    runs = [_Run(project, duration) for project in projects()]
    pending = runs
    while pending:
        for run in pending:
            try:
                run.drain()
            except JobFailed as failure:
                failures.append(failure)
        pending = [run for run in runs if run.forward()]
    if failures:
        raise failures[0]


async def arun_tasks(duration: Duration | None = None) -> None:
    """Do `run_tasks` in an async test."""
    await sync_to_async(run_tasks)(duration)


class _Run:
    """One call's work for one backend."""

    def __init__(self, project: Project, duration: Duration | None) -> None:
        self._cache = project.test_cache
        self._sandbox = self._cache.sandbox or _new_sandbox(project)
        self._until = (
            None if duration is None else self._sandbox.skipped + timedelta(seconds=seconds(duration, "duration"))
        )
        self._cache.adopt(self._sandbox)

    def forward(self) -> int:
        count = sum(outbox.forward(self._cache.store) for outbox in self._cache.outboxes())
        while self._cache.cancelled:
            with contextlib.suppress(LookupError):  # it was an earlier test's
                self._sandbox.client.cancel(self._cache.cancelled.pop())
        return count

    def drain(self) -> None:
        self.forward()
        (lender,) = self._sandbox.kernel.declared(_Lender)
        lender.lent, lender.after_a_job = connections.all(initialized_only=True), self.forward
        left = None if self._until is None else max(timedelta(0), self._until - self._sandbox.skipped)
        with ignoring_executors():  # no other process could see the test's rows
            async_to_sync(self._sandbox.adrain)(left)  # which brings the ORM's async calls back to this thread


class _Lender:
    """Middleware that gives a plain function the test's connections, and the effects of a commit without one."""

    def __init__(self) -> None:
        self.lent: Sequence[BaseDatabaseWrapper] = []
        self.after_a_job: Callable[[], object] = list
        self._turn = threading.Lock()

    def headers(self) -> dict[str, str]:
        return {}

    @contextlib.contextmanager
    def around(self, job: object) -> Iterator[None]:
        if _is_on_a_loop():
            yield
            return
        with self._turn, borrowing(self.lent):
            with contextlib.ExitStack() as stack:
                for connection in self.lent:
                    if connection.in_atomic_block:
                        stack.enter_context(_as_if_in_autocommit(connection))
                yield
            self.after_a_job()


@contextlib.contextmanager
def _as_if_in_autocommit(connection: BaseDatabaseWrapper) -> Iterator[None]:
    """Run a job's `on_commit` callbacks, and keep its failed query from breaking the test's transaction."""
    savepoint = connection.savepoint()
    with TestCase.captureOnCommitCallbacks(using=connection.alias, execute=True):
        try:
            yield
        except DatabaseError:
            connection.needs_rollback = True
            raise
        finally:
            if connection.needs_rollback and savepoint is not None:
                connection.needs_rollback = False
                connection.savepoint_rollback(savepoint)


def _is_on_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


class _StoredQueues(App):
    """A sandbox works on the queues of its apps. This one has no tasks, and every queue that holds a run."""

    find: Callable[[], list[str]] = list

    @property
    def queues(self) -> tuple[str, ...]:
        return tuple(self.find())


class _Plugin:
    def __init__(self) -> None:
        self.lender = _Lender()

    @hookimpl(tryfirst=True)
    def tplqueue_middleware(self) -> list[Middleware]:
        return [self.lender]


def _new_sandbox(project: Project) -> Sandbox:
    find_tasks()
    queues = _StoredQueues()
    handlers = map(handler_of, CALLS.values())
    plugins = [_Plugin(), queues, *task_modules(), *defined(App), *handlers]
    kernel = Kernel(plugins, disable=["schedules"], config=project.config | {"observers": {}})
    with Sandbox(kernel, max_parallelism=1) as sandbox:  # closed, so that apps go on enqueueing into the outbox
        queues.find = sandbox.client.queues
    return sandbox
