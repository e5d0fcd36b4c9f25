"""One set of Prometheus metrics for all of a worker's processes, past and present."""

import collections
import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from tplqueue import CacheQueue
from tplqueue_adapters._extras import needs_extra
from tplqueue_adapters.observers import PrometheusObserver
from tplqueue_adapters.observers._prometheus import serving
from tplqueue_adapters.observers._shared import OTHER, Names
from tplqueue_adapters.supervisor._messages import Counts
from tplqueue_adapters.supervisor._settings import Settings

if TYPE_CHECKING:
    from prometheus_client import Metric

    from tplqueue_adapters.observers._gauges import Readable, StoredGauges

_INTERVAL = 0.25
_LAST_REPORT = 2.0  # seconds that a process waits at its end for a supervisor that may be stopped


@contextlib.contextmanager
def counting(queues: Iterable[CacheQueue], settings: Settings, send: Callable[[Counts], None]) -> Iterator[None]:
    """In a process: count the queues' jobs, and send the counts from a thread, which alone may have to wait."""
    if not settings.metrics:
        yield
        return
    observer, over = PrometheusObserver(max_names=settings.max_names), threading.Event()
    for queue in queues:
        queue.subscribe(observer)

    def report() -> None:
        sent, is_last = None, False
        while not is_last:
            is_last = over.wait(_INTERVAL)
            if (events := observer.events) != sent:
                send(_counts(list(observer.registry.collect())))
                sent = events

    reporter = threading.Thread(target=report, name="tplqueue-counts", daemon=True)
    reporter.start()
    try:
        yield
    finally:
        over.set()
        reporter.join(_LAST_REPORT)


def _counts(families: "list[Metric]") -> Counts:
    samples = {
        (family.name, sample.name, tuple(sample.labels.items())): sample.value
        for family in families
        for sample in family.samples
        if not sample.name.endswith("_created")  # times, which do not add up
    }
    return Counts({family.name: (family.documentation, family.type) for family in families}, samples)


class Metrics:
    """Adds up what processes report, so that no counter falls when one is replaced, and serves it."""

    def __init__(self, settings: Settings) -> None:
        self._addresses = settings.metrics
        self._names = Names(settings.max_names)
        self._families: dict[str, tuple[str, str]] = {}
        self._totals: dict[tuple[str, str, tuple[tuple[str, str], ...]], float] = collections.defaultdict(float)
        self._gauges: dict[str, StoredGauges] = {}
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def served(self) -> Iterator[None]:
        """Listen on the addresses, if there are any."""
        with contextlib.ExitStack() as stack:
            for host, port in self._addresses:
                with needs_extra("prometheus", "Serving metrics"):
                    from prometheus_client import CollectorRegistry
                registry = CollectorRegistry()
                registry.register(self)
                stack.enter_context(serving(registry, host, port))
            yield
        for gauges in self._gauges.values():
            gauges.close()

    def watch(self, client: "Readable") -> None:
        """Add the gauges of a stored queue, once."""
        if self._addresses and client.queue not in self._gauges:
            from tplqueue_adapters.observers._gauges import StoredGauges

            self._gauges = self._gauges | {client.queue: StoredGauges(client)}

    def adder(self) -> Callable[[Counts], None]:
        """Return the function that takes one process's reports."""
        before = Counts({}, {})

        def add(counts: Counts) -> None:
            nonlocal before
            with self._lock:
                self._families |= counts.families
                for key, value in counts.samples.items():
                    family, sample, labels = key[0], key[1], dict(key[2])
                    if labels["name"] != OTHER:  # each new process may bring new names
                        labels["name"] = self._names.admit(labels["name"], within=labels["queue"])
                    self._totals[family, sample, tuple(labels.items())] += value - before.samples.get(key, 0)
            before = counts

        return add

    def collect(self) -> "Iterable[Metric]":
        """Answer a scrape."""
        from prometheus_client import Metric

        with self._lock:
            families = {name: Metric(name, *about) for name, about in self._families.items()}
            for (family, sample, labels), value in self._totals.items():
                families[family].add_sample(sample, dict(labels), value)
        for gauges in self._gauges.values():
            for gauge in gauges.collect():
                if families.setdefault(gauge.name, gauge) is not gauge:
                    families[gauge.name].samples += gauge.samples
        return families.values()
