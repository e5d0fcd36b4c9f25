"""The loop's side of a worker: it gives leased jobs to the dispatcher, and turns their outcomes into reports."""

import json
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from tplqueue._client.io_threads import IoThreads
from tplqueue._dispatch.dispatcher import Dispatcher
from tplqueue._dispatch.source import Body, Failed, Outcome, Succeeded
from tplqueue._graph.expand import returned_graph
from tplqueue._graph.node import Node
from tplqueue._graph.rules import USER_ERRORS
from tplqueue._ledger.encoding import is_large, pack, refuse_owned, storable_jobs, within_limit
from tplqueue._ledger.reports import Report, ReportKind
from tplqueue._ledger.results import encode_result, item_type
from tplqueue._observe.events import Progress
from tplqueue._plugins.kernel import Kernel, registry_of
from tplqueue._worker.leases import Lease
from tplqueue._worker.loader import Loader
from tplqueue.contracts.retry import RetryPolicy
from tplqueue.contracts.rows import Stage
from tplqueue.contracts.status import NEW

_LONGEST_WAIT = 0.5


class JobSource:
    """The dispatcher's source for stored jobs, and all that the loop and the poller's thread share.

    The two meet only in deques and sets, whose single operations are atomic: whoever pops a lease from `buffer` has it.
    """

    def __init__(
        self,
        dispatcher: Dispatcher,
        kernel: Kernel,
        loader: Loader,
        io: IoThreads,
        lease: float,
        on_fault: Callable[[BaseException], None],
    ) -> None:
        self.buffer: deque[Lease] = deque()
        """The leased jobs that wait for a slot."""
        self.reports: deque[tuple[Lease, Report]] = deque()
        self.doomed: set[str] = set()
        """Runs that were cancelled here, though the cache may not know it yet."""
        self.cancels: deque[str] = deque()
        self.packing: set[Lease] = set()
        """The jobs whose returned graphs are being encoded, away from the loop."""
        self.retried = self.has_progress = False
        self.longest_wait = min(_LONGEST_WAIT, lease / 3)
        """How long a leased job may wait for a slot before it is handed back."""
        self.crashed = on_fault
        self.torn_down: Callable[[], object] = lambda: False
        """Whether the loop is cancelling all its tasks, as `asyncio.run` does at its end."""
        self.signal = threading.Event()
        self._dispatcher = dispatcher
        self._kernel = kernel
        self._loader = loader
        self._io = io

    def wake(self) -> None:
        """Have the poller look for work."""
        if not self.signal.is_set():
            self.signal.set()

    def take(self) -> Lease | None:
        while True:
            try:
                lease = self.buffer.popleft()
            except IndexError:
                return None
            stale = time.monotonic() - lease.granted > self.longest_wait
            if not (stale or lease.owner.cancelled or lease.root_id in self.doomed):
                return lease
            self.hand_back(lease)

    async def fetch(self, lease: Lease) -> None:
        await self._loader.fetch(lease, lambda: not self._dispatcher.paused)

    def bind(self, lease: Lease) -> Body:
        """Decode afresh for each attempt, so that none sees what another did to the payload."""
        if (error := lease.read_error) is not None:
            lease.read_error = None
            raise error
        registry, row = registry_of(self._kernel), lease.row
        handler = registry.handlers.values[row.payload_id]
        serializer = self._kernel.serializer(row.serializer)
        payload = serializer.loads(lease.payload or b"", registry.payloads.values[row.payload_id])
        inputs = None if handler.inputs is None else self._decode_inputs(lease, item_type(handler.inputs.annotation))
        return self._dispatcher.binder.bind_handler(handler, lease.options, payload, inputs)

    def _decode_inputs(self, lease: Lease, expected: Any) -> list[Any]:
        return [
            given.result(self._kernel, {}, expected) if given.row.stage is Stage.SUCCEEDED else given.failure()
            for given in lease.inputs or ()
        ]

    def policy(self, lease: Lease) -> RetryPolicy | None:
        handlers = registry_of(self._kernel).handlers.values[lease.row.payload_id].options.get("retry")
        return self._dispatcher.binder.policy(lease.options.get("retry"), lease.options.get("run_retry"), handlers)

    def progressed(self, lease: Lease, progress: Progress) -> None:
        lease.progress = json.dumps([progress.done, progress.total])
        if not self.has_progress:
            self.has_progress = True
            self.wake()

    def end(self, lease: Lease, outcome: Outcome) -> None:
        if type(outcome) is Succeeded:
            lease.charged = lease.attempts
            if outcome.value is not None and is_large([outcome.value]):
                self.packing.add(lease)
                self._io.submit(self._succeeded, lease, outcome).add_done_callback(lambda _: self._packed(lease))
            else:
                self._succeeded(lease, outcome)
        elif type(outcome) is Failed and not self._is_not_its_fault(outcome):
            lease.charged = lease.attempts
            self._failed(lease, outcome)
        else:  # whether its run was cancelled, its lease lost or its queue closed, the ledger knows what follows
            self.hand_back(lease, outcome.duration)

    def _is_not_its_fault(self, outcome: Failed) -> bool:
        """Whether a job has failed only because the program is ending."""
        return outcome.retry_in is None and bool(isinstance(outcome.error, KeyboardInterrupt) or self.torn_down())

    def _packed(self, lease: Lease) -> None:
        self.packing.discard(lease)
        self.wake()

    def _succeeded(self, lease: Lease, outcome: Succeeded) -> None:
        try:
            self._send(lease, self._success(lease, outcome))
        except USER_ERRORS as error:
            self._failed(lease, Failed(error, outcome.duration))

    def _success(self, lease: Lease, outcome: Succeeded) -> Report:
        if outcome.value is not None and (graph := returned_graph(outcome.value)) is not None:
            return self._replacement(lease, graph, outcome.duration)
        report = lease.report(ReportKind.SUCCEEDED, outcome.duration)
        data, report.result_of = encode_result(outcome.value, lease.row, self._kernel)
        report.data = data and within_limit(data, "result", lease.name)
        return report

    def _replacement(self, lease: Lease, graph: Node, duration: float) -> Report:
        if graph.status is not NEW:
            refuse_owned(graph)
        inherited = {name: value for name, value in lease.options.items() if name in ("headers", "run_retry")}
        report = lease.report(ReportKind.REPLACED, duration)
        report.graph = pack(storable_jobs(graph), self._kernel, lease.row.serializer, inherited, graph.options)
        return report

    def _failed(self, lease: Lease, outcome: Failed) -> None:
        if outcome.keeps_slot:
            self.retried = True
            self.wake()
            return
        if outcome.retry_in is None:
            self._dispatcher.log_failure(lease, outcome.error)
        report = lease.report(ReportKind.FAILED if outcome.retry_in is None else ReportKind.REQUEUED, outcome.duration)
        report.delay = outcome.retry_in or 0.0
        self._send(lease, report.with_error(outcome.error))

    def hand_back(self, lease: Lease, duration: float | None = None) -> None:
        """Give up a lease, with nothing charged for an attempt that has begun."""
        report = lease.report(ReportKind.HANDED_BACK, duration)
        report.false_start = lease.claimed_alone and lease.attempts == lease.row.attempts
        self._send(lease, report)

    def _send(self, lease: Lease, report: Report) -> None:
        lease.payload = lease.inputs = None
        self.reports.append((lease, report))
        self.wake()

    def cancel_run(self, run_id: str) -> None:
        """Stop a run's jobs here at once, and have the poller record it. From any thread."""
        self.doomed.add(run_id)
        self.cancels.append(run_id)
        for lease in list(self._dispatcher.active):
            if lease.root_id == run_id:
                self.call_off(lease)
        self.wake()

    def call_off(self, lease: Lease) -> None:
        """Stop a job that is held here, whether or not it has started. From any thread."""
        if not lease.owner.cancelled:
            lease.owner.cancelled = True
            self._dispatcher.call_soon(self._interrupt, lease)

    def _interrupt(self, lease: Lease) -> None:
        if (attempt := self._dispatcher.active.get(lease)) is not None:
            attempt.interrupt()
