"""The thread that runs a worker's transactions, and lives through outages."""

import contextlib
import math
import random
import threading
import time
from collections.abc import Callable, Sequence
from contextvars import Context
from typing import Protocol

import attrs

from tplqueue._client.store import Store
from tplqueue._dispatch.dispatcher import Dispatcher
from tplqueue._ledger.lease_terms import new_token
from tplqueue._ledger.outcomes import name_of
from tplqueue._ledger.ready import Turns
from tplqueue._ledger.reports import Report, ReportKind
from tplqueue._ledger.selection import Demand
from tplqueue._ledger.transitions import Ledger
from tplqueue._worker.agenda import Agenda, Load, Plan
from tplqueue._worker.heartbeat import Heartbeat
from tplqueue._worker.holdings import Holdings
from tplqueue._worker.job_source import JobSource
from tplqueue._worker.leases import Lease
from tplqueue._worker.loader import Loader
from tplqueue._worker.options import WorkerOptions
from tplqueue._worker.transaction import Request, Response, transact, went_through
from tplqueue._worker.watchdog import Watchdog
from tplqueue.contracts.errors import CacheUnavailable, Conflict, SerializationError
from tplqueue.contracts.rows import JobRow

_TICK = 0.25
_LINGER = 0.01
_RESERVE_AHEAD = 0.03  # seconds of a rate's starts that one commit may reserve
_PASSING = (CacheUnavailable, MemoryError)  # a job that takes all the memory soon fails, and gives it back


class Follower(Protocol):
    """What is told of a worker's transactions, on the poller's thread."""

    def committing(self, reports: Sequence[Report], /) -> None: ...
    def committed(self, ledger: Ledger, accepted: Sequence[Report], leased: Sequence[JobRow], /) -> None: ...
    def oldest_unread(self) -> float:
        """Return when the first run ended whose outcome it has yet to read. Retention must spare that."""


@attrs.frozen
class _Cycle:
    plan: Plan
    load: Load
    planned_at: float
    request: Request


class Poller:
    """Works on a thread of its own, so that a blocked event loop cannot cost a lease."""

    def __init__(
        self,
        store: Store,
        dispatcher: Dispatcher,
        source: JobSource,
        loader: Loader,
        follower: Follower,
        options: WorkerOptions,
    ) -> None:
        self.context: Context | None = None
        """What jobs run in. It is set while the worker may lease."""
        self.has_expiring = False
        """Whether this process has enqueued a run that can expire."""
        self.thread = threading.Thread(target=self._run, name=f"tplqueue-{dispatcher.name}-cache", daemon=True)
        self.holdings = Holdings(dispatcher, source, loader.prefetch, options.lease)
        self._store = store
        self._dispatcher = dispatcher
        self._source = source
        self._loader = loader
        self._follower = follower
        self._options = options
        self._agenda = Agenda()
        self._watchdog = Watchdog(dispatcher)
        self._heartbeat = Heartbeat(store, source, dispatcher.slots, options)
        self._doubt: tuple[_Cycle, Response] | None = None  # its commit raised, and may have gone through
        self._hinted = self._left_none = False
        self._turns: Turns = {}
        self._groups_may_wait = True  # they are looked for with the timers, and for as long as any are found
        self._limits_rest_until = -math.inf
        self._safe_until = 0.0
        self._give_up_at: Callable[[], float] | None = None

    def hint(self) -> None:
        """Note, from any thread, that the cache may have changed."""
        self._hinted = True
        self._source.wake()

    def stop(self, give_up_at: Callable[[], float]) -> None:
        """End the thread once all is recorded, or at `give_up_at()` if the cache cannot be reached."""
        self._give_up_at = give_up_at
        self._source.wake()

    def _run(self) -> None:
        try:
            with contextlib.ExitStack() as watching:
                self._serve(watching.enter_context)
            with contextlib.suppress(CacheUnavailable):  # the record then expires by itself
                if not self.holdings.unsent:
                    self._heartbeat.sign_off()
        except BaseException as fault:
            self._dispatcher.call_soon(self._source.crashed, fault)

    def _serve(self, hold: Callable[[contextlib.AbstractContextManager[object]], object]) -> None:
        log, source, unsent = self._dispatcher.log, self._source, self.holdings.unsent
        failures, watching = 0, False
        while True:
            source.signal.clear()
            stopping = self._give_up_at is not None
            try:
                if self.context is not None and not (watching or stopping):
                    hold(self._store.opened().watch(self._store.queue, self.hint))
                    watching = True
                wake_at = self._step(time.monotonic())
            except _PASSING as error:
                if self._give_up_at is not None and time.monotonic() > self._give_up_at():
                    log.error("closing with %d outcomes unrecorded, whose jobs will run again", len(unsent))
                    return
                if failures % 60 == 0:
                    log.warning("the cache is unavailable, and will be tried again: %s", str(error) or repr(error))
                failures += 1
                self._agenda = self._agenda.after_trouble()
                # Short enough to renew within the notice that other workers give after an outage.
                time.sleep(min(0.01 * 2 ** min(failures, 10), 1, self._options.lease / 10) * random.uniform(0.5, 1))
                continue
            if failures:
                log.warning("the cache is available again")
                failures = 0
            if stopping and not (
                unsent
                or source.reports
                or source.buffer
                or source.reserved
                or source.cancels
                or source.wakes
                or source.packing
            ):
                return
            source.signal.wait(None if wake_at == math.inf else max(0, min(wake_at - time.monotonic(), 3600)))
            self._linger()

    def _linger(self) -> None:
        """Let more outcomes share the next commit, while there are plenty of tiny jobs to go on with."""
        until = time.monotonic() + _LINGER
        while (now := time.monotonic()) < until and self.holdings.prefetch.has_plenty(len(self._source.buffer), now):
            time.sleep(_LINGER / 5)

    def _step(self, now: float) -> float:
        """Do what is due, and return when to come back unasked."""
        active = self.context is not None and not self._dispatcher.paused
        if self._doubt is not None:
            self._clear_doubt(*self._doubt)
        if active and not self._heartbeat.has_begun:
            # Before the first lease, or a job that takes the GIL at once would catch this write with SQLite's lock.
            self._heartbeat.run(now, self._follower.oldest_unread())
        self.holdings.gather(active, now)
        if self._hinted:
            self._hinted, self._agenda = False, self._agenda.after_hint(now)
        load = self._load(active, now)
        plan = self._agenda.plan(load, now)
        if plan.timers:  # jobs may have come, even if there is no room for them now
            self._groups_may_wait, self._left_none = True, False
        if plan.timers or (load.has_news and not plan.lease):  # an outcome may free a permit or make a job ready
            self._limits_rest_until = -math.inf
        if load.has_news or plan != Plan():
            self._carry_out(_Cycle(plan, load, now, self._request(plan, now)))
        beats = self._heartbeat.has_begun and self._give_up_at is None  # one that has only ever produced is no worker
        if beats and now >= self._heartbeat.due:
            self._heartbeat.run(now, self._follower.oldest_unread(), paused=not active)
        times = [self._agenda.next_due(self._load(active, now)), self._heartbeat.due if beats else math.inf]
        if self.holdings.held:
            self._watchdog.ping()
            times += [now + min(_TICK, self._source.longest_wait), self.holdings.quarantine.until]
        elif active and self._watchdog.silence(now):
            times.append(now + _TICK)
        return min(times)

    def _load(self, active: bool, now: float) -> Load:
        keeps_time = (self.context is not None or self.has_expiring) and self._give_up_at is None
        return self.holdings.load(active, keeps_time, self._watchdog.silence(now) > self._source.longest_wait, now)

    def _request(self, plan: Plan, now: float) -> Request:
        holdings = self.holdings
        reports = [*holdings.unsent.values(), *(holdings.renewals(plan.progress) if plan.renew else ())]
        request = Request(
            self._store.queue,
            reports,
            holdings.cancels,
            holdings.wakes,
            timers=plan.timers,
            takeovers=plan.takeovers,
            pauses=self._source.intake.pauses,
        )
        if plan.check:
            request.checks = holdings.to_check(now)
        if plan.lease:
            worker_id, commit = self._store.identity.id, holdings.prefetch.commit
            request.token, request.lease = new_token(worker_id), self._options.lease
            request.demand = Demand(
                worker_id=worker_id,
                most=plan.lease,
                free_slots=self._dispatcher.slots - len(holdings.held),
                payload_ids=self._source.intake.by_limits(),
                turns=self._turns,
                grouped=self._groups_may_wait,
                limits_rest=now < self._limits_rest_until,
                expects_none=self._left_none,
                suspects=holdings.quarantine.takes_suspects(bool(holdings.held), now),
                lead=commit,  # nearly all of it may be still to come, and a start within it would be missed every time
                window=max(_RESERVE_AHEAD, 2 * commit),
            )
        return request

    def _carry_out(self, cycle: _Cycle) -> None:
        try:
            response = self._commit(cycle.request, cycle)
        except _PASSING:
            raise
        except Exception:
            if not self.holdings.unsent:
                raise
            self._doubt, self._agenda = None, self._agenda.after_trouble()
            self._record_one_by_one()
        else:
            self._conclude(cycle, response)

    def _commit(self, request: Request, cycle: _Cycle | None = None) -> Response:
        self._follower.committing(request.reports)
        began, lease = time.monotonic(), self._options.lease
        try:
            with self._store.transaction() as transaction:
                response = transact(transaction, request)
                self._safe_until = max(began + lease, time.monotonic() + lease / 3)
                self._doubt = None if cycle is None else (cycle, response)
        except Conflict:
            self._doubt = None
            return self._commit(request, cycle)
        self._doubt = None
        self._publish(request, response)
        return response

    def _clear_doubt(self, cycle: _Cycle, response: Response) -> None:
        """Take a commit whose answer was lost as one that answered late, or its leases would have to run out."""
        with self._store.transaction() as transaction:
            committed = went_through(transaction, response)
        self._doubt = None
        if committed:
            self._publish(cycle.request, response)
            self._conclude(cycle, response)
            self._agenda = self._agenda.after_trouble()

    def _publish(self, request: Request, response: Response) -> None:
        log, lost = self._dispatcher.log, set(map(id, response.lost))
        accepted = [report for report in request.reports if id(report.row) not in lost] if lost else request.reports
        self._follower.committed(response.ledger, accepted, response.selection.rows)
        for key, error in response.ledger.errors.items():
            row = response.ledger.rows[key]
            log.error("job %r (%s) failed", name_of(row), row.id, exc_info=error)
        for row in response.lost:
            log.warning("the lease on job %r (%s) was lost to another worker", name_of(row), row.id)
        self.holdings.call_off(response.lost, response.cancelled)
        if response.woken:
            self._dispatcher.call_soon(self._source.end_back_offs, response.woken)

    def _conclude(self, cycle: _Cycle, response: Response) -> None:
        context, now, selection, intake = (
            self.context or Context(),
            time.time(),
            response.selection,
            self._source.intake,
        )
        granted = [Lease(row, intake.limits[row.payload_id], context, now) for row in selection.rows]
        for lease in granted if selection.starts else ():
            if lease.id in selection.starts:
                lease.start_at = selection.starts[lease.id] + response.clock_offset
        intake.pauses = response.pauses
        if cycle.plan.lease:
            self._turns, self._groups_may_wait = selection.turns, selection.saw_groups
            self._left_none = selection.left_none
            if not selection.rested:
                self._limits_rest_until = selection.rest_until + response.clock_offset
        self._loader.read_ahead(granted, response.ledger, self._source.buffer)
        if granted:
            self.holdings.prefetch.observe_commit(time.monotonic() - cycle.planned_at)
        self.holdings.recorded(cycle.request.reports, granted, response.ledger.since_last_start, self._safe_until)
        next_timer = time.monotonic() + response.next_timer
        agenda = self._agenda.after(cycle.plan, cycle.load, len(granted), next_timer, cycle.planned_at, self._options)
        self._agenda = agenda.lease_by(selection.retry_at + response.clock_offset)
        for queue in selection.overdue:  # after a conflict, the next look finds it overdue still
            with contextlib.suppress(Conflict), self._store.transaction() as transaction:
                transact(transaction, Request(queue, timers=True))

    def _record_one_by_one(self) -> None:
        """Find the outcome that the cache refuses, and fail that job alone."""
        for lease, report in list(self.holdings.unsent.items()):
            try:
                self._commit(Request(self._store.queue, [report]))
            except _PASSING:
                raise
            except Exception as cause:
                error = SerializationError(f"the cache refused the outcome of job {lease.name!r}: {cause}")
                failure = Report(report.row, ReportKind.FAILED, report.attempts, None).with_error(error)
                self._commit(Request(self._store.queue, [failure]))
                self._dispatcher.log_failure(lease, error)
            del self.holdings.unsent[lease]
        self._source.wake()
