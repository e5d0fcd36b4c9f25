"""A worker's look at all its schedules."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta

from tplqueue import Client
from tplqueue_adapters.schedules._schedule import Decision, Outcome, Schedule
from tplqueue_adapters.schedules._tracked import Tracked, log
from tplqueue_adapters.schedules._when import in_utc

_REREAD_AFTER = timedelta(seconds=5)
_MOST_READ_SINGLY = 8
_LEEWAY = 1.0  # seconds by which another worker's reading of the cache's clock may be ahead of this one's


class SchedulePass:
    """Enqueues what is due among `schedules`: a list, or a function that is asked on every pass.

    It is a `Scheduler`, so a `tplqueue_schedulers` hook can return it. Keep one for as long as the worker lives:
    between occasions it answers from memory, and reads the cursors only every five seconds.
    """

    def __init__(self, schedules: Iterable[Schedule] | Callable[[], Iterable[Schedule]]) -> None:
        self._source = schedules if callable(schedules) else None
        self._schedules = [] if callable(schedules) else _checked(schedules)
        self._lock = threading.Lock()
        self._client: Client | None = None
        self._tracked: dict[str, Tracked] = {}
        self._not_due: list[Decision] = []
        self._read_at: datetime | None = None
        self._wake_at: datetime | None = None
        self._has_open_business = False

    def __call__(self, client: Client, now: datetime, /) -> datetime | None:
        """Do `run`, and return the time of the next occasion."""
        self.run(client, now)
        return self._wake_at

    def run(self, client: Client, now: datetime) -> list[Decision]:
        """Act on the schedules of the client's queue as of `now`, and return a decision for each, in their order."""
        began, now = time.monotonic(), in_utc(now)
        with self._lock:
            self._follow(client)
            is_fresh = self._read_at is not None and self._read_at <= now < self._read_at + _REREAD_AFTER
            if not self._tracked or (is_fresh and self._is_quiet(now)):
                return self._not_due.copy()
            self._has_open_business = True  # and stays so if the cache fails half-way
            decisions = self._decide(client, now, began, is_fresh)
            upcoming = [each.due_at for each in self._tracked.values() if each.due_at and each.due_at > now]
            # One that is still due is tried again at the worker's next pulse, and at its own next occasion.
            behind = [each for each in self._tracked.values() if each.is_due(now)]
            self._wake_at = min([*upcoming, *(each.schedule.when.next_after(now) for each in behind)])
            self._has_open_business = bool(behind)
            return [decisions.get(decision.schedule, decision) for decision in self._not_due]

    def _is_quiet(self, now: datetime) -> bool:
        return not self._has_open_business and self._wake_at is not None and now < self._wake_at

    def _follow(self, client: Client) -> None:
        schedules = self._schedules if self._source is None else list(self._source())
        if client is self._client and (schedules is self._schedules or schedules == self._schedules):
            return
        self._schedules = _checked(schedules)
        known, self._tracked = self._tracked, {}
        for schedule in self._schedules:
            if schedule.queue == client.queue:
                tracked = known.get(schedule.id)
                if tracked is None or tracked.schedule.when != schedule.when:
                    tracked = Tracked(schedule)
                tracked.schedule = schedule
                self._tracked[schedule.id] = tracked
        self._not_due = [tracked.not_due for tracked in self._tracked.values()]
        # A function may build equal schedules anew each time, which is no reason to read their cursors.
        if client is not self._client or self._tracked != known:
            self._client, self._read_at, self._wake_at = client, None, None

    def _decide(self, client: Client, now: datetime, began: float, is_fresh: bool) -> dict[str, Decision]:
        expected = {each: each.due_at for each in self._tracked.values() if each.is_due(now)}
        looked_at = list(expected)
        if is_fresh and len(expected) <= _MOST_READ_SINGLY:
            cursors = {each.name: client.cursor(each.name) for each in expected}
        else:
            looked_at, cursors = list(self._tracked.values()), dict(client.cursors())
            self._read_at = now
        future = now + timedelta(seconds=time.monotonic() - began + _LEEWAY)
        decisions = []
        for each in looked_at:
            each.see(cursors.get(each.name))
            if each.is_unreadable:
                each.complain("cannot be read, so nothing runs")
                decisions.append(Decision(each.schedule.id, Outcome.FAILED))
            elif each.position is not None and each.position > future:
                each.complain(f"is in the future, so nothing runs until after {each.position}")
        readable = [each for each in looked_at if not each.is_unreadable]
        decisions += _seed(client, readable, now)
        full = False
        for each in readable:
            if each.due_at is not None and each.due_at <= now:
                decisions.append(each.act(client, now, full=full))
                full = full or decisions[-1].outcome is Outcome.REFUSED_AT_CAPACITY
            elif (awaited := expected.get(each)) and (decision := each.dealt_with(awaited)):
                decisions.append(decision)
        return {decision.schedule: decision for decision in decisions}


def _seed(client: Client, tracked: Sequence[Tracked], now: datetime) -> list[Decision]:
    moves = {each: move for each in tracked if (move := each.seeding(now)) is not None}
    outcomes = client.move_cursors(*moves.values()) if moves else []
    decisions = []
    for (each, move), moved in zip(moves.items(), outcomes, strict=True):
        if moved:
            log.info("the schedule %r now follows %r", each.schedule.id, each.schedule.when)
            each.see(move.new)
            decisions.append(Decision(each.schedule.id, Outcome.SEEDED))
    return decisions


def _checked(schedules: Iterable[Schedule]) -> list[Schedule]:
    listed = list(schedules)
    for schedule in listed:
        if not isinstance(schedule, Schedule):
            raise TypeError(f"a SchedulePass takes Schedules, not {schedule!r:.200}")
    for schedule_id, count in Counter(schedule.id for schedule in listed).items():
        if count > 1:
            raise ValueError(f"{count} schedules have the id {schedule_id!r}; give each an id of its own")
    return listed
