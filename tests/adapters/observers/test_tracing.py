import asyncio
import subprocess
import sys
import time

import pytest
from opentelemetry import baggage, context
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode

from tests.adapters.observers.helpers import HOSTILE, UnspeakableError
from tests.core.helpers import until
from tests.stored.helpers import job, root, tries
from tplqueue import JobRoot, Kernel, ParallelQueue, PluginError, Snooze, current_job
from tplqueue_adapters.observers import TracingMiddleware
from tplqueue_adapters.testing import FakeJob


class Traces:
    def __init__(self):
        self._exporter = InMemorySpanExporter()
        provider = TracerProvider(shutdown_on_exit=False)
        provider.add_span_processor(SimpleSpanProcessor(self._exporter))
        self.middleware = TracingMiddleware(provider)
        self.span = provider.get_tracer("test").start_as_current_span

    def of_kind(self, kind):
        return [span for span in self._exporter.get_finished_spans() if span.kind is kind]


@pytest.fixture
def traces():
    return Traces()


async def test_every_attempt_of_a_run_is_a_child_of_its_creation_and_links_to_it(make_queue, app, traces):
    app.returns["top"] = lambda: job("found", 1, retry=tries(2))
    async with make_queue(traces.middleware) as queue:
        with traces.span("request") as request:
            run = await queue.enqueue(root("top"))
        await run
    [creation], attempts = traces.of_kind(SpanKind.PRODUCER), traces.of_kind(SpanKind.CONSUMER)
    assert (creation.name, creation.parent) == ("create etl", request.context)
    assert creation.attributes["messaging.destination.name"] == "etl"
    assert [span.status.status_code for span in attempts] == [StatusCode.UNSET, StatusCode.ERROR, StatusCode.UNSET]
    for span in attempts:
        assert (span.name, span.context.trace_id) == ("process etl", request.context.trace_id)
        assert span.parent.span_id == span.links[0].context.span_id == creation.context.span_id
    assert dict(attempts[0].attributes) == {
        "messaging.system": "tplqueue",
        "messaging.system.name": "tplqueue",
        "messaging.operation.name": "process",
        "messaging.operation.type": "process",
        "messaging.destination.name": "etl",
        "messaging.message.id": run.id,
        "messaging.message.conversation_id": run.id,
        "messaging.tplqueue.job.name": "top",
        "messaging.tplqueue.job.attempt": 1,
    }


def test_a_body_has_its_producers_baggage_and_gives_it_back(traces):
    token = context.attach(baggage.set_baggage("tenant", "north"))
    headers = traces.middleware.headers()
    context.detach(token)
    with traces.middleware.around(FakeJob(headers=headers)):
        assert baggage.get_baggage("tenant") == "north"
    assert baggage.get_baggage("tenant") is None


@pytest.mark.parametrize("headers", [{}, {"traceparent": "garbage"}])
def test_a_job_of_an_untraced_producer_starts_a_trace_of_its_own(traces, headers):
    with traces.span("the worker's whole life"), traces.middleware.around(FakeJob(headers=headers)):
        pass
    [span] = traces.of_kind(SpanKind.CONSUMER)
    assert (span.parent, list(span.links)) == (None, [])


@pytest.mark.parametrize("error", [OSError(HOSTILE), UnspeakableError()], ids=["hostile", "unspeakable"])
def test_an_awkward_error_is_recorded_fit_to_export_and_raised_unchanged(traces, error):
    with pytest.raises(type(error)), traces.middleware.around(FakeJob(name=HOSTILE)):
        raise error
    [span] = traces.of_kind(SpanKind.CONSUMER)
    [record] = (event.attributes for event in span.events)
    assert span.attributes["error.type"] == record["exception.type"]
    assert record["exception.type"].endswith(type(error).__name__)
    assert "raise error" in record["exception.stacktrace"]
    assert "\ud800" not in "".join(map(str, [*record.values(), *span.attributes.values(), span.status.description]))


async def test_an_attempt_that_is_cut_short_is_an_error_on_the_loop_and_on_a_thread(traces):
    started = []

    async def on_the_loop():
        started.append(1)
        await asyncio.Event().wait()

    def on_a_thread():
        started.append(1)
        while not current_job().cancelled:
            time.sleep(0.001)

    async with ParallelQueue("q", kernel=Kernel([traces.middleware])) as queue:
        runs = await queue.enqueue_many([JobRoot(on_the_loop), JobRoot(on_a_thread)])
        await until(lambda: len(started) == 2)
        for run in runs:
            run.cancel()
    errors = {span.attributes["error.type"] for span in traces.of_kind(SpanKind.CONSUMER) if not span.status.is_ok}
    assert errors == {"asyncio.exceptions.CancelledError", "cancelled"}


def test_jobs_import_neither_library_unless_asked_to():
    code = """
import sys
from tplqueue import BlockingQueue, Kernel, ParallelQueue, current_job
with BlockingQueue(ParallelQueue("q", kernel=Kernel())) as queue:
    headers = queue.enqueue(lambda: current_job().headers).result()
print(headers, {"opentelemetry", "prometheus_client"} & {*sys.modules})
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "{} set()\n"


def test_with_no_provider_nothing_is_kept_with_a_run_and_errors_pass():
    middleware = TracingMiddleware()
    assert middleware.headers() == {}
    with pytest.raises(KeyError), middleware.around(FakeJob()):
        raise KeyError


def test_a_missing_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry", None)
    with pytest.raises(PluginError, match="'otel' extra"):
        TracingMiddleware()


def test_a_producer_span_that_is_told_its_queue_is_named_after_it(traces):
    traces.middleware.headers(queue="mail")
    [span] = traces.of_kind(SpanKind.PRODUCER)
    assert (span.name, span.attributes["messaging.destination.name"]) == ("create mail", "mail")


@pytest.mark.parametrize("snooze", [Snooze(0), BaseExceptionGroup("tasks", [Snooze(0)])])
async def test_a_snooze_is_no_error(make_queue, app, traces, snooze):
    def once():
        if not current_job().snoozes:
            raise snooze

    app.returns["a"] = once
    async with make_queue(traces.middleware) as queue:
        await (await queue.enqueue(root("a")))
    first, second = traces.of_kind(SpanKind.CONSUMER)
    assert (first.status.status_code, first.events) == (StatusCode.UNSET, ())
    assert dict(first.attributes) == {**second.attributes, "messaging.tplqueue.job.snoozed": True}
