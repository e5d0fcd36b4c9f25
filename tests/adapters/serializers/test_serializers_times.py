"""Times as pandas, pytz and dateutil give them."""

import dataclasses
from datetime import UTC, date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pandas as pd
import pytest
import pytz
from dateutil import parser, tz

from tplqueue import SerializationError

WARSAW, PYTZ_WARSAW = ZoneInfo("Europe/Warsaw"), pytz.timezone("Europe/Warsaw")
SUMMER = datetime.fromisoformat("2025-07-01T09:30:00.000001")
REPEATED = datetime.fromisoformat("2025-10-26T02:30")


@dataclasses.dataclass
class Visit:
    at: datetime


def hours(count):
    return timezone(timedelta(hours=count))


@pytest.mark.parametrize(
    ("value", "zone"),
    [
        (PYTZ_WARSAW.localize(SUMMER), WARSAW),
        (PYTZ_WARSAW.localize(SUMMER) + timedelta(days=180), hours(2)),
        (PYTZ_WARSAW.localize(REPEATED, is_dst=True), hours(2)),
        (PYTZ_WARSAW.localize(REPEATED, is_dst=False), hours(1)),
        (SUMMER.replace(tzinfo=pytz.utc), ZoneInfo("UTC")),
        (SUMMER.replace(tzinfo=pytz.FixedOffset(-180)), hours(-3)),
        (SUMMER.replace(tzinfo=tz.gettz("Europe/Warsaw")), WARSAW),
        (SUMMER.replace(tzinfo=tz.UTC), UTC),
        (SUMMER.replace(tzinfo=tz.tzlocal()), SUMMER.astimezone().tzinfo),
        (parser.parse("2025-07-01T09:30+05:00"), hours(5)),
        (pd.Timestamp(SUMMER), None),
        (pd.Timestamp(SUMMER, tz=WARSAW), WARSAW),
        (pd.Timestamp(SUMMER, tz=PYTZ_WARSAW), WARSAW),
    ],
)
def test_another_librarys_time_comes_back_as_an_equal_datetime(serializer, value, zone):
    kind = tuple[Visit, datetime | str | None, dict[datetime, int]]
    visit, member, keyed = serializer.loads(serializer.dumps((Visit(value), value, {value: 1}), kind), kind)
    for copy in (visit.at, member, *keyed):
        assert (type(copy), copy, copy.isoformat(), copy.tzinfo) == (datetime, value, value.isoformat(), zone)


@pytest.mark.parametrize("fold", [0, 1])
def test_a_dateutil_time_in_a_repeated_hour_keeps_its_instant_and_zone(serializer, fold):
    value = REPEATED.replace(tzinfo=tz.gettz("Europe/Warsaw"), fold=fold)
    copy = serializer.loads(serializer.dumps(value, datetime), datetime)
    assert (copy.timestamp(), copy.tzinfo) == (value.timestamp(), WARSAW)


@pytest.mark.parametrize("text", ["1 day 2us", "-1.5s"])
def test_a_pandas_duration_comes_back_as_an_equal_timedelta(serializer, text):
    copy = serializer.loads(serializer.dumps(pd.Timedelta(text), timedelta), timedelta)
    assert (type(copy), copy) == (timedelta, pd.Timedelta(text))


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        (pd.Timestamp("2025-07-01T09:30:00.000000001"), datetime),
        (pd.Timestamp(SUMMER), date),
        (pd.Timedelta(1, "ns"), timedelta),
        (pd.NaT, datetime | None),
        (SUMMER.replace(tzinfo=tz.tzstr("EST5EDT")), datetime),
    ],
)
def test_a_time_that_would_lose_something_is_refused(serializer, value, kind):
    with pytest.raises(SerializationError, match=r"expected|cannot be stored"):
        serializer.dumps(value, kind)


@pytest.mark.parametrize(
    "text", ["2025-01-31 09:30:00 UTC", "2025-01-31 09:30 GMT", "2025-01-31t09:30:00z", " 2025-01-31T09:30:00Z\n"]
)
def test_a_time_in_utc_is_read_as_people_paste_it(serializer, text):
    assert serializer.loads(serializer.dumps(text, str), datetime) == datetime(2025, 1, 31, 9, 30, tzinfo=UTC)


@pytest.mark.parametrize("text", ["2025-01-31 UTC", "2025-01-31 09:30 CST", "2025-01-31 09:30+01:00 UTC"])
def test_a_pasted_time_with_no_one_meaning_is_refused(serializer, text):
    with pytest.raises(SerializationError, match="expected datetime"):
        serializer.loads(serializer.dumps(text, str), datetime)
