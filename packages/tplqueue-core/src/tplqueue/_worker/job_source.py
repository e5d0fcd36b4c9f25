"""The loop's side of a worker: it gives leased jobs to the dispatcher, and turns their outcomes into reports."""

import asyncio
import contextlib
import json
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from contextvars import Context
from typing import Any

from tplqueue._client.io_threads import IoThreads
from tplqueue._dispatch.dispatcher import Dispatcher
from tplqueue._dispatch.source import Body, Failed, Outcome, Snoozed, Succeeded
from tplqueue._graph.expand import returned_graph
from tplqueue._graph.limits import Limit
from tplqueue._graph.node import Node
from tplqueue._graph.rules import USER_ERRORS, summary
from tplqueue._ledger.encoding import is_large, pack, refuse_owned, storable_jobs, within_limit
from tplqueue._ledger.notes import notes_of
from tplqueue._ledger.outcomes import unpack_error
from tplqueue._ledger.reports import Report, ReportKind
from tplqueue._ledger.results import encode_result, item_type
from tplqueue._observe.events import Progress
from tplqueue._plugins.kernel import Kernel, registry_of
from tplqueue._worker.intake import Intake
from tplqueue._worker.leases import Lease
from tplqueue._worker.loader import Loader
from tplqueue._worker.options import WorkerOptions
from tplqueue.contracts.errors import PermanentError, UnknownField
from tplqueue.contracts.retry import RetryPolicy
from tplqueue.contracts.rows import Stage
from tplqueue.contracts.status import NEW

_LONGEST_WAIT = 0.5
_LONGEST_MISSING = 1.0  # seconds for which a worker may miss every start of a rate, before it takes one late
_STUCK_AFTER = 1.0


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
        options: WorkerOptions,
        on_fault: Callable[[BaseException], None],
    ) -> None:
        self.intake = Intake(kernel, options.only, options.skip)
        self._monitor = options.monitor
        self.buffer: deque[Lease] = deque()
        """The leased jobs that wait for a slot."""
        self.reserved: deque[Lease] = deque()
        """Those that wait for the start which a rate has given them."""
        self._timer: asyncio.TimerHandle | None = None
        self._missing_since: dict[tuple[Limit, ...], float] = {}
        self._late: deque[str] = deque(maxlen=1000)
        self.reports: deque[tuple[Lease, Report]] = deque()
        self.doomed: set[str] = set()
        """Runs that were cancelled here, though the cache may not know it yet."""
        self.cancels: deque[str] = deque()
        self.wakes: deque[str] = deque()
        self.packing: set[Lease] = set()
        """The jobs whose returned graphs are being encoded, away from the loop."""
        self.retried = self.has_progress = False
        self.longest_wait = min(_LONGEST_WAIT, options.lease / 3)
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
                lease = (self.reserved and self._take_reserved()) or self.buffer.popleft()
            except IndexError:
                return None
            if self.may_start(lease, time.monotonic()):
                if self._missing_since:
                    self._missing_since.pop(lease.limits, None)
                return lease
            self.hand_back(lease)

    def _take_reserved(self) -> Lease | None:
        now = time.monotonic()
        with contextlib.suppress(IndexError, ValueError):  # the poller has just taken it back
            if ((first := self.reserved[0]).start_at or 0) > now:  # they are mostly in order
                first = min(list(self.reserved), key=lambda lease: lease.start_at or 0)
            if (wait := (first.start_at or 0) - now) <= 0:
                self.reserved.remove(first)
                return first
            if self._timer is not None:
                self._timer.cancel()
            self._timer = self._dispatcher.loop.call_later(wait, self._dispatcher.fill, context=Context())
        return None

    def may_start(self, lease: Lease, now: float) -> bool:
        """Whether a leased job that has no slot yet is still to get one."""
        if lease.owner.cancelled or lease.root_id in self.doomed or self.intake.refuses(lease.row.payload_id):
            return False
        if lease.start_at is None:
            return now - lease.granted <= self.longest_wait
        if lease.has_missed_its_start(now):
            # A loop that is always slow, as beside threads that compute, must not forfeit every start for ever.
            since = self._missing_since.setdefault(lease.limits, now)
            if now - since < _LONGEST_MISSING or now - lease.start_at > self.longest_wait:
                return False
        return now <= lease.safe_until

    async def fetch(self, lease: Lease) -> None:
        await self._loader.fetch(lease, lambda: not self._dispatcher.paused)
        # A job whose data always takes long to read must not forfeit its start for ever.
        late = lease.has_missed_its_start(time.monotonic()) and lease.id not in self._late
        if late:
            self._late.append(lease.id)
        if late or self.intake.refuses(lease.row.payload_id):
            lease.owner.cancelled = True

    def bind(self, lease: Lease) -> Body:
        """Decode afresh for each attempt, so that none sees what another did to the payload."""
        registry, row = registry_of(self._kernel), lease.row
        handler = registry.handlers.values[row.payload_id]
        lease.timeout = lease.options.get("timeout") or handler.options.get("timeout") or self._dispatcher.timeout
        if lease.timeout is not None:
            lease.stop_by = time.monotonic() + lease.timeout
        if self._monitor is not None:
            self._monitor.started(lease.id, lease.name, lease.timeout)
        if (error := lease.error) is not None:
            lease.error = None
            raise error
        serializer = self._kernel.serializer(row.serializer)
        try:
            payload = serializer.loads(lease.payload or b"", registry.payloads.values[row.payload_id])
            inputs = (
                None if handler.inputs is None else self._decode_inputs(lease, item_type(handler.inputs.annotation))
            )
        except UnknownField:
            lease.is_unreadable = True
            raise
        return self._dispatcher.binder.bind_handler(handler, lease.options, payload, inputs)

    def _decode_inputs(self, lease: Lease, expected: Any) -> list[Any]:
        cause = [unpack_error(lease.options["failure"])] if "failure" in lease.options else []  # for a follow-up
        return cause + [
            given.result(self._kernel, {}, expected) if given.row.stage is Stage.SUCCEEDED else given.failure()
            for given in lease.inputs or ()
        ]

    def policy(self, lease: Lease) -> RetryPolicy | None:
        handlers = registry_of(self._kernel).handlers.values[lease.row.payload_id].options.get("retry")
        return self._dispatcher.binder.policy(lease.options.get("retry"), lease.options.get("run_retry"), handlers)

    def retimed(self, lease: Lease, timeout: float | None) -> None:
        now = time.monotonic()
        lease.timeout, lease.stop_by = timeout, now + (timeout or math.inf)
        if lease.owner.cancelled:  # asked last, since another thread may call it off meanwhile
            lease.stop_by = now
        if self._monitor is not None:
            self._monitor.retimed(lease.id, timeout)

    def progressed(self, lease: Lease, progress: Progress) -> None:
        lease.progress = json.dumps([progress.done, progress.total])
        if not self.has_progress:
            self.has_progress = True
            self.wake()

    def end(self, lease: Lease, outcome: Outcome) -> None:
        lease.stop_by = math.inf
        if type(outcome) is Succeeded:
            lease.charged = lease.attempts
            if outcome.value is not None and is_large([outcome.value]):
                self.packing.add(lease)
                self._io.submit(self._succeeded, lease, outcome).add_done_callback(lambda _: self._packed(lease))
            else:
                self._succeeded(lease, outcome)
        elif type(outcome) is Snoozed:
            lease.remember("snoozed", outcome.duration)
            report = lease.report(ReportKind.SNOOZED, outcome.duration)
            report.delay = outcome.delay
            self._send(lease, report)
        elif type(outcome) is Failed and lease.is_unreadable:
            if "unreadable_since" not in notes_of(lease.row):
                message = "job %r (%s) waits for a worker that can read it: %s"
                self._dispatcher.log.warning(message, lease.name, lease.id, outcome.error)
            self._send(lease, lease.report(ReportKind.UNREADABLE).with_error(outcome.error))
        elif type(outcome) is Failed and not self._is_excused(lease, outcome):
            self._failed(lease, outcome)
        elif type(outcome) is Failed and outcome.keeps_slot:
            self.call_off(lease)  # so that the next attempt never begins
        else:  # whether its run was cancelled, its lease lost or its queue closed, the ledger knows what follows
            self.hand_back(lease, outcome.duration)
        if self._monitor is not None:
            self._monitor.ended(lease.id)

    def _is_excused(self, lease: Lease, outcome: Failed) -> bool:
        """Whether an attempt has failed only because the program is ending, or its executor never started it."""
        error = outcome.error
        if isinstance(error, BrokenExecutor) and (executor := getattr(error, "executor", None)) is not None:
            if dropped := self.intake.note_broken(executor, summary(error)):
                self._dispatcher.log.error("no longer taking %s, until the worker restarts: %s", dropped, error)
            if not getattr(error, "started", True):
                return True
        if lease.has_overrun(outcome.duration) or isinstance(error, PermanentError):
            return False
        if self._monitor is not None and self._monitor.excuses_failures():
            return True
        return outcome.retry_in is None and bool(isinstance(error, KeyboardInterrupt) or self.torn_down())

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
        report.graph = pack(
            storable_jobs(graph),
            self._kernel,
            lease.row.serializer,
            inherited,
            {"group": lease.row.group} | graph.options,
        )
        return report

    def _failed(self, lease: Lease, outcome: Failed) -> None:
        lease.remember("failed", outcome.duration, outcome.error)
        lease.charged = lease.attempts
        if outcome.keeps_slot:
            self.retried = lease.lacks_data = True  # so that `fetch` looks for a pause before the next attempt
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
        if lease.has_overrun(duration):
            report.timed_out = f"job {lease.name!r} timed out after {lease.timeout:g} s"
        elif duration is not None:
            lease.remember("stopped", duration)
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

    def wake_run(self, run_id: str) -> None:
        """Have the poller wake a run. From any thread."""
        self.wakes.append(run_id)
        self.wake()

    def end_back_offs(self, woken: dict[str, float]) -> None:
        """End the waits of immediate retries, once for each wake."""
        for lease, attempt in self._dispatcher.active.items():
            if woken.get(lease.id, lease.woken) != lease.woken:
                lease.woken = woken[lease.id]
                attempt.wake()

    def call_off(self, lease: Lease) -> None:
        """Stop a job that is held here, whether or not it has started. From any thread."""
        if not lease.owner.cancelled:
            lease.owner.cancelled, lease.stop_by = True, min(lease.stop_by, time.monotonic())
            if self._monitor is not None:
                self._monitor.called_off(lease.id)
            self._dispatcher.call_soon(self._interrupt, lease)

    def stuck(self, now: float) -> list[str]:
        """Return the ids of the jobs that should have returned a while ago. From any thread."""
        return sorted(lease.id for lease in list(self._dispatcher.active) if now > lease.stop_by + _STUCK_AFTER)

    def _interrupt(self, lease: Lease) -> None:
        if (attempt := self._dispatcher.active.get(lease)) is not None:
            attempt.interrupt()
