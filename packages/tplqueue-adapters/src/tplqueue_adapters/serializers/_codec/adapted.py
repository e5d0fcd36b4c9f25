"""Classes that are stored as another type: those of plugins, and the less common ones of the standard library."""

import ipaddress
import re
from datetime import time, timezone
from fractions import Fraction
from functools import cached_property
from operator import attrgetter
from typing import Any
from zoneinfo import ZoneInfo

from tplqueue.contracts import StoredAs
from tplqueue_adapters.serializers._codec import times
from tplqueue_adapters.serializers._codec.refusal import Refusal, mismatch
from tplqueue_adapters.serializers._codec.shape import Shape, ShapeOf, Trail


class Adapted(Shape):
    """The type beneath is looked up on first use, which lets it refer to the class."""

    def __init__(self, cls: type, stored_as: StoredAs, shape_of: ShapeOf) -> None:
        self.name = cls.__name__
        self.classes = (cls,)
        self.textual = stored_as.kind is str
        self._stored_as, self._shape_of = stored_as, shape_of

    @cached_property
    def _beneath(self) -> Shape:
        return self._shape_of(self._stored_as.kind)

    @cached_property
    def forms(self) -> tuple[type, ...]:  # type: ignore[override]
        return tuple({form for member in self._beneath.members() for form in member.forms})

    def fits(self, plain: Any) -> bool:
        if type(plain) in (list, dict):
            return any(type(plain) in member.forms and member.fits(plain) for member in self._beneath.members())
        return super().fits(plain)

    def dump(self, value: Any, trail: Trail) -> Any:
        if type(value) not in self.classes:
            raise mismatch(self.name, value)
        try:
            stored = self._stored_as.dump(value)
        except Exception as error:
            raise Refusal.of(error) from error
        return self._beneath.dump(stored, trail)

    def load(self, plain: Any) -> Any:
        stored = self._beneath.load(plain)
        try:
            return self._stored_as.load(stored)
        except Exception as error:
            raise Refusal(f"{mismatch(self.name, stored)} ({Refusal.of(error)})") from error


def standard(cls: type) -> StoredAs | None:
    """How a value class of the standard library, or a URL of pydantic's, is stored."""
    if cls.__module__ == "pydantic.networks" and hasattr(cls, "unicode_string"):
        return StoredAs(str, str, cls)
    return _STANDARD.get(cls)


def _read_fraction(text: str) -> Fraction:
    if "e" in text.lower():  # 1e999999999 would take minutes to work out
        raise ValueError('write it with no exponent, like "1/3"')
    return Fraction(text)


_MIDNIGHT = "00:00:00"


def _write_offset(zone: timezone) -> str:
    return times.write_clock(time(tzinfo=zone)).removeprefix(_MIDNIGHT)


def _read_offset(text: str) -> Any:
    if (zone := times.read_time(_MIDNIGHT + text).tzinfo) is None:
        raise ValueError('write it like "+01:00"')
    return zone


_AS_TEXT = (
    ipaddress.IPv4Address,
    ipaddress.IPv6Address,
    ipaddress.IPv4Network,
    ipaddress.IPv6Network,
    ipaddress.IPv4Interface,
    ipaddress.IPv6Interface,
    complex,
)
_STANDARD: dict[type, StoredAs] = {
    **{cls: StoredAs(str, str, cls) for cls in _AS_TEXT},
    Fraction: StoredAs(str, str, _read_fraction),
    ZoneInfo: StoredAs(str, attrgetter("key"), ZoneInfo),
    timezone: StoredAs(str, _write_offset, _read_offset),
    range: StoredAs(tuple[int, int, int], attrgetter("start", "stop", "step"), lambda parts: range(*parts)),
    re.Pattern: StoredAs(tuple[str | bytes, int], attrgetter("pattern", "flags"), lambda parts: re.compile(*parts)),
}
