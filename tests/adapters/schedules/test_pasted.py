"""Cron lines and zones as people copy them from elsewhere."""

from zoneinfo import ZoneInfo

import pytest

from tests.adapters.schedules.helpers import at
from tplqueue_adapters.schedules import Cron


@pytest.mark.parametrize(
    ("line", "meaning"),
    [
        ("0 9 ? * MON-FRI", "0 9 * * MON-FRI"),
        ("0 9 15 * ?", "0 9 15 * *"),
        (' "0 9 * * *"\r\n', "0 9 * * *"),
        ("\u201c0\u00a09 * * 1\u20135\u201d", "0 9 * * 1-5"),
        ("`@daily`", "0 0 * * *"),
        ("0, 30 9 * * *", "0,30 9 * * *"),
        ("0 9 * * fri#2  # payday", "0 9 * * FRI#2"),
        ("0 9 * January-March Monday,thurs", "0 9 * JAN-MAR MON,THU"),
        ("0 9 * * sat-sun", "0 9 * * SAT-7"),
        ("0 9 * * 5-0", "0 9 * * 5-7"),
        ("0 0 9 ? * MON-FRI", "0 9 * * MON-FRI"),
        ("0 15 10 * * ?", "15 10 * * *"),
        ("0 15 10 ? * FRI#3 *", "15 10 * * FRI#3"),
        ("cron(0 9 ? * MON-FRI *)", "0 9 * * MON-FRI"),
        ("0 12 * * ? *", "0 12 * * *"),
    ],
)
def test_a_line_with_one_meaning_is_read(line, meaning):
    assert Cron(line).expression == meaning


@pytest.mark.parametrize("days", ["SUN-SUN", "0-0", "00-0"])
def test_a_range_from_sunday_to_sunday_is_one_day(days):
    assert Cron(f"0 0 * * {days}").next_after(at()) == at(6 * 24)


@pytest.mark.parametrize(
    "arguments",
    [
        ("CRON_TZ=Europe/Warsaw 0 9 * * *",),
        ("TZ=Europe/Warsaw 0 9 * * *", "Europe/Warsaw"),
        ("0 9 * * *", " europe/warsaw\n"),
        ("0 9 * * *", ZoneInfo("Europe/Warsaw")),
    ],
)
def test_a_zone_is_read_however_it_is_given(arguments):
    cron = Cron(*arguments)
    assert (cron, cron.next_after(at())) == (Cron("0 9 * * *", "Europe/Warsaw"), at(7))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["0 0 9 ? * 2-6"], "by name"),
        (["cron(0 9 ? * 6L *)"], "by name"),
        (["0 0 9 * * *"], "seconds or a year"),
        (["30 0 9 ? * MON"], "seconds or a year"),
        (["0 9 ? * MON 2030"], "seconds or a year"),
        (["0 9 * * * /usr/bin/backup --all"], "command"),
        (["? 9 * * *"], "bad minute field"),
        (["0 22-2 * * *"], "bad hour field.*from low to high"),
        (["@every 5m"], "use Every"),
        (["CRON_TZ=Asia/Tokyo 0 9 * * *", "Europe/Warsaw"], "two zones"),
    ],
)
def test_a_line_with_no_one_meaning_is_refused_with_the_cause(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        Cron(*arguments)
