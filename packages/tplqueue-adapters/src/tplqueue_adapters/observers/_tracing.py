"""OpenTelemetry spans, named and linked by the semantic conventions for messaging."""

import contextlib
import traceback
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

from tplqueue import CurrentJob, Snooze, hookimpl
from tplqueue_adapters._extras import needs_extra
from tplqueue_adapters.observers._shared import exportable, message_of, type_of

if TYPE_CHECKING:
    from opentelemetry.trace import Span, TracerProvider


class TracingMiddleware:
    """Makes a span for each enqueued run, and under it one for each attempt of its jobs. Needs the `otel` extra.

    It is its own plugin, and is never loaded unasked: give it to the kernels of both producers and workers. It uses
    OpenTelemetry's global provider unless given another, and in an executor's process always that process's global one.
    """

    def __init__(self, tracer_provider: "TracerProvider | None" = None) -> None:
        with needs_extra("otel", "Tracing"):
            from opentelemetry import trace

        self._tracer = trace.get_tracer("tplqueue", tracer_provider=tracer_provider)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()  # a provider holds locks and threads

    @hookimpl
    def tplqueue_middleware(self) -> list[Self]:
        return [self]

    def headers(self, queue: str | None = None) -> dict[str, str]:
        from opentelemetry import propagate, trace

        headers: dict[str, str] = {}
        name, attributes = "create", _about("create")
        if queue is not None:
            name, attributes["messaging.destination.name"] = f"create {queue}", queue
        with self._tracer.start_as_current_span(name, kind=trace.SpanKind.PRODUCER, attributes=attributes):
            propagate.inject(headers)
        return headers

    @contextlib.contextmanager
    def around(self, job: CurrentJob) -> Iterator[None]:
        from opentelemetry import context, propagate, trace

        attributes: dict[str, str | int] = {
            **_about("process"),
            "messaging.destination.name": job.queue,
            "messaging.message.id": job.id,
            "messaging.message.conversation_id": job.root_id,
            "messaging.tplqueue.job.name": exportable(job.name),
            "messaging.tplqueue.job.attempt": job.attempt,
        }
        # This replaces the worker's own context, or every run of an untraced producer would join one trace.
        token = context.attach(propagate.extract(job.headers, context.Context()))
        try:
            creation = trace.get_current_span().get_span_context()
            with self._tracer.start_as_current_span(
                f"process {job.queue}",
                kind=trace.SpanKind.CONSUMER,
                attributes=attributes,
                links=[trace.Link(creation)] if creation.is_valid else [],
                record_exception=False,
                set_status_on_exception=False,
            ) as span:
                try:
                    yield
                except BaseException as error:
                    if _is_snooze(error) and not job.cancelled:
                        span.set_attribute("messaging.tplqueue.job.snoozed", True)
                    else:
                        _record(span, error)
                    raise
                if job.cancelled:  # a thread cannot be interrupted, but what it returns is thrown away
                    _fail(span, "cancelled", "the attempt was cancelled or ran out of time")
        finally:
            context.detach(token)


def _about(operation: str) -> dict[str, str | int]:
    return {
        "messaging.system": "tplqueue",  # what the conventions called the next one at first, and backends still read
        "messaging.system.name": "tplqueue",
        "messaging.operation.name": operation,
        "messaging.operation.type": operation,
    }


def _is_snooze(error: BaseException) -> bool:
    return error.split(Snooze)[1] is None if isinstance(error, BaseExceptionGroup) else isinstance(error, Snooze)


def _record(span: "Span", error: BaseException) -> None:
    """OpenTelemetry's own recording passes over the `CancelledError` of a timeout, and raises if `__str__` does."""
    if span.is_recording():
        kind, message = type_of(error), message_of(error)
        stack = exportable("".join(traceback.format_exception(error)))
        span.add_event(
            "exception", {"exception.type": kind, "exception.message": message, "exception.stacktrace": stack}
        )
        _fail(span, kind, message)


def _fail(span: "Span", kind: str, message: str) -> None:
    from opentelemetry.trace import StatusCode

    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR, message)
