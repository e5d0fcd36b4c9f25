"""Reading what people type or paste, where it has one meaning."""

import os
import re
from datetime import datetime
from pathlib import Path

_QUOTES = ('""', "''", "``", "\u201c\u201d", "\u2018\u2019")
_UNITS = {
    name: size
    for size, names in [
        (0.001, "ms millisecond milliseconds"),
        (1, "s sec secs second seconds"),
        (60, "m min mins minute minutes"),
        (3_600, "h hr hrs hour hours"),
        (86_400, "d day days"),
        (604_800, "w week weeks"),
    ]
    for name in names.split()
}
SPELLED_UTC = re.compile(r"(?<=\d) ?(?:z|utc|gmt)$", re.IGNORECASE)
_AMOUNT = re.compile(r"(\d+(?:\.\d+)?) ?([A-Za-z]+)(?:,? )?")


def unquoted(text: str) -> str:
    """Drop the blanks and the pair of quotes around a text, as an env file or "Copy as path" leaves them."""
    text = text.removeprefix("\ufeff").strip()
    return text[1:-1].strip() if len(text) > 1 and text[0] + text[-1] in _QUOTES else text


def pasted_path(name: str | os.PathLike[str]) -> Path:
    """Return the file of exactly that name if there is one, and otherwise read its quotes and `~` as a shell would."""
    name = os.fspath(name)
    return Path(name if os.path.lexists(name) else os.path.expanduser(unquoted(name)))  # noqa: PTH111 (Path's raises)


def duration(text: str) -> float:
    """Return the seconds in `90`, `90s`, `1h30m` or `2 days`."""
    text = unquoted(text)
    try:
        return float(text)
    except ValueError:
        amounts = _AMOUNT.findall(text)
    # A capital M is months in some notations.
    if not amounts or _AMOUNT.sub("", text) or any(unit == "M" or unit.lower() not in _UNITS for _, unit in amounts):
        raise ValueError(f"{text!r} is not a duration; give seconds, or use ms, s, m, h, d and w, as in 90s or 1h30m")
    return sum(float(number) * _UNITS[unit.lower()] for number, unit in amounts)


def moment(text: str) -> datetime:
    """Return the time in `2030-01-31T09:00Z`, which must have a zone."""
    try:
        time = datetime.fromisoformat(SPELLED_UTC.sub("Z", unquoted(text)))
    except ValueError:
        raise ValueError(f"{text!r} is not a time; write it as in 2030-01-31T09:00Z") from None
    if time.tzinfo is None:
        raise ValueError(f"{text!r} has no time zone; add Z for UTC, or an offset such as +01:00")
    return time


def duration_or_time(text: str) -> float | datetime:
    """Return a `moment` or a `duration`, whichever the text looks like."""
    return moment(text) if ":" in text or "-" in text.strip()[1:] else duration(text)
