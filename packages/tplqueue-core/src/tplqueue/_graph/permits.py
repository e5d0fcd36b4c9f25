"""Who gets a limit's next permit. Pure rules, shared by the in-memory queues and the ledger.

Jobs wait in *lines*: those of one queue that have the same limits. A line that is turned away becomes a waiter, and the
next permit is kept for the waiter of the highest priority that has waited longest. A line with several limits has
permits kept for it only where nothing else holds it back, or once it has been overtaken on all of them. So others go
past it, and it is not starved.
"""

import math
from collections.abc import Sequence
from typing import TypeAlias

import attrs

from tplqueue._graph.limits import Concurrency, Limit, Rate

Bucket: TypeAlias = tuple[str, str]
"""A limit's name, and the group whose allowance is meant or else an empty string."""
UNGROUPED = " "
"""Stands in a bucket for the jobs that have no group. No group's name is blank."""

_LAPSE = 1.0  # seconds for which a free permit is kept for a waiter that does not come for it
_SLACK = 0.005  # a start that is only this late does not push the later ones back


@attrs.define
class Waiter:
    priority: int
    since: float
    seen: float
    """Roughly when it last asked."""
    blocked: bool = False
    """Whether this very limit holds it back."""
    claims: bool = False
    overtaken: bool = False
    offered: float | None = None
    """Since when a free permit has been kept for it."""


@attrs.define
class Allowance:
    held: int = 0
    next_start: float = 0.0
    """For a rate, when the next start would be if there were no bursts."""
    waiters: dict[str, Waiter] = attrs.field(factory=dict)
    interval: float = 0.0
    """That of the rate under which `next_start` was set."""

    def speed_up_to(self, rate: Rate, now: float) -> None:
        """Shorten the wait in proportion, if the rate has been raised since the last start."""
        if self.interval > rate.interval and self.next_start > now:
            self.next_start = now + (self.next_start - now) * rate.interval / self.interval
            self.interval = rate.interval

    def remembers(self, now: float) -> bool:
        """Whether it has waiters, or a start that the next must keep its distance from."""
        return bool(self.waiters) or self.next_start > now - _SLACK


@attrs.frozen
class Verdict:
    start: float
    blocked_by: tuple[Bucket, ...]
    retry_at: float
    """When to ask again, if no permit is given back before."""


def bucket_of(limit: Limit, group: str) -> Bucket:
    return (limit.name, (group or UNGROUPED) if limit.per_group else "")


class Permits:
    """The state of some limits."""

    def __init__(self) -> None:
        self.allowances: dict[Bucket, Allowance] = {}
        self._kept = 0

    def of(self, bucket: Bucket) -> Allowance:
        if (allowance := self.allowances.get(bucket)) is None:
            allowance = self.allowances[bucket] = Allowance()
        return allowance

    def ask(
        self,
        line: str,
        limits: Sequence[Limit],
        group: str,
        priority: int,
        now: float,
        lead: float = 0,
        window: float = 0,
    ) -> Verdict:
        """Judge a line's first job, and make the line a waiter if it is turned away.

        The job may be given a start that is from `lead` to `lead + window` seconds away.
        """
        allowances = [self.of(bucket_of(limit, group)) for limit in limits]
        since = min((each.waiters[line].since for each in allowances if line in each.waiters), default=now)
        start, latest, retry_at, blocked = now + lead, now + lead + window, math.inf, []
        for limit, allowance in zip(limits, allowances, strict=True):
            rivals = _rivals(allowance, line, (-priority, since), now) if allowance.waiters else ()
            if isinstance(limit, Concurrency):
                is_free, is_ours = allowance.held < limit.n, allowance.held + len(rivals) < limit.n
            else:
                allowance.speed_up_to(limit, now)
                at = max(now + lead, allowance.next_start - (limit.burst - 1) * limit.interval)
                is_free, is_ours, start = at <= latest, at + len(rivals) * limit.interval <= latest, max(start, at)
                if not is_ours:
                    retry_at = min(retry_at, now + limit.interval if is_free else at - lead - window / 2)
            if not is_ours:
                blocked.append(allowance)
                for rival in rivals if is_free else ():
                    rival.offered = rival.offered or now
                    retry_at = min(retry_at, rival.offered + _LAPSE)
        if not blocked:
            return Verdict(start, (), math.inf)
        waiters = [each.waiters.setdefault(line, Waiter(priority, since, now)) for each in allowances]
        is_starved = all(waiter.overtaken for waiter in waiters)
        for allowance, waiter in zip(allowances, waiters, strict=True):
            waiter.priority, waiter.offered, waiter.seen = priority, None, now - now % 10
            waiter.blocked = any(each is allowance for each in blocked)
            waiter.claims = is_starved or (waiter.blocked and len(blocked) == 1)
        buckets = tuple(
            bucket_of(limit, group) for limit, waiter in zip(limits, waiters, strict=True) if waiter.blocked
        )
        return Verdict(start, buckets, retry_at if len(limits) == 1 else min(retry_at, now + _LAPSE / 2))

    def take(self, line: str, limits: Sequence[Limit], group: str, start: float) -> None:
        """Use the permits that `ask` has just found."""
        for limit in limits:
            allowance = self.of(bucket_of(limit, group))
            if isinstance(limit, Rate):
                base = allowance.next_start if allowance.next_start > start - _SLACK else start
                allowance.next_start, allowance.interval = base + limit.interval, limit.interval
            else:
                allowance.held += 1
            allowance.waiters.pop(line, None)
            for waiter in allowance.waiters.values():
                waiter.overtaken = True

    def leave(self, line: str, limits: Sequence[Limit], group: str) -> None:
        """Note that a line has no more jobs."""
        for limit in limits:
            self.of(bucket_of(limit, group)).waiters.pop(line, None)

    def forget_idle(self, now: float) -> None:
        """Drop the allowances that are as good as new, once their number has doubled."""
        if len(self.allowances) <= 2 * self._kept + 100:
            return
        self.allowances = {bucket: each for bucket, each in self.allowances.items() if each.held or each.remembers(now)}
        self._kept = len(self.allowances)


def _rivals(allowance: Allowance, line: str, rank: tuple[int, float], now: float) -> list[Waiter]:
    """Return the waiters that come before a line, and forget those that have not come for their permits."""
    waiters = allowance.waiters
    for lapsed in [key for key, each in waiters.items() if key != line and now >= (each.offered or math.inf) + _LAPSE]:
        del waiters[lapsed]
    return [each for key, each in waiters.items() if each.claims and (-each.priority, each.since, key) < (*rank, line)]
