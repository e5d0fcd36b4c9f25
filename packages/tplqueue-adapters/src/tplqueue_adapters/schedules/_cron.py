"""Occasions by a cron expression.

cronsim finds the matching wall times, and is never told the zone: given one, it misses times where the clocks move by
half an hour, and answers with the past inside a repeated hour. This module turns wall times into instants.
"""

import heapq
import itertools
import zoneinfo
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from tplqueue_adapters._extras import needs_extra
from tplqueue_adapters.schedules._cron_line import FIELDS, read_line
from tplqueue_adapters.schedules._when import When, in_utc

with needs_extra("schedules", "Cron"):
    from cronsim import CronSim, CronSimError

MOST_COUNTED = 10_000

_HORIZON = 50  # years; the rarest date, a leap day on a given weekday, comes at least every 40
_MINUTE = timedelta(minutes=1)
_INSTANT = timedelta(microseconds=1)


class Cron(When):
    """The times that a five-field cron expression matches, by the clocks of an IANA time zone.

    A fixed time that the clocks skip comes when the gap ends, and one that they repeat comes once, the first time.
    If the minute or the hour starts with `*`, the expression matches whatever the clocks show.
    """

    def __init__(self, expression: str, zone: str | zoneinfo.ZoneInfo = "UTC") -> None:
        fields, found = read_line(expression, zone)
        self.expression = " ".join(fields)
        self.zone = found.key
        self._tzinfo = found
        self._fixed = not (fields[0].startswith("*") or fields[1].startswith("*"))
        try:
            self.next_after(datetime.now(UTC))
        except CronSimError:
            raise ValueError(f"the cron expression {expression!r} {_fault(fields)}") from None

    def __repr__(self) -> str:
        return f"Cron({self.expression!r}, {self.zone!r})"

    def next_after(self, t: datetime) -> datetime:
        return next(self._after(in_utc(t)))

    def latest(self, t: datetime) -> datetime:
        t = in_utc(t)
        wall, repeat = self._wall(t)
        found: list[datetime] = []
        walls = self._matches(wall + repeat + _INSTANT, reverse=True)
        while True:
            instants = next(walls)
            found += (instant for instant in instants if instant <= t)
            if instants[-1] <= t:
                return max(found)

    def _count_between(self, start: datetime, end: datetime) -> tuple[int, bool]:
        earlier = itertools.takewhile(lambda occasion: occasion < end, self._after(start))
        count = sum(1 for _ in itertools.islice(earlier, MOST_COUNTED + 1))
        return min(count, MOST_COUNTED), count > MOST_COUNTED

    def _after(self, t: datetime) -> Iterator[datetime]:
        wall, repeat = self._wall(t)
        waiting: list[datetime] = []  # a repeated time's second pass comes after the first pass of later times
        for instants in self._matches(wall - repeat):
            for instant in instants:
                heapq.heappush(waiting, instant)
            while waiting and waiting[0] <= instants[0]:
                if (instant := heapq.heappop(waiting)) > t:
                    yield (t := instant)

    def _wall(self, t: datetime) -> tuple[datetime, timedelta]:
        """Return what the clocks show at `t`, and by how much they go back if they show it twice."""
        wall = t.astimezone(self._tzinfo).replace(tzinfo=None)
        first, second = self._readings(wall)
        return wall, second - first

    def _readings(self, wall: datetime) -> tuple[datetime, datetime]:
        """Read a wall time by the offsets before and after a change. In a gap, the first reading is the later."""
        before, after = wall.replace(tzinfo=self._tzinfo, fold=0), wall.replace(tzinfo=self._tzinfo, fold=1)
        return before.astimezone(UTC), after.astimezone(UTC)

    def _matches(self, start: datetime, *, reverse: bool = False) -> Iterator[list[datetime]]:
        """Yield the instants of each matching wall time beyond `start` that has any."""
        year = start.year
        for wall in CronSim(self.expression, start, reverse):
            if instants := self._instants(wall):
                year = wall.year
                yield instants
            elif abs(wall.year - year) > _HORIZON:
                break
        raise ValueError(f"the cron expression {self.expression!r} never matches in {self.zone}")

    def _instants(self, wall: datetime) -> list[datetime]:
        first, second = self._readings(wall)
        if not self._fixed:
            return [] if first > second else sorted({first, second})
        while first > second:
            wall += _MINUTE
            first, second = self._readings(wall)
        return [first]


def _fault(fields: list[str]) -> str:
    """Say why cronsim refused the fields. It has one message for a bad day and for a day that no month has."""
    for place, field in enumerate(fields):
        try:
            CronSim(" ".join(field if other == place else "*" for other in range(len(fields))), datetime.now(UTC))
        except CronSimError:
            advice = "; a range goes from low to high, as in 22-23,0-2" if "-" in field else ""
            return f"has a bad {FIELDS[place]} field, {field!r}{advice}"
    return "never matches: none of its months has that day"
