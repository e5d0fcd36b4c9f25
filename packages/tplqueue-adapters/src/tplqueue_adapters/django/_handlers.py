"""The handlers that run Django's tasks, with their context and signals."""

import contextlib
import inspect
import os
import socket
import traceback
from typing import Any

from asgiref.sync import sync_to_async
from django.utils import timezone

from tplqueue import CacheError, SerializationError, current_job, handler
from tplqueue.contracts import next_retry
from tplqueue_adapters.django._compat import TaskContext, TaskError, TaskResultStatus, signals
from tplqueue_adapters.django._project import backend_of
from tplqueue_adapters.django._registry import Call, as_json, call_class
from tplqueue_adapters.django._results import as_enqueued, ending, local, new_result
from tplqueue_adapters.django._task import declared_for
from tplqueue_adapters.tasks._options import OF_HANDLER

_HOST = socket.gethostname()


class _Attempt:
    """One attempt's `TaskResult`, kept up to date."""

    def __init__(self, call: Call) -> None:
        self._call, self._job = call, current_job()
        job, now = self._job, timezone.now()
        self.backend: Any = backend_of(call.backend)
        self.result = new_result(
            as_enqueued(call.task, job.queue, call.backend, call.priority, call.run_after),
            job.root_id,
            call.args,
            call.kwargs,
            status=TaskResultStatus.RUNNING,
            enqueued_at=local(job.enqueued_at),
            started_at=now,
            last_attempted_at=now,
            worker_ids=[f"{_HOST}:{os.getpid()}"] * job.attempt,
        )
        self.has_past = (job.attempt > 1 or job.snoozes > 0) and job.id == job.root_id

    def recall(self) -> None:
        """Add what the store has of earlier attempts."""
        stored = self.backend.get_result(self.result.id)
        earlier = stored.worker_ids[: self._job.attempt - 1]
        self.result.worker_ids[: len(earlier)] = earlier
        self._set(errors=stored.errors, started_at=stored.started_at or self.result.started_at)

    def call(self) -> Any:
        task, result = self._call.task, self.result
        context = [TaskContext(task_result=result)] if task.takes_context else []
        return task.func(*context, *result.args, **result.kwargs)

    def succeed(self, value: object) -> Any:
        if self._job.timed_out:  # a thread cannot be stopped, but its attempt has failed
            raise TimeoutError("the task returned after its timeout")
        try:
            plain = as_json(value)
        except (TypeError, ValueError) as error:
            raise SerializationError(f"a task must return JSON data: {error}") from error
        if not self._job.cancelled:
            self._set(status=TaskResultStatus.SUCCESSFUL, finished_at=timezone.now(), _return_value=plain)
        return plain

    def fail(self, error: BaseException) -> None:
        if self._job.timed_out:
            error = error if isinstance(error, TimeoutError) else TimeoutError()
        elif self._job.cancelled or not isinstance(error, Exception | SystemExit):
            return  # it snoozes, or was stopped from outside
        if not self._is_retried(error):
            path = f"{type(error).__module__}.{type(error).__qualname__}"
            text = "".join(traceback.format_exception(error))
            self._end_with(TaskError(exception_class_path=path, traceback=text))

    @property
    def was_stopped(self) -> bool:
        return self._job.cancelled and not self._job.timed_out and not self.result.is_finished

    def end_if_cancelled(self) -> None:
        """Ask the store why it was stopped, since a task that is handed back will run again."""
        with contextlib.suppress(CacheError, LookupError):
            if (info := self.backend.client().info(self.result.id)).state in ("cancelling", "cancelled"):
                self._end_with(ending(info))

    def _end_with(self, error: TaskError) -> None:
        self.result.errors.append(error)
        self._set(status=TaskResultStatus.FAILED, finished_at=timezone.now())

    def _is_retried(self, error: BaseException) -> bool:
        queue = self.backend.project.queue_options(self._job.queue)
        if (spec := self._call.retry or declared_for(self._call.task).get("retry") or queue.get("retry")) is None:
            return False
        return next_retry(self.backend.project.kernel.retry_policy(spec), self._job.attempt, error) is not None

    def _set(self, **fields: Any) -> None:
        for name, value in fields.items():
            object.__setattr__(self.result, name, value)


class _Runner:
    """An object, not a closure, so that it can be pickled for a process pool."""

    def __init__(self, calls: type[Call]) -> None:
        self._calls = calls
        self.__module__, self.__qualname__ = calls.task.func.__module__, calls.task.func.__qualname__
        parameter = inspect.Parameter("call", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=calls)
        self.__signature__ = inspect.Signature([parameter])

    def __reduce__(self) -> tuple[Any, ...]:
        return (_unpickled, (self.__module__, self._calls.payload_id))


class _PlainRunner(_Runner):
    def __call__(self, call: Call) -> Any:
        attempt = _Attempt(call)
        if attempt.has_past:
            attempt.recall()
        sender = type(attempt.backend)
        signals.task_started.send_robust(sender, task_result=attempt.result)
        try:
            return attempt.succeed(attempt.call())
        except BaseException as error:
            attempt.fail(error)
            raise
        finally:  # where Django's own receiver can still see the exception
            if attempt.was_stopped:
                attempt.end_if_cancelled()
            if attempt.result.is_finished:
                signals.task_finished.send_robust(sender, task_result=attempt.result)


class _AsyncRunner(_Runner):
    async def __call__(self, call: Call) -> Any:
        attempt = _Attempt(call)
        if attempt.has_past:
            await sync_to_async(attempt.recall)()
        sender = type(attempt.backend)
        try:
            await signals.task_started.asend_robust(sender, task_result=attempt.result)
            return attempt.succeed(await attempt.call())
        except BaseException as error:
            attempt.fail(error)
            raise
        finally:
            if attempt.was_stopped:  # not on the ORM's thread, which the task may have left busy
                await sync_to_async(attempt.end_if_cancelled, thread_sensitive=False)()
            if attempt.result.is_finished:
                await signals.task_finished.asend_robust(sender, task_result=attempt.result)


def handler_of(calls: type[Call]) -> Any:
    """Return a task's handler."""
    runner = (_AsyncRunner if inspect.iscoroutinefunction(calls.task.func) else _PlainRunner)(calls)
    options = {name: value for name, value in declared_for(calls.task).items() if name in OF_HANDLER}
    return handler(runner, **options)


def _unpickled(module: str, payload_id: str) -> Any:
    return handler_of(call_class(module, payload_id))
