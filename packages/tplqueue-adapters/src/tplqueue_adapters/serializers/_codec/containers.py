"""Lists, sets, tuples, dicts and plain JSON data."""

import re
from collections import deque
from typing import Any

from tplqueue_adapters.serializers._codec.refusal import Refusal, mismatch, shown
from tplqueue_adapters.serializers._codec.scalars import INT, SCALAR, STR
from tplqueue_adapters.serializers._codec.shape import Shape, Trail, enter
from tplqueue_adapters.serializers._codec.stand_ins import plain_value

_MAXLEN, _ITEMS = "$maxlen", "$items"
_INT_KEY = re.compile(r"0|-?[1-9][0-9]{0,19}")


class Container(Shape):
    def __init__(self, cls: type, form: type) -> None:
        self.name = cls.__name__
        self.classes = (cls,)
        self.forms = (form,)
        self._cls: Any = cls

    def fits(self, plain: Any) -> bool:
        return True


class Array(Container):
    """Any number of items of one type."""

    def __init__(self, cls: type, item: Shape) -> None:
        super().__init__(cls, list)
        self._item = item

    def dump(self, value: Any, trail: Trail) -> Any:
        if type(value) is not self._cls:
            raise mismatch(self.name, value)
        plain: list[Any] = []
        dump = self._item.dump
        mark = enter(value, trail, len(value))
        try:
            for item in value:
                plain.append(dump(item, trail))  # noqa: PERF401 - the length so far is the index of a bad item
        except Refusal as refusal:
            refusal.at_item(len(plain))
            raise
        finally:
            trail.remove(mark)
        return plain

    def load(self, plain: Any) -> Any:
        if type(plain) is not list:
            raise mismatch(f"{self.name} as an array", plain)
        items: list[Any] = []
        load = self._item.load
        try:
            for item in plain:
                items.append(load(item))  # noqa: PERF401
        except Refusal as refusal:
            refusal.at_item(len(items))
            raise
        try:
            return items if self._cls is list else self._cls(items)
        except TypeError as error:
            raise Refusal.of(error) from error


class Deque(Array):
    """An array, which is put in an object if the deque has a `maxlen`."""

    def __init__(self, item: Shape) -> None:
        super().__init__(deque, item)
        self.forms = (list, dict)

    def fits(self, plain: Any) -> bool:
        return type(plain) is list or plain.keys() == {_MAXLEN, _ITEMS}

    def dump(self, value: Any, trail: Trail) -> Any:
        items = super().dump(value, trail)
        return items if value.maxlen is None else {_MAXLEN: value.maxlen, _ITEMS: items}

    def load(self, plain: Any) -> Any:
        if type(plain) is not dict or not self.fits(plain):
            return super().load(plain)
        items, maxlen = super().load(plain[_ITEMS]), INT.load(plain[_MAXLEN])
        if len(items) > maxlen:
            raise Refusal(f"it has {len(items)} items, which is more than its maxlen of {maxlen}")
        return deque(items, maxlen)


class FixedTuple(Container):
    """A tuple with a type for each place."""

    def __init__(self, items: list[Shape]) -> None:
        super().__init__(tuple, list)
        self._items = items

    def fits(self, plain: Any) -> bool:
        return len(plain) == len(self._items)

    def dump(self, value: Any, trail: Trail) -> Any:
        if type(value) is not tuple or not self.fits(value):
            raise mismatch(f"a tuple of {len(self._items)}", value)
        plain: list[Any] = []
        mark = enter(value, trail, len(value))
        try:
            for shape, item in zip(self._items, value, strict=True):
                plain.append(shape.dump(item, trail))
        except Refusal as refusal:
            refusal.at_item(len(plain))
            raise
        finally:
            trail.remove(mark)
        return plain

    def load(self, plain: Any) -> Any:
        if type(plain) is not list or not self.fits(plain):
            raise mismatch(f"an array of {len(self._items)}", plain)
        items: list[Any] = []
        try:
            for shape, item in zip(self._items, plain, strict=True):
                items.append(shape.load(item))
        except Refusal as refusal:
            refusal.at_item(len(items))
            raise
        return tuple(items)


class Dictionary(Container):
    """An object if its keys are ints or are stored as strings, and otherwise an array of pairs."""

    def __init__(self, cls: type, key: Shape, item: Shape) -> None:
        self._key = STR if isinstance(key, PlainData) else key
        self._item = item
        self._paired = not (self._key.textual or key is INT)
        super().__init__(cls, list if self._paired else dict)

    def dump(self, value: Any, trail: Trail) -> Any:
        if type(value) is not self._cls:
            raise mismatch(self.name, value)
        pairs = []
        mark = enter(value, trail, len(value))
        try:
            for key, item in value.items():
                pairs.append([self._key.dump(key, trail), self._item.dump(item, trail)])
        except Refusal as refusal:
            refusal.at_item(key)
            raise
        finally:
            trail.remove(mark)
        return pairs if self._paired else {str(key): item for key, item in pairs}

    def load(self, plain: Any) -> Any:
        if type(plain) not in self.forms:
            raise mismatch(f"{self.name} as {'an array of pairs' if self._paired else 'an object'}", plain)
        value = self._cls()
        for pair in plain if self._paired else plain.items():
            if self._paired and (type(pair) is not list or len(pair) != 2):
                raise mismatch("a pair of a key and a value", pair).at_item(len(value))
            stored, item = pair
            try:
                key = self._key.load(int(stored) if self._key is INT and _INT_KEY.fullmatch(stored) else stored)
                if key in value:
                    raise Refusal(f"the key {shown(key)} is there twice")
                value[key] = self._item.load(item)
            except Refusal as refusal:
                refusal.at_item(stored)
                raise
        return value


class PlainData(Shape):
    """`Any`: what JSON gives back as it was, with no type to go by."""

    name = "Any"
    classes = forms = (*SCALAR.classes, list, dict)

    def __init__(self) -> None:
        self._shapes = dict.fromkeys(SCALAR.classes, SCALAR.dump)
        self._shapes |= {list: Array(list, self).dump, dict: Dictionary(dict, STR, self).dump}

    def dump(self, value: Any, trail: Trail) -> Any:
        dump = self._shapes.get(type(value)) or self._shapes.get(type(value := plain_value(value)))
        if dump is None:
            refusal = mismatch("plain JSON data", value)
            raise Refusal(f"{refusal}; declare its type, in an annotation or the payload's result_type")
        return dump(value, trail)

    def load(self, plain: Any) -> Any:
        return plain
