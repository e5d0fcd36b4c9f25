"""Times as ISO 8601 text, followed in brackets by what that leaves out, and durations as seconds."""

import re
from datetime import datetime, time, timedelta, timezone
from fractions import Fraction
from typing import TypeVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from tplqueue_adapters._pasted import SPELLED_UTC
from tplqueue_adapters.serializers._codec.refusal import Refusal, shown
from tplqueue_adapters.serializers._codec.zones import in_standard_zone

_Clock = TypeVar("_Clock", datetime, time)
_PARTS = re.compile(r"(?P<iso>[^\[]+)(?:\[name=(?P<name>[^\]]*)\]|\[(?P<zone>[^\]=]+)\])?(?P<fold>\[fold=1\])?")
_MICROSECOND = timedelta(microseconds=1)


def write_clock(value: datetime | time) -> str:
    text, zone = value.isoformat(), value.tzinfo
    if type(zone) is ZoneInfo and zone.key:
        text += f"[{zone.key}]"
    elif type(zone) is timezone:
        if zone.tzname(None) != timezone(zone.utcoffset(None)).tzname(None):
            text += f"[name={zone.tzname(None)}]"
    # pydantic gives every time that it parses a fixed offset of a class of its own.
    elif zone is not None and not type(zone).__module__.startswith("pydantic_core"):
        raise Refusal(f"its time zone {shown(zone)} cannot be stored; use ZoneInfo(key) or datetime.timezone")
    return f"{text}[fold=1]" if value.fold else text


def write_datetime(value: datetime) -> str:
    return write_clock(in_standard_zone(value))


def read_datetime(text: str) -> datetime:
    text = SPELLED_UTC.sub("Z", text.strip())
    if len(text.partition("[")[0].removesuffix("Z")) <= len("2025-01-31"):
        raise ValueError("it has no time of day")
    return _read_clock(datetime, text)


def read_time(text: str) -> time:
    return _read_clock(time, text)


def _read_clock(cls: type[_Clock], text: str) -> _Clock:
    if "[" not in text:
        return cls.fromisoformat(text)
    parts = _PARTS.fullmatch(text)
    if parts is None:
        raise ValueError("what is in brackets is neither a zone nor a fold")
    value = cls.fromisoformat(parts["iso"]).replace(fold=1 if parts["fold"] else 0)
    offset = value.utcoffset()
    if parts["name"] is not None:
        if offset is None:
            raise ValueError("it names an offset that it does not have")
        return value.replace(tzinfo=timezone(offset, parts["name"]))
    if parts["zone"] is None:
        return value
    try:
        zone = ZoneInfo(parts["zone"])
    except (ZoneInfoNotFoundError, OSError):
        raise Refusal(f"the time zone {shown(parts['zone'])} is unknown; check its name, or install tzdata") from None
    for fold in (value.fold, 1):
        zoned = value.replace(tzinfo=zone, fold=fold)
        if offset is None or zoned.utcoffset() == offset:
            return zoned
    raise Refusal(f"the offset in {shown(text)} is not the one that its zone has at that time")


def write_duration(value: timedelta) -> float | str:
    whole, micro = divmod(abs(value) // _MICROSECOND, 10**6)
    seconds = value.total_seconds()
    if not micro:
        return int(seconds)
    # Past this, a float has no room for the microseconds.
    return seconds if whole < 2**32 else f"{'-' if seconds < 0 else ''}{whole}.{micro:06}"


def read_duration(seconds: float | str) -> timedelta:
    if not isinstance(seconds, str):
        return timedelta(seconds=seconds)
    if not re.fullmatch(r"-?\d+\.\d{6}", seconds):
        raise ValueError("seconds in a string have six decimal places")
    return int(Fraction(seconds) * 10**6) * _MICROSECOND
