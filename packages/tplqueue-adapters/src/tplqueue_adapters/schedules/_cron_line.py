"""Reading a cron line, as other schedulers write it, into five fields and a zone."""

import re
import zoneinfo

from tplqueue.contracts import label, unknown
from tplqueue_adapters._pasted import unquoted

FIELDS = ("minute", "hour", "day of month", "month", "day of week")

_ALIASES = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_LONG_NAME = re.compile(
    r"\b(JANUARY|FEBRUARY|MARCH|APRIL|JUNE|JULY|AUGUST|SEPT|SEPTEMBER|OCTOBER|NOVEMBER|DECEMBER"
    r"|SUNDAY|MONDAY|TUES|TUESDAY|WEDNESDAY|THUR|THURS|THURSDAY|FRIDAY|SATURDAY)\b"
)
_UP_TO_SUNDAY = re.compile(r"\b([1-6]|MON|TUE|WED|THU|FRI|SAT)-(SUN|0)\b")
_COMMENT = re.compile(r"\s#.*")
_ZONE_PREFIX = re.compile(r"(?:CRON_)?TZ=(\S+)\s+")


def read_line(line: str, zone: str | zoneinfo.ZoneInfo) -> tuple[list[str], zoneinfo.ZoneInfo]:
    """Return the fields, in upper case, and the zone: the line's own, if it starts with `CRON_TZ=`."""
    text = unquoted(_COMMENT.sub("", label(line, "a cron expression")))
    found = _zone(zone)
    if prefix := _ZONE_PREFIX.match(text):
        given, found, text = found, _zone(prefix[1]), text[prefix.end() :]
        if given.key not in ("UTC", found.key):
            raise ValueError(f"the cron expression {line!r} has two zones, its own and {given.key!r}; give one")
    return _fields(text.lower(), line), found


def _fields(text: str, line: str) -> list[str]:
    if text.startswith(("@every", "rate(")):
        raise ValueError(f"{line!r} is an interval, not a cron expression; use Every")
    if text.startswith("@") and text not in _ALIASES:
        raise ValueError(unknown("cron alias", text, _ALIASES))
    if text.startswith("cron(") and text.endswith(")"):
        text = text.removeprefix("cron(").removesuffix(")")
    text = re.sub(r",\s+", ",", _ALIASES.get(text, text).upper().replace("\N{EN DASH}", "-"))
    fields = _LONG_NAME.sub(lambda name: name[0][:3], text).split()
    minute, hour, day, month, weekday = fields if len(fields) == len(FIELDS) else _five_of(fields, line)
    weekday = _UP_TO_SUNDAY.sub(r"\1-7", weekday)
    return [minute, hour, "*" if day == "?" else day, month, "*" if weekday == "?" else weekday]


def _five_of(fields: list[str], line: str) -> list[str]:
    """Drop Quartz's seconds and its or AWS's year. Both put a `?` in a day field, which shows where the five are."""
    for before, after in [(["0"], []), (["0"], ["*"]), ([], ["*"])]:
        five = fields[len(before) :][: len(FIELDS)]
        if len(five) == len(FIELDS) and fields == [*before, *five, *after] and "?" in (five[2], five[4]):
            if re.search(r"(?<!#)\d", five[4]):
                raise ValueError(
                    f"give the days of the week in {line!r} by name: 1 is Sunday to Quartz and AWS, and Monday to cron"
                )
            return five
    advice = "; leave out seconds or a year, and any command. For seconds, use Every"
    raise ValueError(
        f"a cron expression has five fields ({', '.join(FIELDS)}), but {line!r} has {len(fields)}"
        + (advice if len(fields) > len(FIELDS) else "")
    )


def _zone(zone: str | zoneinfo.ZoneInfo) -> zoneinfo.ZoneInfo:
    name = unquoted(label(zone.key if isinstance(zone, zoneinfo.ZoneInfo) else zone, "zone"))
    try:
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        known = {key.lower(): key for key in zoneinfo.available_timezones()}
    if (key := known.get(name.lower().replace(" ", "_"))) is None:
        raise ValueError(f"unknown time zone {name!r}; give an IANA name, as in 'Europe/Warsaw'")
    return zoneinfo.ZoneInfo(key)
