"""The standard library's equivalents of the time zones of pytz and dateutil."""

import contextlib
from datetime import datetime, timezone
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError


def in_standard_zone(value: datetime) -> datetime:
    """Return the same wall time and offset with a `ZoneInfo` or a `timezone`, or `value` if its zone has no match."""
    zone = value.tzinfo
    if zone is None:
        return value
    library = type(zone).__module__.partition(".")[0]
    if library not in ("pytz", "dateutil") or (offset := value.utcoffset()) is None:
        return value
    fixed = value.replace(tzinfo=timezone(offset))
    if library == "pytz":
        # pytz gives each time one offset, which arithmetic keeps. That may not be the one that the zone has then.
        named = _in_zone(value, getattr(zone, "zone", None) or "")
        return named if named is not None and named == value else fixed
    if type(zone).__name__ in ("tzutc", "tzoffset", "tzlocal"):  # astimezone() too gives local time a fixed offset
        return fixed
    # dateutil knows a zone only by the file that it came from.
    return _in_zone(value, getattr(zone, "_filename", "").rpartition("zoneinfo/")[2]) or value


def _in_zone(value: datetime, key: str) -> datetime | None:
    with contextlib.suppress(ZoneInfoNotFoundError, ValueError, OSError):
        named = value.replace(tzinfo=ZoneInfo(key))
        if named.utcoffset() == value.utcoffset():
            return named
    return None
