"""What the codec knows about one type."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from tplqueue.contracts import MOST_BYTES, StoredAs
from tplqueue_adapters.serializers._codec.refusal import MAX_DEPTH, TOO_BIG, TOO_DEEP, Refusal


class Trail(set[int]):
    """The ids of the containers that enclose the value being dumped."""

    __slots__ = ("room",)

    room: int
    """What is left of the limit. Each value takes off the least that it needs in any format."""


def new_trail() -> Trail:
    trail = Trail()
    trail.room = MOST_BYTES
    return trail


class Shape(ABC):
    """Dumps and loads the values of one type. Shapes call each other in plain loops, one stack frame each."""

    name: str
    """Stands for the type in messages, and in the tag of a union's member."""
    classes: tuple[type, ...]
    """The exact classes of its values."""
    forms: tuple[type, ...]
    """The classes of the plain data that they are stored as."""
    textual = False
    """Whether every value is stored as a string, and so can be the key of an object."""

    @abstractmethod
    def dump(self, value: Any, trail: Trail) -> Any: ...

    @abstractmethod
    def load(self, plain: Any) -> Any: ...

    def fits(self, plain: Any) -> bool:
        """Whether `plain`, which has one of `forms`, may be of this type. Nested values are not loaded."""
        try:
            self.load(plain)
        except Refusal:
            return False
        return True

    def members(self) -> "list[Shape]":
        """What this adds to a union."""
        return [self]


ShapeOf = Callable[[Any], Shape]
StoredAsOf = Callable[[type], StoredAs | None]
"""Finds what a plugin says about a class."""


def enter(container: Any, trail: Trail, items: int = 0) -> int:
    """Add `container` to the trail, and return what to remove on leaving it."""
    mark = id(container)
    if mark in trail:
        raise Refusal("it contains itself, so its nesting has no end; refer to the outer value by an id instead")
    if len(trail) == MAX_DEPTH:
        raise Refusal(TOO_DEEP)
    trail.room -= 2 * items  # a character and a comma
    if trail.room < 0:
        raise Refusal(TOO_BIG)
    trail.add(mark)
    return mark
