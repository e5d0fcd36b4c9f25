"""Types whose values hold no others."""

import base64
import math
import re
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, Flag
from functools import reduce
from operator import or_
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath
from types import NoneType
from typing import Any
from uuid import UUID

from tplqueue.contracts import MOST_BYTES
from tplqueue_adapters.serializers._codec import times
from tplqueue_adapters.serializers._codec.refusal import TOO_BIG, Refusal, mismatch, shown
from tplqueue_adapters.serializers._codec.shape import Shape, Trail, new_trail
from tplqueue_adapters.serializers._codec.stand_ins import plain_value

EXACT = ContextVar("exact", default=False)
"""Set while a union asks which member holds the data as it is: no int is then read from 3.0, nor a number from text."""
_SHORT_INTS = range(-(2**63), 2**64)
"""The ints that orjson reads exactly."""
_MOST_DIGITS = 4300  # Python's own limit on turning an int into text
_TOO_LONG = 10**_MOST_DIGITS
_DIGITS = re.compile(rf"-?[1-9][0-9]{{0,{_MOST_DIGITS - 1}}}")


class Native(Shape):
    """A type that JSON has too."""

    def __init__(self, name: str, *classes: type) -> None:
        self.name = name
        self.classes = self.forms = classes
        self.textual = classes == (str,)

    def dump(self, value: Any, trail: Trail) -> Any:
        cls = type(value)
        if cls not in self.classes:
            if type(plain := plain_value(value)) not in self.classes:
                raise mismatch(self.name, value)
            return self.dump(plain, trail)
        if cls is str:
            trail.room -= len(value)
            if trail.room < 0:
                raise Refusal(TOO_BIG)
            if not value.isascii():
                _require_unicode(value)
        elif cls is int:
            if value not in _SHORT_INTS:
                raise Refusal(f"the int {shown(value)} does not fit in 64 bits; declare it as an int")
        elif cls is float and not math.isfinite(value):
            raise Refusal(f"{value} is not a finite number; use None or str")
        return value

    def load(self, plain: Any) -> Any:
        if type(plain) in self.forms:
            return plain
        raise mismatch(self.name, plain)


class Whole(Native):
    """An int. A long one is stored as text. It is also read from 3.0, as pandas writes a column that has gaps."""

    def dump(self, value: Any, trail: Trail) -> Any:
        if type(value) is not int:
            return super().dump(value, trail)
        if value in _SHORT_INTS:
            return value
        if abs(value) >= _TOO_LONG:
            raise Refusal(f"the int has more than {_MOST_DIGITS} digits; use bytes")
        return STR.dump(str(value), trail)

    def load(self, plain: Any) -> Any:
        if type(plain) is int:
            return plain
        is_long = type(plain) is str and _DIGITS.fullmatch(plain) and int(plain) not in _SHORT_INTS
        if is_whole(plain) or (is_long and not EXACT.get()):
            return int(plain)
        raise mismatch(self.name, plain)


class Real(Native):
    """A float, or an int as Python's typing rules allow. JSON has no infinity, so that is stored as text."""

    def dump(self, value: Any, trail: Trail) -> Any:
        if type(value) is float and math.isinf(value):
            return "Infinity" if value > 0 else "-Infinity"
        return super().dump(value, trail)

    def load(self, plain: Any) -> Any:
        if type(plain) in self.forms:
            return plain
        if plain in ("Infinity", "-Infinity") and not EXACT.get():
            return float(plain)
        raise mismatch(self.name, plain)


def is_whole(plain: Any) -> bool:
    """Whether it is a float that stands for one int. From 2**53 on, several ints are rounded to the same float."""
    return type(plain) is float and plain.is_integer() and abs(plain) < 2**53 and not EXACT.get()


def _require_unicode(text: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise Refusal(f"{shown(text)} has a lone surrogate, so it is not Unicode text; use bytes") from None


SCALAR = Native("a JSON scalar", NoneType, bool, int, float, str)
STR = Native("str", str)
INT = Whole("int", int)


class Converted(Shape):
    """A type stored as a string or a number, by a pair of functions."""

    def __init__(
        self,
        cls: type,
        write: Callable[[Any], Any],
        read: Callable[[Any], Any],
        looks: str,
        forms: tuple[type, ...] = (str,),
    ) -> None:
        self.name = "Path" if issubclass(cls, Path) else cls.__name__
        self.classes = (cls,)
        self.forms = forms
        self.textual = forms == (str,)
        self._write, self._read, self._looks = write, read, looks

    def dump(self, value: Any, trail: Trail) -> Any:
        if type(value) not in self.classes:
            if type(plain := plain_value(value)) not in self.classes:
                raise mismatch(self.name, value)
            value = plain
        return SCALAR.dump(self._write(value), trail)

    def load(self, plain: Any) -> Any:
        cause = None
        if float not in self.forms and int in self.forms and is_whole(plain):
            plain = int(plain)
        if type(plain) in self.forms:
            try:
                return self._read(plain)
            except (ValueError, ArithmeticError) as error:
                cause = error
        raise mismatch(f"{self.name} as {self._looks}", plain) from cause


class Choice(Shape):
    """A Literal or an enum: a fixed list of values, each with its stored form."""

    def __init__(self, name: str, choices: Iterable[tuple[Any, Any]]) -> None:
        self.name = name
        # Keyed by class too, because True == 1 == 1.0.
        self._stored = {(type(value), value): plain for value, plain in choices}
        self._values = {(type(plain), plain): value for (_, value), plain in self._stored.items()}
        self.classes = tuple({cls for cls, _ in self._stored})
        self.forms = tuple({cls for cls, _ in self._values})
        self.textual = self.forms == (str,)

    def dump(self, value: Any, trail: Trail) -> Any:
        if type(value) in self.classes and (key := (type(value), value)) in self._stored:
            return SCALAR.dump(self._stored[key], trail)
        if (plain := plain_value(value)) is not value and type(plain) in self.classes:
            return self.dump(plain, trail)
        raise mismatch(self.name, value)

    def load(self, plain: Any) -> Any:
        if type(plain) in self.forms and (key := (type(plain), plain)) in self._values:
            return self._values[key]
        if is_whole(plain) and (key := (int, int(plain))) in self._values:
            return self._values[key]
        raise mismatch(f"{self.name} as one of {shown([stored for _, stored in self._values])}", plain)

    def fits(self, plain: Any) -> bool:
        return type(plain) in self.forms and (type(plain), plain) in self._values


def literal(name: str, values: Iterable[Any]) -> Shape:
    def stored(value: Any) -> Any:
        shape = enum(type(value)) if isinstance(value, Enum) else SCALARS.get(type(value), SCALAR)
        return shape.dump(value, new_trail())

    return Choice(name, [(value, stored(value)) for value in values])


def enum(cls: type[Enum], *, or_its_value: bool = False) -> Shape:
    members = cls.__members__.values()
    if not issubclass(cls, Flag):
        choices = [(m, m.value if type(m.value) in (str, int) else m.name) for m in members]
        values = [(m.value, m.value) for m in members if or_its_value and type(m.value) in (str, int)]
        return Choice(cls.__name__, values + choices)  # what is read is the last choice that is stored so
    known = reduce(or_, (member.value for member in members), 0)

    def read(bits: int) -> Flag:
        if bits & ~known:
            raise ValueError(f"no member of {cls.__name__} has the bits {bits & ~known:#b}")
        return cls(bits)

    return Converted(cls, lambda flag: flag.value, read, "the sum of some of its members", (int,))


def _read_decimal(text: str) -> Decimal:
    value = Decimal(text)
    if value.is_nan():
        raise ValueError("NaN equals nothing, not even itself")
    return value


def _write_base64(value: bytes) -> str:
    if len(value) > MOST_BYTES:
        raise Refusal(TOO_BIG)
    return base64.b64encode(value).decode()


def _read_base64(text: str) -> bytes:
    return base64.b64decode(text, validate=True)


_LOCAL_PATH = type(Path())

SCALARS: dict[Any, Shape] = {
    None: Native("None", NoneType),
    NoneType: Native("None", NoneType),
    bool: Native("bool", bool),
    int: INT,
    float: Real("float", float, int),
    str: STR,
    bytes: Converted(bytes, _write_base64, _read_base64, "base64 text"),
    bytearray: Converted(bytearray, _write_base64, lambda text: bytearray(_read_base64(text)), "base64 text"),
    Decimal: Converted(Decimal, str, _read_decimal, 'a number in a string, like "0.10"'),
    UUID: Converted(UUID, str, UUID, "a string of 32 hex digits"),
    date: Converted(date, date.isoformat, date.fromisoformat, 'a string like "2025-01-31"'),
    datetime: Converted(datetime, times.write_datetime, times.read_datetime, 'a string like "2025-01-31T09:30:00Z"'),
    time: Converted(time, times.write_clock, times.read_time, 'a string like "09:30:00"'),
    timedelta: Converted(timedelta, times.write_duration, times.read_duration, "seconds", (int, float, str)),
    Path: Converted(_LOCAL_PATH, str, Path, "a string"),
    _LOCAL_PATH: Converted(_LOCAL_PATH, str, Path, "a string"),
    PurePath: Converted(type(PurePath()), str, PurePath, "a string"),
    PurePosixPath: Converted(PurePosixPath, str, PurePosixPath, "a string"),
    PureWindowsPath: Converted(PureWindowsPath, str, PureWindowsPath, "a string"),
}
