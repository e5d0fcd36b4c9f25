"""Prometheus gauges of a stored queue, which neither load the cache nor depend on it to answer a scrape."""

import logging
import math
import threading
from collections.abc import Iterator
from datetime import datetime
from time import monotonic
from typing import Protocol

from prometheus_client.core import GaugeMetricFamily

from tplqueue import CacheError, CacheStatistics, Concurrency
from tplqueue_adapters.caches import without_migrating

_FRESH = 10.0  # seconds for which a reading serves every scrape
_REST = 20  # a slow reading serves for this many times as long as it took
_STALEST = 60.0  # but for no more seconds than this
_PATIENCE = 1.0  # seconds that a scrape waits for a reading
_STUCK = 30.0  # seconds after which a reading that is still under way counts as failed

log = logging.getLogger("tplqueue.metrics")


class Readable(Protocol):
    """The part of a `Client` that the gauges use."""

    @property
    def queue(self) -> str: ...
    def statistics(self) -> CacheStatistics: ...
    def now(self) -> datetime: ...


class StoredGauges:
    """A collector that reads the cache only when scraped, on one thread at a time."""

    def __init__(self, client: Readable) -> None:
        self._client = client
        self._reading: tuple[CacheStatistics, float] | None = None
        self._reader: threading.Thread | None = None
        self._began = self._due = -math.inf
        self._lock = threading.Lock()

    def describe(self) -> list[GaugeMetricFamily]:
        return []  # or a registry may call collect() to learn the names

    def collect(self) -> Iterator[GaugeMetricFamily]:
        reading = self._latest()
        yield self._gauge("cache_up", "Whether the cache could be read.", reading is not None)
        if reading is None:
            return
        counts, oldest = reading
        jobs = GaugeMetricFamily("tplqueue_stored_jobs", "Unfinished jobs.", labels=["queue", "state"])
        for state, count in {"waiting": counts.waiting, "ready": counts.ready, "running": counts.running}.items():
            jobs.add_metric([self._client.queue, state], count)
        yield jobs
        yield self._gauge("stored_runs", "Unfinished runs.", counts.runs)
        yield self._gauge("unhandled_jobs", "Ready jobs that no live worker handles.", sum(counts.unhandled.values()))
        yield self._gauge("dead_letters", "Failed runs that wait for a retry or a drop.", counts.dead_letters)
        yield self._gauge("oldest_ready_job_age_seconds", "Age of the oldest job that is next in line.", oldest)
        yield self._gauge("workers", "Live workers.", len(counts.workers))
        yield from self._flow_control(counts)
        stuck = sum(len(worker.stuck) for worker in counts.workers)
        yield self._gauge("stuck_jobs", "Jobs that have timed out or been cancelled, and have not returned.", stuck)

    def _flow_control(self, counts: CacheStatistics) -> Iterator[GaugeMetricFamily]:
        yield self._gauge("queue_paused", "Whether the whole queue is paused.", counts.queue_paused)
        paused = dict.fromkeys(counts.paused_payloads, 1)
        yield self._gauges("payload_paused", "1 for each paused payload id.", "payload_id", paused)
        waiting = {each.limit.name: each.waiting for each in counts.limits}
        yield self._gauges("limit_waiting_jobs", "Ready jobs that a limit holds back.", "limit", waiting)
        held = {each.limit.name: each.running for each in counts.limits if isinstance(each.limit, Concurrency)}
        yield self._gauges("limit_running_jobs", "Jobs of all queues that hold a limit's permits.", "limit", held)

    def _gauges(self, name: str, meaning: str, label: str, values: dict[str, int]) -> GaugeMetricFamily:
        gauges = GaugeMetricFamily(f"tplqueue_{name}", meaning, labels=["queue", label])
        for key, value in values.items():
            gauges.add_metric([self._client.queue, key], value)
        return gauges

    def close(self) -> None:
        """Read no more, since that would connect a closed client again."""
        with self._lock:
            self._due = math.inf
        if self._reader is not None:
            self._reader.join(_PATIENCE)

    def _gauge(self, name: str, meaning: str, value: float) -> GaugeMetricFamily:
        gauge = GaugeMetricFamily(f"tplqueue_{name}", meaning, labels=["queue"])
        gauge.add_metric([self._client.queue], value)
        return gauge

    def _latest(self) -> tuple[CacheStatistics, float] | None:
        with self._lock:
            if monotonic() >= self._due and not (self._reader and self._reader.is_alive()):
                self._began = monotonic()
                self._reader = threading.Thread(target=self._read, name="tplqueue-metrics", daemon=True)
                self._reader.start()
            reader, began = self._reader, self._began
        if reader is not None:
            reader.join(max(0, began + _PATIENCE - monotonic()))
            if reader.is_alive() and monotonic() - began > _STUCK:
                return None
        return self._reading

    @without_migrating()
    def _read(self) -> None:
        reading, rest = None, _FRESH
        try:
            counts, now = self._client.statistics(), self._client.now()
            reading = counts, max(0, (now - (counts.oldest_ready or now)).total_seconds())
            rest = max(_FRESH, min(_REST * (monotonic() - self._began), _STALEST))
        except CacheError as error:
            log.warning("cannot read the cache for the metrics: %s", error)
        finally:
            with self._lock:
                self._reading, self._due = reading, max(self._due, monotonic() + rest)
