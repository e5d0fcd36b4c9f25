"""One schedule as one worker follows it, and the moves of its cursor."""

import logging
import traceback
from datetime import datetime, timedelta
from typing import Any

import attrs

from tplqueue import (
    CacheUnavailable,
    Client,
    CursorMove,
    CursorMoved,
    DataJobRoot,
    DuplicateKey,
    JobRoot,
    JobStatus,
    QueueFull,
    RunNotFound,
)
from tplqueue_adapters.schedules._schedule import Decision, Outcome, Schedule
from tplqueue_adapters.schedules._state import PREFIX, ScheduleState, decode, encode

log = logging.getLogger("tplqueue.schedules")

_ABANDONED_AFTER = timedelta(seconds=5)
_LONGEST_ERROR = 500


class Tracked:
    """Remembers the cursor as it was last seen, so that nothing is parsed or computed until it changes."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self.name = PREFIX + schedule.id
        self.not_due = Decision(schedule.id, Outcome.NOT_DUE)
        self.state = ScheduleState(id=schedule.id)
        self.position: datetime | None = None
        """The time up to which occasions are dealt with. `None` until this worker's expression has been stored."""
        self.due_at: datetime | None = None
        self._text: str | None = None
        self._complaint: object = None

    @property
    def _is_own(self) -> bool:
        return (self.state.expression, self.state.zone) == self.schedule.when._definition

    @property
    def is_unreadable(self) -> bool:
        return self._text is not None and self.state.since is None

    def is_due(self, now: datetime) -> bool:
        return self.due_at is None or self.due_at <= now

    def see(self, text: str | None) -> None:
        """Take in the cursor's value."""
        if text == self._text:
            return
        self._text = text
        state = self.state = ScheduleState(id=self.schedule.id) if text is None else decode(self.schedule.id, text)
        # Once its own expression has been stored, a worker carries on under any other. If it seeded again, old and
        # new workers would push the position past each other's occasions for as long as a deploy lasts.
        if state.since is None or not (self._is_own or self.position is not None):
            self.position = self.due_at = None
        else:
            self.position = max(state.since, state.last_occasion or state.since)
            self.due_at = self.schedule.when.next_after(self.position)

    def seeding(self, now: datetime) -> CursorMove | None:
        """Return the move that stores this worker's expression, if one is called for."""
        if self.position is None:
            upcoming = self.schedule.when.next_after(max(now, self.state.last_occasion or now))
            return self._move(Outcome.SEEDED, since=now, next_occasion=upcoming)
        stored = self.state.next_occasion
        if not self.is_due(now) and (stored is None or (not self._is_own and stored + _ABANDONED_AFTER < now)):
            return self._move(Outcome.SEEDED, next_occasion=self.due_at)
        return None

    def _move(self, outcome: Outcome, error: str | None = None, **changes: Any) -> CursorMove:
        expression, zone = self.schedule.when._definition
        state = attrs.evolve(self.state, expression=expression, zone=zone, last_outcome=outcome, error=error, **changes)
        return CursorMove(self.name, self._text, encode(state))

    def act(self, client: Client, now: datetime, *, full: bool) -> Decision:
        """Deal with the newest occasion. `full` says that the queue has just been found to have no room."""
        occasion = self.schedule.when.latest(now)
        try:
            if _is_in_flight(client, self.state.last_run_id):
                return self._pass_over(client, occasion, Outcome.PREVIOUS_RUN_IN_FLIGHT, self.state.last_run_id)
            if not full:
                return self._dispatch(client, occasion)
        except CursorMoved:
            return self._overtaken(client, occasion)
        except QueueFull:
            pass
        except CacheUnavailable:
            raise
        except Exception as error:
            return self._stay(client, occasion, error)
        return self._stay(client, occasion, None)

    def _dispatch(self, client: Client, occasion: datetime) -> Decision:
        try:
            root = self._make(occasion)
        except BaseException as error:  # even sys.exit(), or an error that would be taken for this cache's own
            if isinstance(error, KeyboardInterrupt):
                raise
            return self._stay(client, occasion, error)
        decision, move = self._advance(occasion, Outcome.DISPATCHED, root.id)
        try:
            # The lane also keeps apart what the cursor does not know of, such as a dead letter that is retried.
            key, lane = f"{self.name}:{occasion.isoformat()}", root.lane or self.name
            client.enqueue(root, key=key, lane=lane, if_exists="raise", cursor=move)
        except DuplicateKey as taken:
            return self._pass_over(client, occasion, Outcome.ALREADY_DISPATCHED, taken.run_id)
        return self._moved(decision, move)

    def _make(self, occasion: datetime) -> JobRoot[Any]:
        made = self.schedule.make(occasion.astimezone(self.schedule.when._tzinfo))
        if (as_job := getattr(type(made), "__tplqueue_job__", None)) is not None:
            made = as_job(made)
        if not isinstance(made, JobRoot):
            if not hasattr(made, "payload_id"):
                raise TypeError(f"make must return a payload or a root, not {made!r:.200}")
            return DataJobRoot(made)
        if made.status is not JobStatus.NEW:  # enqueueing it again would store nothing
            raise ValueError(f"make must build a new root each time, but {made.name!r} has been enqueued before")
        return made

    def _pass_over(self, client: Client, occasion: datetime, outcome: Outcome, run_id: str | None) -> Decision:
        decision, move = self._advance(occasion, outcome, run_id)
        if client.move_cursors(move) == [True]:
            return self._moved(decision, move)
        return self._overtaken(client, occasion)

    def _overtaken(self, client: Client, occasion: datetime) -> Decision:
        """Report what the worker that moved the cursor first has made of the occasion."""
        self.see(client.cursor(self.name))
        return self.dealt_with(occasion) or Decision(self.schedule.id, Outcome.ALREADY_DISPATCHED, occasion)

    def dealt_with(self, occasion: datetime) -> Decision | None:
        """Return the decision for an occasion that the cursor has reached, or `None` if it has not."""
        last = self.state.last_occasion
        if last is None or last < occasion:
            return None
        return Decision(self.schedule.id, Outcome.ALREADY_DISPATCHED, last, 0, self.state.last_run_id)

    def _advance(self, occasion: datetime, outcome: Outcome, run_id: str | None) -> tuple[Decision, CursorMove]:
        assert self.position is not None
        when = self.schedule.when
        skipped, capped = when._count_between(self.position, occasion)
        skipped += outcome is Outcome.PREVIOUS_RUN_IN_FLIGHT
        move = self._move(
            outcome,
            last_occasion=occasion,
            next_occasion=when.next_after(occasion),
            last_run_id=run_id,
            skipped=self.state.skipped + skipped,
            skipped_capped=self.state.skipped_capped or capped,
        )
        return Decision(self.schedule.id, outcome, occasion, skipped, run_id, capped), move

    def _moved(self, decision: Decision, move: CursorMove) -> Decision:
        self.see(move.new)
        if decision.skipped:
            in_flight = decision.outcome is Outcome.PREVIOUS_RUN_IN_FLIGHT
            log.warning(
                "the schedule %r skipped %s%d occasion(s) %s %s%s",
                decision.schedule,
                "more than " if decision.skipped_capped else "",
                decision.skipped,
                "up to" if in_flight else "before",
                decision.occasion,
                f", since its run {decision.run_id} is unfinished" if in_flight else "",
            )
        return decision

    def _stay(self, client: Client, occasion: datetime, error: BaseException | None) -> Decision:
        """Leave the position for the next pass. The trouble is logged and stored once an occasion, not once a pass."""
        outcome = Outcome.REFUSED_AT_CAPACITY if error is None else Outcome.FAILED
        if self._is_news((occasion, outcome)):
            summary = None
            if error is None:
                log.warning("the schedule %r waits, since the queue %r is full", self.schedule.id, client.queue)
            else:
                log.error("the schedule %r failed to make its run for %s", self.schedule.id, occasion, exc_info=error)
                summary = "".join(traceback.format_exception_only(error)).strip()[:_LONGEST_ERROR]
            move = self._move(outcome, summary, next_occasion=self.due_at)
            if move.new != move.old and client.move_cursors(move) == [True]:
                self.see(move.new)
        return Decision(self.schedule.id, outcome, occasion)

    def complain(self, problem: str) -> None:
        """Log what is wrong with the cursor, once for each value that it holds."""
        if self._is_news(self._text):
            log.error("the cursor of the schedule %r %s; see `tplqueue schedules --reset`", self.schedule.id, problem)

    def _is_news(self, complaint: object) -> bool:
        former, self._complaint = self._complaint, complaint
        return former != complaint


def _is_in_flight(client: Client, run_id: str | None) -> bool:
    try:
        return run_id is not None and client.info(run_id).finished_at is None
    except RunNotFound:
        return False
