"""Joins the typed codec to a format, and turns every failure into a `SerializationError`."""

from collections.abc import Callable
from typing import Any

from tplqueue import SerializationError, UnknownField
from tplqueue.contracts import MOST_BYTES
from tplqueue_adapters._text import printable
from tplqueue_adapters.serializers._codec.compare import require_same
from tplqueue_adapters.serializers._codec.refusal import TOO_BIG, Refusal, Surplus, name_of
from tplqueue_adapters.serializers._codec.registry import Shapes
from tplqueue_adapters.serializers._codec.shape import StoredAsOf, new_trail


class TypedSerializer:
    """`write` and `read` carry plain JSON data exactly, and refuse it when it is nested too deeply."""

    def __init__(self, write: Callable[[Any], bytes], read: Callable[[bytes], Any], stored_as: StoredAsOf) -> None:
        self._write = write
        self._read = read
        self._shape_of = Shapes(stored_as).of
        self._stored_as = stored_as

    def dumps(self, value: Any, kind: Any) -> bytes:
        try:
            shape = self._shape_of(kind)
            plain = shape.dump(value, new_trail())
            data = self._write(plain)
            if len(data) > MOST_BYTES:
                raise Refusal(TOO_BIG)
            # Constructors, converters and validators run on the way back, and may change what they are given.
            require_same(value, shape.load(plain), self._stored_as)
        except Exception as error:
            raise _explain("store", kind, error) from _cause(error)
        return data

    def loads(self, data: bytes, kind: Any) -> Any:
        try:
            return self._shape_of(kind).load(self._read(data))
        except Exception as error:
            raise _explain("load", kind, error) from _cause(error)


def _explain(verb: str, kind: Any, error: Exception) -> SerializationError:
    refusal = Refusal.of(error)
    error_class = UnknownField if verb == "load" and isinstance(refusal, Surplus) else SerializationError
    return error_class(printable(f"Cannot {verb} {name_of(kind)}{refusal.path}: {refusal}"))


def _cause(error: Exception) -> BaseException | None:
    return error.__cause__ if isinstance(error, Refusal) else error
