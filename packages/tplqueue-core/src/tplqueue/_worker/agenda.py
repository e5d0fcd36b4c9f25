"""What the poller does next, as pure functions of its state and the time. Times are by the monotonic clock."""

import math

import attrs

from tplqueue._ledger.lease_terms import renewal_due
from tplqueue._worker.options import WorkerOptions

AT_ONCE = -math.inf
CHECK_INTERVAL = 0.05  # the least time between looks for cancellations, however many hints come
_PROGRESS_INTERVAL = 1.0
_SECOND_LOOK = 0.02  # after a hint that led to nothing: another worker may have had the rows locked
_RENEWALS_A_LEASE = 4


@attrs.frozen(kw_only=True)
class Load:
    """What a worker has on its hands."""

    active: bool = True
    """Whether it works: it has begun, and is neither paused nor closing."""
    keeps_time: bool = False
    """Whether it acts on timers though it is paused."""
    held: int = 0
    wanted: int = 0
    """How many more jobs it has room for."""
    has_news: bool = False
    """Whether outcomes or cancels wait to be recorded."""
    has_progress: bool = False
    must_renew: bool = False
    """Whether something other than progress has changed about a job that it still holds."""


@attrs.frozen(kw_only=True)
class Plan:
    """What one transaction is to do, besides recording the news."""

    timers: bool = False
    takeovers: bool = False
    """Whether the timers include those of leases. A hint is never about them."""
    renew: bool = False
    progress: bool = False
    check: bool = False
    lease: int = 0


@attrs.frozen(kw_only=True)
class Agenda:
    """When each of a worker's chores is next due."""

    timers: float = AT_ONCE
    """Acting on delays, arrivals in lanes, and other workers' leases."""
    has_hint: bool = False
    """Whether a hint has come since the timers were last looked at."""
    lease: float = AT_ONCE
    renew: float = AT_ONCE
    progress: float = AT_ONCE
    check: float = AT_ONCE
    """Looking whether the jobs that it holds were cancelled or taken over."""
    checked_at: float = -math.inf
    hinted_at: float = -math.inf
    owes_second_look: bool = False

    def plan(self, load: Load, now: float) -> Plan:
        timers = (load.active or load.keeps_time) and (self.has_hint or now >= self.timers)
        progress = load.held > 0 and load.has_progress and now >= self.progress
        renew = load.held > 0 and (now >= self.renew or progress or load.must_renew)
        # Whatever else the transaction does may make jobs ready.
        look = load.active and (load.has_news or renew or timers or now >= self.lease)
        check = load.held > 0 and now >= self.check
        takeovers, lease = timers and now >= self.timers, load.wanted if look else 0
        return Plan(timers=timers, takeovers=takeovers, renew=renew, progress=progress, check=check, lease=lease)

    def next_due(self, load: Load) -> float:
        """Return when `plan` will next have something to do, unless the load changes first."""
        times = [AT_ONCE if self.has_hint else self.timers] if load.active or load.keeps_time else []
        if load.active and load.wanted:
            times.append(self.lease)
        if load.held:
            times += [self.renew, self.check, self.progress if load.has_progress else math.inf]
        return AT_ONCE if load.must_renew and load.held else min(times, default=math.inf)

    def after_hint(self, now: float) -> "Agenda":
        """Note that the cache may have changed."""
        check = min(self.check, self.checked_at + CHECK_INTERVAL)
        return attrs.evolve(self, has_hint=True, lease=AT_ONCE, check=check, hinted_at=now, owes_second_look=True)

    def lease_by(self, when: float) -> "Agenda":
        """Note that a limit may let a job through at that time."""
        return self if when >= self.lease else attrs.evolve(self, lease=when)

    def after_trouble(self) -> "Agenda":
        """Note that a transaction has failed, or may have."""
        return attrs.evolve(self, timers=AT_ONCE, lease=AT_ONCE, renew=AT_ONCE)

    def after(
        self, plan: Plan, load: Load, granted: int, next_timer: float, now: float, options: WorkerOptions
    ) -> "Agenda":
        """Note that the plan made at `now` was carried out. `next_timer` is when a row that it saw is due."""
        # No hint tells of a lease, so look again by when one that another worker is granted now could be overdue.
        next_look = min(now + options.pulse, renewal_due(now, options.lease)) if plan.takeovers else self.timers
        changes: dict[str, float | bool] = {
            "timers": min(next_look, next_timer),
            "has_hint": self.has_hint and not plan.timers,
        }
        if plan.renew or not load.held:
            changes["renew"] = now + options.lease / _RENEWALS_A_LEASE
        if plan.progress:
            changes["progress"] = now + _PROGRESS_INTERVAL
        if plan.check:  # the newest leases were left out, so come back for any that a hint may have meant
            soon = self.hinted_at > now - CHECK_INTERVAL
            changes |= {"check": now + (CHECK_INTERVAL if soon else options.pulse), "checked_at": now}
        if plan.lease:
            wait = min(_SECOND_LOOK if self.owes_second_look and not granted else math.inf, options.pulse)
            changes |= {"lease": AT_ONCE if granted == plan.lease else now + wait, "owes_second_look": False}
        return attrs.evolve(self, **changes)  # type: ignore[arg-type]
