"""Chooses the shape for a type expression, and keeps it.

Not with cattrs: its ready-made hooks coerce and follow subclasses, and with those replaced none of it is left.
"""

from collections import Counter, OrderedDict, abc, deque
from datetime import date, datetime
from enum import Enum
from functools import lru_cache
from types import UnionType
from typing import (
    Annotated,
    Any,
    Final,
    Literal,
    NewType,
    NotRequired,
    Required,
    TypeVar,
    Union,
    get_args,
    get_origin,
)

from tplqueue_adapters.serializers._codec import scalars
from tplqueue_adapters.serializers._codec.adapted import Adapted, standard
from tplqueue_adapters.serializers._codec.containers import Array, Deque, Dictionary, FixedTuple, PlainData
from tplqueue_adapters.serializers._codec.layouts import OR_ITS_VALUE, is_record, resolve, substitute
from tplqueue_adapters.serializers._codec.records import Record
from tplqueue_adapters.serializers._codec.refusal import Refusal, name_of
from tplqueue_adapters.serializers._codec.shape import Shape, StoredAsOf
from tplqueue_adapters.serializers._codec.unions import OneOf

_WRAPPERS = (Annotated, Final, Required, NotRequired)
_CONCRETE = (list, tuple, set, frozenset, deque, dict, OrderedDict, Counter)
_ABSTRACT: dict[Any, tuple[type, ...]] = {
    abc.Iterable: (list, tuple, set, frozenset),
    abc.Collection: (list, tuple, set, frozenset),
    abc.Sequence: (list, tuple),
    abc.MutableSequence: (list,),
    abc.Set: (set, frozenset),
    abc.MutableSet: (set,),
    abc.Mapping: (dict, OrderedDict),
    abc.MutableMapping: (dict, OrderedDict),
}
# These are markers: the field holds a standard value, which pydantic checks.
_PYDANTIC = {
    **dict.fromkeys(("AwareDatetime", "NaiveDatetime", "PastDatetime", "FutureDatetime"), datetime),
    **dict.fromkeys(("PastDate", "FutureDate"), date),
    "EmailStr": str,
    "JsonValue": Any,
}


class Shapes:
    """Builds the shape of each type once. Any thread may ask."""

    def __init__(self, stored_as: StoredAsOf) -> None:
        self._stored_as = stored_as
        self._build_once = lru_cache(maxsize=None)(self._build)

    def of(self, kind: Any) -> Shape:
        try:
            return self._build_once(kind)
        except TypeError:  # Annotated takes metadata that cannot be hashed.
            return self._build(kind)

    def _build(self, kind: Any) -> Shape:
        origin, arguments = get_origin(kind) or kind, get_args(kind)
        if getattr(kind, "__name__", None) in _PYDANTIC and kind.__module__.startswith("pydantic."):
            return self.of(_PYDANTIC[kind.__name__])
        if isinstance(origin, type) and (shape := self._of_class(kind, origin, arguments)):
            return shape
        if kind is None:
            return scalars.SCALARS[None]
        if origin is Union:
            return self._union(kind)
        if origin is Literal:
            return scalars.literal(name_of(kind), arguments)
        if origin is Annotated and arguments[1] is OR_ITS_VALUE:
            return scalars.enum(arguments[0], or_its_value=True)
        if origin in _WRAPPERS and arguments:
            return self.of(arguments[0])
        if isinstance(kind, NewType):
            return self.of(kind.__supertype__)
        if isinstance(kind, TypeVar):
            return self.of(Union[kind.__constraints__] if kind.__constraints__ else kind.__bound__ or Any)  # noqa: UP007
        if type(origin).__name__ == "TypeAliasType":  # typing's, or that of typing_extensions
            return self._alias(origin, arguments)
        raise Refusal(
            f"{name_of(kind)} is not a type that can be stored; "
            "use a standard value type, an attrs class, a dataclass or a pydantic model, "
            "or say how to store it in a tplqueue_types hook"
        )

    def _of_class(self, kind: Any, cls: Any, arguments: tuple[Any, ...]) -> Shape | None:
        if stored_as := self._stored_as(cls):
            if cls in scalars.SCALARS or cls in _CONCRETE:
                raise Refusal(f"{cls.__name__} has a stored form of its own; take it out of the tplqueue_types hook")
            return Adapted(cls, stored_as, self.of)
        if cls is Any or cls is object:
            return PlainData()
        if cls is UnionType:
            return self._union(kind)
        if cls is tuple and hasattr(kind, "__args__") and arguments[1:] != (...,):
            return FixedTuple([self.of(item) for item in arguments])
        if cls in _CONCRETE:
            return self._collection(cls, arguments)
        if cls in _ABSTRACT:
            members = [self._collection(each, arguments) for each in _ABSTRACT[cls]]
            return OneOf(" or ".join(member.name for member in members), lambda: members)
        if cls in scalars.SCALARS:
            return scalars.SCALARS[cls]
        if stored_as := standard(cls):
            return Adapted(cls, stored_as, self.of)
        if issubclass(cls, Enum):
            return scalars.enum(cls)
        return Record(kind, self.of) if is_record(cls) else None

    def _collection(self, cls: type, arguments: tuple[Any, ...]) -> Shape:
        if cls is Counter:
            return Dictionary(cls, self.of(arguments[0] if arguments else Any), scalars.INT)
        if issubclass(cls, dict):
            key, item = arguments or (Any, Any)
            return Dictionary(cls, self.of(key), self.of(item))
        shape = self.of(arguments[0] if arguments else Any)
        return Deque(shape) if cls is deque else Array(cls, shape)

    def _union(self, kind: Any) -> Shape:
        # A | B and B | A are one key to a cache, so the order in which they were written must not matter.
        members = [self.of(member) for member in sorted(get_args(kind), key=name_of)]
        return OneOf(name_of(kind), lambda: members)

    def _alias(self, alias: Any, arguments: tuple[Any, ...]) -> Shape:
        bound = dict(zip(alias.__type_params__, arguments, strict=False))
        return OneOf(alias.__name__, lambda: [self.of(substitute(resolve(alias.__value__, alias), bound))])
