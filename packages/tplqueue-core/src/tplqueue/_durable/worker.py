"""The cache thread: it decides when a cycle is needed and what goes into it, and lives through outages."""

import contextlib
import math
import random
import threading
import time
from collections.abc import Callable
from contextvars import Context

import attrs

from tplqueue._dispatch.dispatcher import Dispatcher
from tplqueue._durable.announcer import Announcer
from tplqueue._durable.client import Client
from tplqueue._durable.cycle import Request, Response, run_cycle, went_through
from tplqueue._durable.feed import Feed, with_error
from tplqueue._durable.housekeeping import Housekeeping
from tplqueue._durable.leases import Lease, LeasedJob
from tplqueue._durable.ledger import SUSPECT_LOSSES
from tplqueue._durable.outcomes import name_of
from tplqueue._durable.pacing import Pacing
from tplqueue._durable.quarantine import Quarantine
from tplqueue._durable.reports import News, Report
from tplqueue._durable.runs import Tracker
from tplqueue._durable.shortcut import Overtaken
from tplqueue._durable.watchdog import Watchdog
from tplqueue._graph.identity import new_id
from tplqueue.contracts.errors import CacheUnavailable, SerializationError
from tplqueue.contracts.rows import JobRow

_PROGRESS_INTERVAL = 1.0
_CHECK_INTERVAL = 0.05  # the least time between looks for cancellations, however many hints come
_SECOND_LOOK = 0.02  # after a hint that led to nothing: another worker may have had the rows locked
_TICK = 0.25
_LINGER = 0.01
_PASSING = (CacheUnavailable, MemoryError)  # a job that takes all the memory soon fails, and gives it back


@attrs.frozen
class Timing:
    """A cache queue's durations, in seconds."""

    lease: float
    pulse: float
    keep_finished: float | None


class Worker:
    """Runs a queue's cycles on a thread of its own, so that a blocked event loop cannot cost a lease."""

    def __init__(
        self, client: Client, dispatcher: Dispatcher, feed: Feed, tracker: Tracker, announcer: Announcer, timing: Timing
    ) -> None:
        self.context: Context | None = None
        """What jobs run in. It is set while the worker may lease."""
        self.thread = threading.Thread(target=self._run, name=f"tplqueue-{dispatcher.name}-cache", daemon=True)
        self._client = client
        self._dispatcher = dispatcher
        self._feed = feed
        self._tracker = tracker
        self._announcer = announcer
        self._timing = timing
        self._pacing = Pacing(dispatcher.slots)
        self._watchdog = Watchdog(dispatcher)
        self._housekeeping = Housekeeping(dispatcher.name, dispatcher.id, *attrs.astuple(timing))
        self._running: dict[Lease, None] = {}  # leased, with nothing reported yet
        self._unsent: dict[Lease, Report] = {}
        self._cancels: list[str] = []
        self._doubt: tuple[Request, Response] | None = None  # a cycle whose commit raised, and may have gone through
        self._quarantine = Quarantine(timing.lease)
        self._hinted = self._starved = False
        self._look_at = self._timers_at = self._check_at = self._renew_at = self._progress_at = self._checked_at = 0.0
        self._hinted_at = 0.0
        self._safe_until = 0.0  # before this, nobody can have reclaimed what the last cycle leased
        self._give_up_at: Callable[[], float] | None = None

    @property
    def holds_jobs(self) -> bool:
        """Whether jobs are leased here, so that the queue is known not to be empty."""
        return bool(self._running)

    def hint(self) -> None:
        """Note, from any thread, that the cache may have changed."""
        self._hinted = True
        self._feed.wake()

    def stop(self, give_up_at: Callable[[], float]) -> None:
        """End the thread once all is recorded, or at `give_up_at()` if the cache cannot be reached."""
        self._give_up_at = give_up_at
        self._feed.wake()

    def _run(self) -> None:
        try:
            with contextlib.ExitStack() as watching:
                self._serve(watching.enter_context)
            with contextlib.suppress(CacheUnavailable):  # the record then expires by itself
                if not self._unsent:
                    self._housekeeping.sign_off(self._client._cache)
        except BaseException as fault:
            self._dispatcher.call_soon(self._feed.crashed, fault)

    def _serve(self, hold: Callable[[contextlib.AbstractContextManager[object]], object]) -> None:
        log, signal = self._dispatcher.log, self._feed.signal
        failures, watching = 0, False
        while True:
            signal.clear()
            stopping = self._give_up_at is not None
            try:
                if self.context is not None and not (watching or stopping):
                    hold(self._client._opened().watch(self._dispatcher.name, self.hint))
                    watching = True
                wake_at = self._step(time.monotonic())
            except _PASSING as error:
                if self._give_up_at is not None and time.monotonic() > self._give_up_at():
                    log.error("closing with %d outcomes unrecorded, whose jobs will run again", len(self._unsent))
                    return
                if failures % 60 == 0:
                    log.warning("the cache is unavailable, and will be tried again: %s", str(error) or repr(error))
                failures += 1
                self._look_at = self._timers_at = self._renew_at = 0.0
                # Short enough to renew within the notice that other workers give after an outage.
                time.sleep(min(0.01 * 2 ** min(failures, 10), 1, self._timing.lease / 10) * random.uniform(0.5, 1))
                continue
            if failures:
                log.warning("the cache is available again")
                failures = 0
            if stopping and not (self._unsent or self._feed.reports or self._feed.buffer or self._feed.cancels):
                return
            signal.wait(None if wake_at == math.inf else max(0, min(wake_at - time.monotonic(), 3600)))
            self._linger()

    def _linger(self) -> None:
        until = time.monotonic() + _LINGER
        while (now := time.monotonic()) < until and self._pacing.has_plenty(len(self._feed.buffer), now):
            time.sleep(_LINGER / 5)

    def _step(self, now: float) -> float:
        """Run a cycle if there is any call for one, and return when to come back unasked."""
        feed = self._feed
        active = self.context is not None and not self._dispatcher.paused
        if self._doubt is not None:
            self._clear_doubt(*self._doubt, now)
        self._gather(active, now)
        if self._hinted:
            self._hinted = False
            self._hinted_at, self._look_at, self._timers_at = now, 0.0, 0.0
            self._check_at = min(self._check_at, self._checked_at + _CHECK_INTERVAL)
        wanted = self._wanted(now) if active else 0
        request = Request(
            self._dispatcher.name,
            [*self._unsent.values(), *self._renewals(now)],
            self._cancels,
            timers=active and now >= self._timers_at,
        )
        if now >= self._check_at:
            request.checks = self._leases_to_check(now)
        if wanted and (request.reports or request.timers or not self._starved or now >= self._look_at):
            request.wanted, request.token, request.lease = wanted, new_id(), self._timing.lease
            request.suspects = self._quarantine.takes_suspects(bool(self._running), now)
            request.handlers = self._client._kernel._registry.handlers.values
        if request.reports or request.cancels or request.checks or request.timers or request.wanted:
            self._transact(request, now)
        if active and now >= self._housekeeping.due:
            handlers = self._client._kernel._registry.handlers.values
            self._housekeeping.run(self._client._opened(), self._dispatcher.slots, handlers, now)
        times = [self._timers_at, self._housekeeping.due] if active else []
        if active and self._wanted(now):
            times.append(self._look_at if self._starved else now)
        if self._running:
            self._watchdog.ping()
            times += [self._renew_at, self._check_at, now + min(_TICK, feed.longest_wait)]
            times += [self._progress_at] if feed.has_progress else []
            times.append(now if self._suspect_may_start() else self._quarantine.until)
        elif active:
            times.append(now + _TICK if self._watchdog.silence(now) else math.inf)
        return min(times, default=math.inf)

    def _gather(self, active: bool, now: float) -> None:
        """Collect what the loop has left for us, and take back the jobs that it has not started in time."""
        feed = self._feed
        with contextlib.suppress(IndexError):  # the loop takes from the same end
            while not active or now - feed.buffer[0].granted > feed.longest_wait:
                feed.hand_back(feed.buffer.popleft())
        quarantine = self._quarantine
        if (suspect := quarantine.suspect) is not None:
            if suspect.alone:
                if now >= quarantine.until:  # the next cycle records this before it leases anything
                    suspect.alone, self._renew_at = False, 0.0
                    quarantine.end()
            elif not active or suspect._cancelled:
                quarantine.end()
                feed.hand_back(suspect)
            elif now >= quarantine.until and len(self._running) - len(feed.reports) > 1:
                quarantine.give_up(now)
                feed.hand_back(suspect)
        durations = []
        for _ in range(len(feed.reports)):
            lease, report = feed.reports.popleft()
            del self._running[lease]
            self._unsent[lease] = report
            if report.duration is not None:
                durations.append(report.duration)
            if lease is quarantine.suspect:
                quarantine.end()
        self._pacing.observe(durations, now)
        while feed.cancels:
            self._cancels.append(feed.cancels.popleft())

    def _leases_to_check(self, now: float) -> list[JobRow]:
        """Leave out the newest, which mostly end in a moment, and come back for any that a hint may have meant."""
        recently = now - _CHECK_INTERVAL
        self._checked_at = now
        self._check_at = now + (_CHECK_INTERVAL if self._hinted_at > recently else self._timing.pulse)
        return [lease.row for lease in self._running if lease.granted <= recently and not lease.lost]

    def _wanted(self, now: float) -> int:
        if self._watchdog.silence(now) > self._feed.longest_wait or self._quarantine.suspect is not None:
            return 0
        return self._pacing.wanted(len(self._running), self._dispatcher.slots, now)

    def _suspect_may_start(self) -> bool:
        suspect = self._quarantine.suspect
        return suspect is not None and not suspect.alone and len(self._running) == 1

    def _renewals(self, now: float) -> list[Report]:
        feed = self._feed
        with_progress = feed.has_progress and now >= self._progress_at
        if not (now >= self._renew_at or with_progress or feed.retried or self._suspect_may_start()):
            return []
        feed.retried = False
        if with_progress:
            feed.has_progress, self._progress_at = False, now + _PROGRESS_INTERVAL
        self._renew_at = now + self._timing.lease / 4
        reports = []
        for lease in self._running:
            if not lease.lost:
                report = lease.report(News.STILL_HELD)
                report.progress = lease.row.progress = lease.progress if with_progress else lease.row.progress
                report.alone = lease.alone or self._suspect_may_start()
                lease.claimed_alone |= report.alone
                reports.append(report)
        return reports

    def _transact(self, request: Request, now: float) -> None:
        try:
            response = self._commit(request)
        except _PASSING:
            raise
        except Exception:
            if not self._unsent:
                raise
            try:
                self._record_one_by_one()
            finally:
                self._doubt = None
            self._renew_at = 0.0
            self._feed.wake()
            return
        self._conclude(request, response, now)

    def _clear_doubt(self, request: Request, response: Response, now: float) -> None:
        """Take a commit whose answer was lost as one that answered late, or its leases would have to run out."""
        with self._client._opened().transaction() as transaction:
            committed = went_through(transaction, response)
        self._doubt = None
        if committed:
            self._take_in(request, response)
            self._conclude(request, response, now)
            self._timers_at = 0.0

    def _conclude(self, request: Request, response: Response, now: float) -> None:
        self._unsent.clear()
        self._cancels = []
        self._feed.doomed.difference_update(request.cancels)
        if request.timers:
            self._timers_at = now + self._timing.pulse
        self._timers_at = min(self._timers_at, time.monotonic() + response.next_timer)
        if request.wanted:
            second_look = not self._look_at and not response.grants
            self._starved = len(response.grants) < request.wanted
            self._look_at = now + min(_SECOND_LOOK if second_look else math.inf, self._timing.pulse)
        self._take_on(response, request)

    def _commit(self, request: Request) -> Response:
        self._tracker.keep_errors(request.reports)
        request.followed = self._tracker.followed if self._tracker.follows_any else None
        began, lease = time.monotonic(), self._timing.lease
        try:
            with self._client._opened().transaction() as transaction:
                response = run_cycle(transaction, request)
                self._safe_until = max(began + lease, time.monotonic() + lease / 3)
                self._doubt = (request, response)
        except Overtaken:
            request.hopeful = False
            return self._commit(request)
        self._doubt = None
        self._take_in(request, response)
        return response

    def _take_in(self, request: Request, response: Response) -> None:
        lost = {id(row) for row in response.lost}
        accepted = (report for report in request.reports if id(report.row) not in lost)
        self._announcer.committed(response.ledger, accepted, (grant.row for grant in response.grants))
        for key, error in response.ledger.errors.items():
            row = response.ledger.rows[key]
            self._dispatcher.log.error("job %r (%s) failed", name_of(row), row.id, exc_info=error)
        for row in response.lost:
            self._dispatcher.log.warning("the lease on job %r (%s) was lost to another worker", name_of(row), row.id)
        if lost or response.cancelled:
            for lease in self._running:
                lease.lost |= id(lease.row) in lost
                if lease.lost or lease.id in response.cancelled:
                    self._feed.call_off(lease)
        self._tracker.committed(response)

    def _record_one_by_one(self) -> None:
        """Find the outcome that the cache refuses, and fail that job alone."""
        for lease, report in list(self._unsent.items()):
            request = Request(self._dispatcher.name, [report])
            try:
                self._commit(request)
            except _PASSING:
                raise
            except Exception as cause:
                job = LeasedJob(lease, self._client._kernel)
                error = SerializationError(f"the cache refused the outcome of job {job.name!r}: {cause}")
                request.reports = [with_error(Report(report.row, News.FAILED, report.attempts, None), error)]
                self._commit(request)
                self._dispatcher.log_failure(job, error)
            del self._unsent[lease]

    def _take_on(self, response: Response, request: Request) -> None:
        leases = []
        suspect, busy, now = self._quarantine.suspect, bool(self._running), time.monotonic()
        if suspect is not None and not suspect.alone and any(report.alone for report in request.reports):
            suspect.alone = True  # on record, so it may start
            self._quarantine.start(suspect, now)
            leases.append(suspect)
        if response.grants and not self._running:
            self._renew_at = time.monotonic() + self._timing.lease / 4
        for lease in response.grants:
            self._running[lease] = None
            if lease.row.losses >= SUSPECT_LOSSES and self._quarantine.admit(lease, busy, now):
                lease.since_last_start = response.ledger.since_last_start
                self._dispatcher.log.warning(
                    "job %r (%s) has lost %d leases, so it is to run alone",
                    name_of(lease.row),
                    lease.row.id,
                    lease.row.losses,
                )
            else:
                leases.append(lease)
        if leases:
            # After a freeze, or a commit whose answer came late, another worker may have finished these jobs.
            granted = min(time.monotonic(), self._safe_until - self._feed.longest_wait)
            granted_at, context = time.time(), self.context or Context()
            for lease in leases:
                lease.granted, lease.granted_at, lease._context = granted, granted_at, context
            self._feed.buffer.extend(leases)
            self._dispatcher.call_soon(self._dispatcher.fill)
