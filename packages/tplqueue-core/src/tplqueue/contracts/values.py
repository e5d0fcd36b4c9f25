"""Checks for the durations, limits and names that every part of tplqueue accepts."""

import math
import numbers
from collections.abc import Iterable
from datetime import timedelta
from typing import TypeAlias

Duration: TypeAlias = float | timedelta
"""Seconds, or a `timedelta`."""

_LONGEST_LABEL = 500  # bytes: several labels must fit in one database index entry


def _number(value: Duration, what: str) -> float:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{what} must be seconds or a timedelta, not {value!r}")
    return float(value)


def seconds(value: Duration, what: str, *, zero: bool = True) -> float:
    """Return a duration as finite seconds. A negative one is refused, and with `zero=False` so is 0."""
    number = _number(value, what)
    if not math.isfinite(number) or number < 0 or (number == 0 and not zero):
        raise ValueError(f"{what} must be finite and {'0 or more' if zero else 'more than 0'}, not {value!r}")
    return number


def time_left(value: Duration, what: str) -> float:
    """Return a wait as finite seconds. A negative one, such as `when - now` once `when` has passed, is no wait."""
    number = _number(value, what)
    if not math.isfinite(number):
        raise ValueError(f"{what} must be finite, not {value!r}")
    return max(0.0, number)


def whole_number(value: int, what: str) -> int:
    """Return an `int`, given one or a stand-in such as NumPy's."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{what} must be a whole number, not {value!r}")
    return int(value)


def limit(value: int, what: str) -> int:
    """Return a whole number of 1 or more."""
    if whole_number(value, what) < 1:
        raise ValueError(f"{what} must be 1 or more, not {value!r}")
    return int(value)


def optional_limit(value: int | None, what: str) -> int | None:
    """Return a whole number of 1 or more, or `None` for no limit."""
    try:
        return None if value is None else limit(value, what)
    except ValueError as error:
        raise ValueError(f"{error}; for no limit, give None (in a file, inf)") from None


def plain(text: str) -> str:
    """Return the characters of a `str` subclass as a `str`. `str()` would give the name of an enum's member."""
    return str.__str__(text)


def label(value: str, what: str) -> str:
    """Return a name that is not blank and that every cache can store and index."""
    if not isinstance(value, str):
        raise TypeError(f"{what} must be a string, not {value!r}")
    if not value.strip():
        raise ValueError(f"{what} must not be blank, but is {value!r}")
    try:
        size = len(value.encode())
    except UnicodeEncodeError:
        raise ValueError(f"{what} must be valid Unicode, but {value[:80]!r} holds a lone surrogate") from None
    if size > _LONGEST_LABEL:
        raise ValueError(f"{what} must fit in {_LONGEST_LABEL} bytes, but {value[:80]!r}... takes {size}")
    if "\0" in value:
        raise ValueError(f"{what} must not hold a NUL character, but is {value!r}")
    return plain(value)


def unknown(what: str, name: object, known: Iterable[str]) -> str:
    """Word an error about a name that is not among `known`, with the nearest one if any is close."""
    import difflib

    names = sorted(known)
    nearest = difflib.get_close_matches(str(name), names, n=1)
    advice = f"did you mean {nearest[0]!r}?" if nearest else f"known: {', '.join(map(repr, names)) or 'none'}"
    return f"unknown {what} {name!r}; {advice}"
