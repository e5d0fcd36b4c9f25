"""What a serializer is."""

from collections.abc import Callable
from typing import Any, Protocol

import attrs

MOST_BYTES = 16 * 2**20
"""The limit on an encoded payload or result. Core enforces it, and a serializer may give up as soon as it is passed."""


@attrs.frozen
class StoredAs:
    """How to store a class that serializers do not know: as a value of a type that they do."""

    kind: Any
    """The type that stands for it in the store, such as `str` or `tuple[Decimal, str]`."""
    dump: Callable[[Any], Any]
    """Turns an instance into a value of that type."""
    load: Callable[[Any], Any]
    """Turns that value into an instance again."""


class Serializer(Protocol):
    """Turns payloads and results into bytes and back, guided by a type that the caller supplies.

    The bytes never name code to import. `kind` is a class or a type expression, and `typing.Any` stands for plain
    JSON data. One instance serves many threads.
    """

    def dumps(self, value: Any, kind: Any) -> bytes:
        """Encode `value`. Raise `SerializationError`, naming the field, unless `loads` would give back its equal."""

    def loads(self, data: bytes, kind: Any) -> Any:
        """Decode a value of type `kind`. Raise `SerializationError`, naming the field, rather than coerce."""
