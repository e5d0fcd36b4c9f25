"""Values that frameworks and array libraries give in place of a str, an int, a float or a bool."""

import math
import numbers
import operator
import sys
from types import NoneType
from typing import Any

from tplqueue_adapters.serializers._codec.layouts import is_record

_PLAIN = frozenset({NoneType, bool, int, float, str})


def plain_value(value: Any) -> Any:
    """Return the str, int, float or bool that `value` stands for and equals, or else `value` itself."""
    if type(value) in _PLAIN or is_record(type(value)):
        return value
    try:
        plain = _converted(value)
    except TypeError:  # numpy's timedelta64 claims to be an integer, but has a unit
        return value
    if plain is value or (type(plain) is float and math.isnan(plain)):
        return plain
    return plain if value == plain else value


def _converted(value: Any) -> Any:
    cls = type(value)
    if issubclass(cls, str):
        return str.__str__(value)  # str() of an enum's member may be its name
    if issubclass(cls, numbers.Integral):
        return operator.index(value)
    if issubclass(cls, numbers.Real) and not issubclass(cls, numbers.Rational):
        return float(value)
    if cls is getattr(sys.modules.get("numpy"), "bool_", None):
        return bool(value)
    # A lazy translation is no str, but has the methods of one.
    return str.__str__(str(value)) if hasattr(value, "casefold") else value
