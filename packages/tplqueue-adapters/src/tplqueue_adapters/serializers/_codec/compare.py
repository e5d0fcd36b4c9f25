"""Checks that a loaded copy is the same as its original, whatever its class means by `==`."""

import dataclasses
from collections import Counter, OrderedDict, deque
from datetime import datetime
from functools import cached_property, lru_cache
from types import MemberDescriptorType
from typing import Any

import attrs

from tplqueue_adapters.serializers._codec.adapted import standard
from tplqueue_adapters.serializers._codec.layouts import is_model, is_record
from tplqueue_adapters.serializers._codec.records import UNSET
from tplqueue_adapters.serializers._codec.refusal import Refusal, shown
from tplqueue_adapters.serializers._codec.scalars import SCALARS
from tplqueue_adapters.serializers._codec.shape import StoredAsOf
from tplqueue_adapters.serializers._codec.stand_ins import plain_value
from tplqueue_adapters.serializers._codec.zones import in_standard_zone

_COLLECTIONS = frozenset({list, tuple, deque, set, frozenset, dict, OrderedDict, Counter})


def require_same(value: Any, copy: Any, stored_as: StoredAsOf) -> None:
    if value is copy:
        return
    if type(value) is not type(copy):
        if type(plain := plain_value(value)) is not type(copy):
            raise _changed(value, copy)
        value = plain
    cls: Any = type(value)
    if cls is datetime:
        value, copy = in_standard_zone(value), in_standard_zone(copy)
    if cls in _COLLECTIONS:
        if len(value) != len(copy) or (cls is deque and value.maxlen != copy.maxlen):
            raise _changed(value, copy)
        keyed = isinstance(value, dict)
        if keyed:
            pairs: Any = zip(value.items(), copy.items(), strict=True)
        elif isinstance(value, set | frozenset):
            twins = {item: item for item in copy}
            pairs = ((item, twins.get(item, UNSET)) for item in value)
        else:
            pairs = zip(value, copy, strict=True)
        for index, (item, twin) in enumerate(pairs):
            try:
                if keyed:
                    require_same(item[0], twin[0], stored_as)
                    require_same(item[1], twin[1], stored_as)
                elif item is not twin:
                    require_same(item, twin, stored_as)
            except Refusal as refusal:
                refusal.at_item(item[0] if keyed else index)
                raise
    elif cls not in SCALARS and (adapter := stored_as(cls) or standard(cls)):
        # The class may have no == of its own, or one that gives an array.
        if cls.__eq__ is not object.__eq__ and (value == copy) is False:
            raise _changed(value, copy)
        require_same(adapter.dump(value), adapter.dump(copy), stored_as)
    elif (layout := _layout(cls)) is not None:
        names, slots = layout
        try:
            for name in names:
                if (item := getattr(value, name, UNSET)) is not (twin := getattr(copy, name, UNSET)):
                    require_same(item, twin, stored_as)
            for name in _other_state(value, names) + slots:
                _require_rebuilt(getattr(value, name, UNSET), getattr(copy, name, UNSET), stored_as)
        except Refusal as refusal:
            refusal.at_field(name)
            raise
    # == overlooks the digits of a Decimal, and the fold and the offset of a time.
    elif value != copy or (cls in SCALARS and _details(value) != _details(copy)):
        raise _changed(value, copy)


def _details(value: Any) -> Any:
    return (value.utcoffset(), value.fold) if hasattr(value, "fold") else str(value)


@lru_cache(maxsize=1024)
def _layout(cls: Any) -> tuple[tuple[str, ...], list[str]] | None:
    """The names of a record's fields, and of its other slots."""
    if not is_record(cls):
        return None
    names = _field_names(cls)
    slots = [name for base in cls.__mro__ for name, it in vars(base).items() if type(it) is MemberDescriptorType]
    return names, [name for name in slots if name not in names and not name.startswith(("__", "_attrs_"))]


def _field_names(cls: Any) -> tuple[str, ...]:
    if attrs.has(cls):
        return tuple(field.name for field in attrs.fields(cls))
    if dataclasses.is_dataclass(cls):
        return tuple(field.name for field in dataclasses.fields(cls))
    return (*cls.model_fields, "model_extra", *cls.__private_attributes__) if is_model(cls) else tuple(cls._fields)


def _other_state(value: Any, names: tuple[str, ...]) -> list[str]:
    state = getattr(value, "__dict__", ())
    if not state or tuple(state) == names:
        return []
    return [
        name
        for name in state
        if name not in names
        and not name.startswith("__")
        and not isinstance(getattr(type(value), name, None), cached_property)
    ]


def _require_rebuilt(item: Any, twin: Any, stored_as: StoredAsOf) -> None:
    """An attribute that is no field is not stored. The constructor must make it again, and the same if it is data."""
    if twin is UNSET and item is not UNSET:
        raise Refusal("this attribute is not a field, so it would be lost; declare it as one")
    if type(item) in SCALARS or type(item) in _COLLECTIONS:
        require_same(item, twin, stored_as)


def _changed(value: Any, copy: Any) -> Refusal:
    was, now = ("nothing" if item is UNSET else f"{type(item).__name__} {shown(item)}" for item in (value, copy))
    return Refusal(
        f"{was} would come back as {now}; "
        "converters and validators must keep a value that they made, and the members of a union must be distinct"
    )
