"""Values that frameworks and array libraries give in place of a string, a number, a bool, a time or a duration."""

import math
import numbers
import operator
import sys
from datetime import datetime, timedelta
from types import NoneType
from typing import Any

from tplqueue_adapters.serializers._codec.layouts import is_record

_PLAIN = frozenset({NoneType, bool, int, float, str, datetime, timedelta})


def plain_value(value: Any) -> Any:
    """Return the value of a basic type that `value` stands for and equals, or else `value` itself."""
    if type(value) in _PLAIN or is_record(type(value)):
        return value
    try:
        plain = _converted(value)
    except TypeError:  # numpy's timedelta64 claims to be an integer, but has a unit; the year of pandas's NaT is NaN
        return value
    if plain is value or (type(plain) is float and math.isnan(plain)):
        return plain
    return plain if value == plain else value


def _converted(value: Any) -> Any:
    cls = type(value)
    if issubclass(cls, str):
        return str.__str__(value)  # str() of an enum's member may be its name
    if issubclass(cls, datetime):
        parts = value.year, value.month, value.day, value.hour, value.minute, value.second, value.microsecond
        return datetime(*parts, tzinfo=value.tzinfo, fold=value.fold)
    if issubclass(cls, timedelta):
        return timedelta(value.days, value.seconds, value.microseconds)
    if issubclass(cls, numbers.Integral):
        return operator.index(value)
    if issubclass(cls, numbers.Real) and not issubclass(cls, numbers.Rational):
        return float(value)
    if cls is getattr(sys.modules.get("numpy"), "bool_", None):
        return bool(value)
    # A lazy translation is no str, but has the methods of one.
    return str.__str__(str(value)) if hasattr(value, "casefold") else value
