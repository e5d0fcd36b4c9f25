"""A schedule's cursor: its stored format, and what an operator does with it."""

import contextlib
import json
from collections.abc import Callable
from datetime import datetime

import attrs

from tplqueue import Client, CursorMove, RunInfo, RunNotFound
from tplqueue.contracts import label, unknown
from tplqueue_adapters.schedules._schedule import Outcome
from tplqueue_adapters.schedules._when import in_utc

PREFIX = "schedule:"

_TIMES = ("since", "last_occasion", "next_occasion")
_text = attrs.validators.instance_of(str)
_optional_text = attrs.validators.optional(_text)


@attrs.frozen(kw_only=True)
class ScheduleState:
    """What a cache knows of a schedule. Times are in UTC."""

    id: str
    expression: str = attrs.field(default="", validator=_text)
    zone: str = attrs.field(default="", validator=_text)
    since: datetime | None = None
    """When it was last seeded or reset. `None` means that the cursor cannot be read."""
    last_occasion: datetime | None = None
    """The newest occasion that was run or dropped."""
    next_occasion: datetime | None = None
    """The first that is still open: in the past if the schedule is overdue, and `None` just after a reset."""
    last_run_id: str | None = attrs.field(default=None, validator=_optional_text)
    last_outcome: str = attrs.field(default="", validator=_text)
    """An `Outcome`, or `"reset"`."""
    error: str | None = attrs.field(default=None, validator=_optional_text)
    """The reason, while `last_outcome` is `"failed"`."""
    skipped: int = attrs.field(default=0, validator=attrs.validators.instance_of(int))
    """How many occasions got no run, in all."""
    skipped_capped: bool = attrs.field(default=False, validator=attrs.validators.instance_of(bool))
    """Whether counting ever stopped short, so that the true total is higher."""

    def last_run(self, client: Client) -> RunInfo | None:
        """Describe its last run, if that is still stored. `last_outcome` tells only of the enqueue."""
        with contextlib.suppress(RunNotFound):
            return None if self.last_run_id is None else client.info(self.last_run_id)
        return None

    def as_json(self) -> dict[str, object]:
        """Return the fields as JSON data, with times in ISO 8601."""
        fields = attrs.asdict(self)
        return fields | {name: fields[name].isoformat() for name in _TIMES if fields[name] is not None}


def encode(state: ScheduleState) -> str:
    """Return the value of a schedule's cursor."""
    return json.dumps({name: value for name, value in state.as_json().items() if name != "id"}, separators=(",", ":"))


def decode(schedule_id: str, text: str) -> ScheduleState:
    """Read a cursor's value. One that cannot be read gives a failed state, so that it hides no other."""
    try:
        stored = json.loads(text)
        fields = {name: stored[name] for name in attrs.fields_dict(ScheduleState) if name != "id"}
        for name in _TIMES:
            if fields[name] is not None or name == "since":
                fields[name] = in_utc(datetime.fromisoformat(fields[name]))
        return ScheduleState(id=schedule_id, **fields)
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError):
        return ScheduleState(id=schedule_id, last_outcome=Outcome.FAILED, error="its cursor cannot be read; reset it")


def read_schedules(client: Client) -> list[ScheduleState]:
    """Return the state of each schedule that a worker of the client's queue has seen, in the order of their ids."""
    cursors = sorted(client.cursors().items())
    return [decode(name.removeprefix(PREFIX), text) for name, text in cursors if name.startswith(PREFIX)]


def reset_schedule(client: Client, schedule_id: str) -> None:
    """Make a schedule start from now, with nothing skipped. An unknown id is a `ValueError`."""

    def afresh(old: ScheduleState) -> str:
        blank = ScheduleState(id=old.id, since=client.now(), last_outcome="reset")
        return encode(attrs.evolve(blank, expression=old.expression, zone=old.zone, last_run_id=old.last_run_id))

    _replace(client, schedule_id, afresh)


def forget_schedule(client: Client, schedule_id: str) -> None:
    """Delete the cursor of a schedule that is no longer declared. An unknown id is a `ValueError`."""
    _replace(client, schedule_id, lambda _: None)


def _replace(client: Client, schedule_id: str, change: Callable[[ScheduleState], str | None]) -> None:
    name = PREFIX + label(schedule_id, "a schedule's id")
    while (text := client.cursor(name)) is not None:
        if client.move_cursors(CursorMove(name, text, change(decode(schedule_id, text)))) == [True]:
            return
    raise ValueError(unknown("schedule", schedule_id, (state.id for state in read_schedules(client))))
