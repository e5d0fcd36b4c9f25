"""Unions and type aliases. A member is stored plain where that tells which it is, and with a tag where not."""

import contextlib
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from tplqueue_adapters.serializers._codec.records import Record
from tplqueue_adapters.serializers._codec.refusal import Refusal, Surplus, mismatch, shown
from tplqueue_adapters.serializers._codec.scalars import EXACT, is_whole
from tplqueue_adapters.serializers._codec.shape import Shape, Trail
from tplqueue_adapters.serializers._codec.stand_ins import plain_value

_TYPE, _VALUE = "$type", "$value"


class OneOf(Shape):
    """Its members are looked up on first use, which lets a type alias refer to itself."""

    classes = forms = ()

    def __init__(self, name: str, find_members: Callable[[], Iterable[Shape]]) -> None:
        self.name = name
        self._find_members = find_members

    def members(self) -> list[Shape]:
        return list(dict.fromkeys(member for shape in self._find_members() for member in shape.members()))

    def _index(self, keys_of: Callable[[Shape], Iterable[Any]]) -> dict[Any, list[Shape]]:
        index: dict[Any, list[Shape]] = {}
        for member in self.members():
            for key in keys_of(member):
                index.setdefault(key, []).append(member)
        return index

    @cached_property
    def _by_class(self) -> dict[type, list[Shape]]:
        return self._index(lambda member: member.classes)

    @cached_property
    def _by_form(self) -> dict[type, list[Shape]]:
        return self._index(lambda member: member.forms)

    @cached_property
    def _by_tag(self) -> dict[str, list[Shape]]:
        return self._index(lambda member: [_tag(member)])

    def dump(self, value: Any, trail: Trail) -> Any:
        refusals = []
        writers = self._by_class.get(type(value), [])
        if len(writers) > 1 and type(value) is dict:
            # Trying every TypedDict at every level of a recursive union would take exponential time.
            writers = [member for member in writers if not isinstance(member, Record) or member.fits(value)] or writers
        room = trail.room
        for member in writers:
            try:
                plain = member.dump(value, trail)
            except Refusal as refusal:
                refusals.append(refusal)
                trail.room = room
                continue
            if not _is_tagged(plain):
                readers = self._readers(plain)
                if member in readers and (len(readers) == 1 or _is_native(member, plain)):
                    return plain
                if isinstance(member, Record) and _VALUE not in plain:
                    return {_TYPE: member.tag, **plain}
            return {_TYPE: _tag(member), _VALUE: plain}
        if (plain := plain_value(value)) is not value and type(plain) in self._by_class:
            return self.dump(plain, trail)
        raise _furthest(refusals) if refusals else mismatch(self.name, value)

    def load(self, plain: Any) -> Any:
        if _is_tagged(plain):
            tag = plain[_TYPE]
            if type(tag) is not str or tag not in self._by_tag:
                raise Refusal(f'its "{_TYPE}" is {shown(tag)}, which is none of {shown(list(self._by_tag))}')
            readers = self._by_tag[tag]
            plain = {key: item for key, item in plain.items() if key != _TYPE}
            if plain.keys() == {_VALUE}:
                plain = plain[_VALUE]
        else:
            readers = self._readers(plain)
            if not readers and is_whole(plain) and (readers := self._readers(int(plain))):
                plain = int(plain)
            if len(readers) > 1 and not _is_native(readers[0], plain):
                tags = " or ".join(map(_tag, readers))
                raise Refusal(f'{shown(plain)} could be {tags}; say which with "{_TYPE}"')
        if len(readers) > 1 and not EXACT.get():
            token = EXACT.set(True)
            try:
                for member in readers:
                    with contextlib.suppress(Refusal):
                        return member.load(plain)
            finally:
                EXACT.reset(token)
        refusals = []
        for member in readers:
            try:
                return member.load(plain)
            except Refusal as refusal:
                refusals.append(refusal)
        raise _furthest(refusals) if refusals else self._no_member(plain)

    def _no_member(self, plain: Any) -> Refusal:
        members = self._by_form.get(type(plain), [])
        records = [member for member in members if isinstance(member, Record)]
        reasons = "".join(f"; {member.misfit(plain)}" for member in records)
        kind = Surplus if any(member.fits_but_for_surplus(plain) for member in records) else Refusal
        return kind(f"{mismatch(self.name, plain)}{reasons}")

    def _readers(self, plain: Any) -> list[Shape]:
        """The members that untagged data may belong to. JSON's own types come before those stored as them."""
        members = self._by_form.get(type(plain), [])
        if len(members) < 2:
            return members
        fitting = [member for member in members if member.fits(plain)]
        return [member for member in fitting if _is_native(member, plain)] or fitting


def _tag(member: Shape) -> str:
    return member.tag if isinstance(member, Record) else member.name


def _is_tagged(plain: Any) -> bool:
    return type(plain) is dict and _TYPE in plain


def _is_native(member: Shape, plain: Any) -> bool:
    return type(plain) in member.classes


def _furthest(refusals: list[Refusal]) -> Refusal:
    return refusals[0] if len(refusals) == 1 else max(refusals, key=lambda refusal: len(refusal.path))
