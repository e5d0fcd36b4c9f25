"""What older releases of our dependencies get wrong. `tox -e lowest` fails here if a bound lets one of them in."""

import zoneinfo
from datetime import UTC, datetime, timedelta
from importlib import resources

from tplqueue_adapters.schedules import Cron


def test_a_daily_schedule_is_due_for_today_from_its_first_second():
    nine = datetime(2026, 6, 10, 9, tzinfo=UTC)
    moments = [nine + timedelta(seconds=seconds) for seconds in (0, 0.5, 30)]
    assert [Cron("0 9 * * *").latest(moment) for moment in moments] == [nine] * 3


def test_a_range_of_one_hour_with_a_step_is_that_hour_alone():
    nine = datetime(2026, 6, 10, 9, tzinfo=UTC)
    assert Cron("0 9-9/2 * * *").next_after(nine) == nine + timedelta(days=1)


def test_the_zones_for_systems_that_have_none_know_recent_changes_of_rule():
    with resources.files("tzdata").joinpath("zoneinfo/America/Asuncion").open("rb") as file:
        zone = zoneinfo.ZoneInfo.from_file(file)
    assert datetime(2025, 7, 1, tzinfo=zone).utcoffset() == timedelta(hours=-3)  # Paraguay stayed on summer time
