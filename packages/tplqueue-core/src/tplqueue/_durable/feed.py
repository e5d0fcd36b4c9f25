"""The loop's side of a worker: it takes leased jobs, and turns their outcomes into reports."""

import asyncio
import json
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from tplqueue._dispatch.dispatcher import Dispatcher
from tplqueue._durable.leases import Lease, LeasedJob
from tplqueue._durable.outcomes import Outcome, pack_error
from tplqueue._durable.packing import options_of, pack, refuse_owned, storable_jobs, within_limit
from tplqueue._durable.reports import News, Report
from tplqueue._durable.results import encode_result
from tplqueue._graph.expand import returned_graph
from tplqueue._graph.job import Job
from tplqueue._graph.rules import USER_ERRORS
from tplqueue._observe.events import Progress
from tplqueue._observe.gil import make_way
from tplqueue.contracts.errors import CacheUnavailable
from tplqueue.contracts.rows import JobRow
from tplqueue.contracts.status import JobStatus

_LONGEST_WAIT = 0.5
_SUCCEEDED = News.SUCCEEDED


class Feed:
    """The dispatcher's source for stored jobs, and all that the loop and the cache thread share.

    The two meet only in deques and sets, whose single operations are atomic: whoever pops a lease from `buffer` has it.
    """

    def __init__(
        self,
        dispatcher: Dispatcher,
        lease: float,
        on_fault: Callable[[BaseException], None],
        read_inputs: Callable[[JobRow], Awaitable[list[Outcome]]],
    ) -> None:
        self._read_inputs = read_inputs
        self.buffer: deque[Lease] = deque()
        self.reports: deque[tuple[Lease, Report]] = deque()
        self.doomed: set[str] = set()
        """Runs that were cancelled here, though the cache may not know it yet."""
        self.cancels: deque[str] = deque()
        self.retried = self.has_progress = False
        self.longest_wait = min(_LONGEST_WAIT, lease / 3)
        """How long a leased job may wait for a slot before it is handed back."""
        self.crashed = on_fault
        self.torn_down: Callable[[], object] = lambda: False
        """Whether the loop is cancelling all its tasks, as `asyncio.run` does at its end."""
        self.signal = threading.Event()
        self._dispatcher = dispatcher

    def wake(self) -> None:
        """Have the cache thread look for work."""
        if not self.signal.is_set():
            self.signal.set()

    def take(self) -> LeasedJob | None:
        while True:
            try:
                lease = self.buffer.popleft()
            except IndexError:
                return None
            if lease._cancelled or lease.id in self.doomed or time.monotonic() - lease.granted > self.longest_wait:
                self.hand_back(lease)
            else:
                job = lease.job = LeasedJob(lease, self._dispatcher.settings.kernel)
                return job

    def fetch(self, job: Any) -> Awaitable[None] | None:
        lease: Lease = job._owner
        wanted = lease.inputs is None and self._dispatcher.settings.handler(job).inputs is not None
        return self._fetch_inputs(lease) if wanted else None

    async def _fetch_inputs(self, lease: Lease) -> None:
        while lease.inputs is None and not self._dispatcher.paused:
            try:
                lease.inputs = await self._read_inputs(lease.row)
            except CacheUnavailable:  # which the cache thread reports
                await asyncio.sleep(self.longest_wait / 5)

    def _send(self, lease: Lease, report: Report) -> None:
        lease.job = lease.inputs = None
        self.reports.append((lease, report))
        self.wake()

    def _charged(self, job: Job[Any], news: News, duration: float | None) -> Report:
        lease: Lease = job._owner
        lease.attempts = job._attempt
        return lease.report(news, duration)

    def succeeded(self, job: Any, value: Any, duration: float) -> None:
        report = self._charged(job, _SUCCEEDED, duration)
        try:
            if value is not None and (graph := returned_graph(value)) is not None:
                self._pack_graph(job, graph, report)
            else:
                data, report.result_of = encode_result(value, report.row, job._kernel)
                report.data = data and within_limit(data, "result", job.name)
        except USER_ERRORS as error:
            self.failed(job, error, duration)
        else:
            self._send(job._owner, report)

    def _pack_graph(self, job: LeasedJob, graph: Job[Any], report: Report) -> None:
        if graph._status is not JobStatus.NEW:
            refuse_owned(graph)
        own = options_of(report.row)
        inherited: dict[str, Any] = {option: own[option] for option in ("headers", "run_retry") if option in own}
        report.graph = pack(storable_jobs(graph), job._kernel, report.row.serializer, inherited, graph._options)
        report.news = News.REPLACED

    def failed(self, job: Job[Any], error: BaseException, duration: float | None) -> None:
        if isinstance(error, KeyboardInterrupt) or self.torn_down():  # the program is ending; the job is not at fault
            self.cancelled(job, duration)
            return
        self._dispatcher.log_failure(job, error)
        self._send(job._owner, with_error(self._charged(job, News.FAILED, duration), error))

    def requeued(self, job: Job[Any], delay: float, error: BaseException, duration: float | None) -> None:
        report = with_error(self._charged(job, News.REQUEUED, duration), error)
        report.delay = delay
        self._send(job._owner, report)

    def cancelled(self, job: Job[Any], duration: float | None) -> None:
        # Whether its run was cancelled, its lease lost or its queue closed, the ledger knows what follows.
        self._send(job._owner, job._owner.report(News.HANDED_BACK, duration))

    def put_back(self, job: Job[Any]) -> None:
        self.hand_back(job._owner)

    def hand_back(self, lease: Lease) -> None:
        """Give up a lease whose next attempt has not begun."""
        report = lease.report(News.HANDED_BACK)
        report.false_start = lease.claimed_alone and lease.attempts == lease.row.attempts
        self._send(lease, report)

    def retrying(self, job: Job[Any]) -> None:
        job._owner.attempts = job._attempt
        self.retried = True
        self.wake()

    def progressed(self, job: Job[Any], progress: Progress) -> None:
        job._owner.progress = json.dumps([progress.done, progress.total])
        if not self.has_progress:
            self.has_progress = True
            self.wake()

    def make_way(self) -> None:
        make_way()  # for the cache thread

    def cancel_run(self, run_id: str) -> None:
        """Stop a run's jobs here at once, and have the cache thread record it. From any thread."""
        self.doomed.add(run_id)
        self.cancels.append(run_id)
        for job in list(self._dispatcher.active):
            if job._owner.id == run_id:
                self.call_off(job._owner)
        self.wake()

    def call_off(self, lease: Lease) -> None:
        """Stop a job that is held here, whether or not it has started. From any thread."""
        if not lease._cancelled:
            lease._cancelled = True
            self._dispatcher.call_soon(self._interrupt, lease)

    def _interrupt(self, lease: Lease) -> None:
        if lease.job is not None and (attempt := self._dispatcher.active.get(lease.job)) is not None:
            attempt.interrupt()


def with_error(report: Report, error: BaseException) -> Report:
    """Attach an exception to a report, as itself and as bytes."""
    report.error, report.data = error, pack_error(report.row, error)
    return report
