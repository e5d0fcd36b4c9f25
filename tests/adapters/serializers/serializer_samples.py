"""Classes of every family, for the tests of the serializers."""

from __future__ import annotations

import dataclasses
import enum
from datetime import date, timedelta, tzinfo
from decimal import Decimal
from functools import cached_property
from typing import ClassVar, Generic, Literal, NamedTuple, NewType, NotRequired, TypedDict, TypeVar
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import attrs
import pydantic
from typing_extensions import TypeAliasType

T = TypeVar("T")
UserId = NewType("UserId", int)
Nest = TypeAliasType("Nest", "int | list[Nest]")
WARSAW = ZoneInfo("Europe/Warsaw")


class Colour(enum.Enum):
    RED = "red"
    GREY = (1, 1)


class Level(enum.IntEnum):
    LOW = 1


class Access(enum.IntFlag):
    READ = 1
    WRITE = 2


@attrs.frozen
class Line:
    price: Decimal


@attrs.frozen
class Discounted(Line):
    off: int = 0


@dataclasses.dataclass
class Order:
    payload_id: ClassVar[NotImportedHere] = "order/v1"  # noqa: F821
    lines: list[Line]
    note: str = ""


@attrs.frozen
class Cat:
    name: str


@attrs.frozen
class Dog:
    payload_id: ClassVar[str] = "dog/v1"
    name: str


@attrs.define
class Node:
    next: Node | None = None


@dataclasses.dataclass
class Link:
    next: Link | Cat | None = None


class Chain(pydantic.BaseModel):
    next: Chain | None = None


@attrs.frozen
class Box(Generic[T]):
    item: T


@attrs.frozen
class Crate(Box[list[T]], Generic[T]):
    spare: T | None = None


@attrs.frozen
class DateCrate(Crate[date]):
    pass


class Point(NamedTuple):
    x: int
    y: Decimal = Decimal(0)


class Options(TypedDict):
    day: date
    size: NotRequired[int]


class Sum(TypedDict):
    of: Sum | Product | int
    op: Literal["+"]


class Product(TypedDict):
    of: Sum | Product | int
    op: Literal["*"]


@attrs.define(eq=False)
class Odd:
    _secret: int
    name: str = attrs.field(alias="called", converter=str.strip)
    size: int = attrs.field(kw_only=True, default=1, validator=attrs.validators.gt(0))
    seen: int = attrs.field(init=False, default=0)


@dataclasses.dataclass(eq=False)
class OddData:
    _secret: int
    size: int = dataclasses.field(kw_only=True, default=1)
    seen: int = dataclasses.field(init=False, default=0)

    def __post_init__(self):
        self.double = self.size * 2

    @cached_property
    def triple(self):
        return self.size * 3


@attrs.frozen
class Doubling:
    n: int = attrs.field(converter=lambda n: n * 2)


class User(pydantic.BaseModel, arbitrary_types_allowed=True):
    user_name: str = pydantic.Field(alias="userName")
    age: pydantic.PositiveInt = 1
    joined: pydantic.AwareDatetime | None = None
    about: pydantic.JsonValue = None
    line: Line | None = None
    _session: int = 0

    @pydantic.field_validator("user_name")
    @classmethod
    def lower(cls, name):
        return name.lower()


class Page(pydantic.BaseModel, Generic[T], extra="allow"):
    items: list[T]


@pydantic.dataclasses.dataclass
class Checked:
    day: date


class Patch(pydantic.BaseModel):
    email: str | None = None
    phone: str | None = None
    timeout: float = 30
    token: UUID = pydantic.Field(default_factory=uuid4)


@attrs.define
class Even:
    n: int = attrs.field()

    @n.validator
    def _check(self, _, n):
        if n % 2:
            raise ValueError("odd")


class Stamped:
    __slots__ = ("stamp",)


@attrs.frozen(cache_hash=True)
class Letter(Stamped):
    text: str

    @cached_property
    def length(self):
        return len(self.text)


@dataclasses.dataclass(init=False)
class Basket(list):
    owner: str = ""


class HomeMadeZone(tzinfo):
    def utcoffset(self, when):
        return timedelta(0)
