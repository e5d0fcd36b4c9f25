"""Prometheus metrics."""

import contextlib
import copy
import functools
import logging
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from tplqueue import Client, JobEvent, JobStatus
from tplqueue.contracts import label
from tplqueue_adapters._extras import needs_extra
from tplqueue_adapters.observers._shared import Closing, Names

if TYPE_CHECKING:
    from prometheus_client import Counter, Histogram
    from prometheus_client.registry import Collector, CollectorRegistry

_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600, 3600, 21600)
_LABELS = ("queue", "name")  # not "job", which Prometheus sets itself

log = logging.getLogger("tplqueue.metrics")


class PrometheusObserver(Closing):
    """Counts and times the jobs of any number of queues. Needs the `prometheus` extra.

    The metrics are in `registry`, which is a new one unless given, and with a `port` they are served over HTTP.
    A `client` adds gauges of its stored queue. Job names past the first `max_names` share the label "(other)".
    """

    def __init__(
        self,
        *,
        port: int | None = None,
        host: str = "127.0.0.1",
        client: Client | None = None,
        registry: "CollectorRegistry | None" = None,
        max_names: int = 100,
    ) -> None:
        with needs_extra("prometheus", "The Prometheus observer"):
            from prometheus_client import CollectorRegistry, Counter, Histogram

            from tplqueue_adapters.observers._gauges import StoredGauges

        if not isinstance(client, Client | None):
            raise TypeError(f"client must be a Client, such as a cache queue's, not {type(client).__name__}")
        if not isinstance(registry, CollectorRegistry | None):
            raise TypeError(f"registry must be a CollectorRegistry, not {registry!r}")
        self.registry = CollectorRegistry() if registry is None else registry
        self.port: int | None = None
        """The port that is served, which the system has chosen if 0 was asked for."""
        self.events = 0
        """How many events it has counted."""
        self._queues, self._names = Names(max_names), Names(max_names)
        self._lock = threading.Lock()
        counter = functools.partial(Counter, namespace="tplqueue", registry=None)
        histogram = functools.partial(Histogram, namespace="tplqueue", registry=None, buckets=_BUCKETS)
        self._started = counter("attempts_started", "Attempts that have begun.", _LABELS)
        self._retried = counter("retries", "Attempts that have ended with another to follow.", _LABELS)
        self._snoozed = counter("snoozes", "Times that jobs were put off, with no attempt spent.", _LABELS)
        self._ended = counter("jobs_ended", "Jobs that have ended.", (*_LABELS, "status"))
        self._run = histogram("attempt_duration_seconds", "How long attempts ran.", _LABELS)
        self._wait = histogram("job_wait_seconds", "How long jobs waited for their first attempt.", _LABELS)
        self._series = functools.cache(self._open_series)
        collectors: list[Collector] = [self._started, self._retried, self._snoozed, self._ended, self._run, self._wait]
        with contextlib.ExitStack() as undo:
            if client is not None:
                collectors.append(undo.enter_context(contextlib.closing(StoredGauges(client))))
            for collector in collectors:
                self.registry.register(collector)
                if registry is not None:
                    undo.callback(registry.unregister, collector)
            if port is not None:
                self.port = undo.enter_context(serving(self.registry, host, port))
            self._undo = undo.pop_all()

    def on_event(self, event: JobEvent) -> None:
        with self._lock:
            queue = self._queues.admit(event.queue)
            counters, wait, run = self._series(queue, self._names.admit(event.name, within=queue))
        if event.status in counters:
            counters[event.status].inc()
        if event.waited is not None:
            wait.observe(event.waited)
        if event.duration is not None:
            run.observe(event.duration)
        with self._lock:
            self.events += 1

    def close(self) -> None:
        """Stop serving, and take the metrics out of a registry that was given."""
        self._undo.close()

    def _open_series(self, *labels: str) -> "tuple[dict[JobStatus, Counter], Histogram, Histogram]":
        """Start all of a name's series at 0, since `increase()` misses the first step of one that starts at 1."""
        counters = {status: self._ended.labels(*labels, status.value) for status in JobStatus if status.finished}
        counters[JobStatus.RUNNING] = self._started.labels(*labels)
        counters[JobStatus.RETRYING] = counters[JobStatus.REQUEUED] = self._retried.labels(*labels)
        counters[JobStatus.SNOOZED] = self._snoozed.labels(*labels)
        return counters, self._wait.labels(*labels), self._run.labels(*labels)


@contextlib.contextmanager
def serving(registry: "CollectorRegistry", host: str, port: int) -> Iterator[int]:
    """Serve a registry over HTTP, and give the port."""
    from prometheus_client import start_http_server

    if type(port) is not int or not 0 <= port <= 65535:
        raise ValueError(f"port must be a whole number from 0 to 65535, not {port!r}")
    try:
        server, thread = start_http_server(port, label(host, "host"), registry)
    except OSError as error:
        raise ValueError(f"cannot serve metrics on port {port} of {host!r}: {error.strerror}") from error
    log.info("serving metrics on port %d of %s", server.server_port, host)
    try:
        yield server.server_port
    finally:
        server.shutdown()
        thread.join()
        server.server_close()


_sharing = threading.Lock()
_shared: dict[str, tuple[PrometheusObserver, set[object]]] = {}


@functools.wraps(PrometheusObserver, updated=())  # a configuration is checked against this signature
def shared_observer(**options: Any) -> PrometheusObserver:
    """Build a queue's observer. Those with one port or registry keep the same metrics, until the last is closed."""
    if not options.get("port") and options.get("registry") is None:
        return PrometheusObserver(**options)
    key = repr(sorted((name, value if isinstance(value, str | int) else id(value)) for name, value in options.items()))
    with _sharing:
        if key not in _shared:
            _shared[key] = PrometheusObserver(**options), set()
        original, users = _shared[key]
        users.add(user := object())

    def leave() -> None:
        with _sharing:
            users.remove(user)
            if not users:
                del _shared[key]
                original.close()

    observer = copy.copy(original)
    observer._undo = contextlib.ExitStack()
    observer._undo.callback(leave)
    return observer
