"""Finds the fields of each family of classes, and how to make an instance from their values."""

import dataclasses
import sys
from collections import deque
from collections.abc import Callable, Mapping
from enum import Enum
from functools import partial
from types import UnionType
from typing import Annotated, Any, Literal, NotRequired, Required, TypeVar, Union, get_args, get_origin, get_type_hints

import attrs

from tplqueue_adapters.serializers._codec.refusal import Refusal

OR_ITS_VALUE = object()
"""Marks an enum where the value of a member may stand in its place."""
_WITH_CONTENTS = (list, tuple, deque, dict, set, frozenset, str, bytes, bytearray, int, float)


@attrs.frozen
class Field:
    name: str
    kind: Any
    required: bool
    parameter: str | None
    """What the constructor calls it, or None if it is set afterwards."""


def is_model(cls: type) -> bool:
    # A program that has not imported pydantic has no models, and need not pay for the import.
    pydantic = sys.modules.get("pydantic.main")
    return pydantic is not None and issubclass(cls, pydantic.BaseModel)


def is_namedtuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


def is_typed_dict(cls: type) -> bool:
    return issubclass(cls, dict) and hasattr(cls, "__required_keys__")


def is_record(cls: Any) -> bool:
    return isinstance(cls, type) and (
        attrs.has(cls) or dataclasses.is_dataclass(cls) or is_namedtuple(cls) or is_typed_dict(cls) or is_model(cls)
    )


def fields_of(kind: Any) -> list[Field]:
    cls = get_origin(kind) or kind
    if is_model(cls):
        if not cls.__pydantic_complete__:
            cls.model_rebuild()
        held = _with_enum_values if cls.model_config.get("use_enum_values") else lambda kind: kind
        return [Field(name, held(f.annotation), f.is_required(), name) for name, f in cls.model_fields.items()]
    if issubclass(cls, _WITH_CONTENTS) and not (is_namedtuple(cls) or is_typed_dict(cls)):
        raise Refusal(f"{cls.__name__} extends a built-in type whose contents would be lost; keep them in a field")
    hint = _Hints(kind)
    if attrs.has(cls):
        return [
            Field(a.name, hint(a.name, a.type), a.init and a.default is attrs.NOTHING, a.alias if a.init else None)
            for a in attrs.fields(cls)
        ]
    if dataclasses.is_dataclass(cls):
        missing = dataclasses.MISSING
        return [
            Field(
                f.name,
                hint(f.name),
                f.init and f.default is missing and f.default_factory is missing,
                f.name if f.init else None,
            )
            for f in dataclasses.fields(cls)
        ]
    if is_typed_dict(cls):
        return [_key(cls, name, hint(name)) for name in _annotations(cls)]
    return [Field(name, hint(name), name not in cls._field_defaults, name) for name in cls._fields]


def _with_enum_values(kind: Any) -> Any:
    """What a field holds under pydantic's `use_enum_values`: the same type, with each enum in it marked."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is None and isinstance(kind, type) and issubclass(kind, Enum):
        return Annotated[kind, OR_ITS_VALUE]
    if origin is Literal or (held := tuple(map(_with_enum_values, arguments))) == arguments:
        return kind
    generic: Any = Union if origin is UnionType else origin
    return generic[held]


def _key(cls: Any, name: str, kind: Any) -> Field:
    # __required_keys__ does not see Required and NotRequired in an annotation that is a string.
    marker = get_origin(get_args(kind)[0] if get_origin(kind) is Annotated else kind)
    return Field(name, kind, marker is Required or (marker is not NotRequired and name in cls.__required_keys__), name)


def maker_of(cls: Any, fields: list[Field]) -> Callable[[dict[str, Any]], Any]:
    """Return a function from values by field name to an instance. The class's own validation runs."""
    if is_model(cls):
        if cls.__pydantic_root_model__:
            return lambda values: cls(**values)
        return lambda values: cls.model_validate(values, by_alias=False, by_name=True)
    construct = partial(_validate, cls) if _is_pydantic_dataclass(cls) else cls
    if all(field.parameter == field.name for field in fields):
        return lambda values: construct(**values)

    def make(values: dict[str, Any]) -> Any:
        given = [field for field in fields if field.name in values]
        instance = construct(**{field.parameter: values[field.name] for field in given if field.parameter})
        for field in given:
            if field.parameter is None:
                object.__setattr__(instance, field.name, values[field.name])
        return instance

    return make


def _is_pydantic_dataclass(cls: type) -> bool:
    pydantic = sys.modules.get("pydantic.dataclasses")
    return pydantic is not None and bool(pydantic.is_pydantic_dataclass(cls))


def _validate(cls: Any, /, **values: Any) -> Any:
    """Do what the constructor of a pydantic dataclass does, but by the fields' names and not their aliases."""
    from pydantic_core import ArgsKwargs

    instance = cls.__new__(cls)
    arguments = ArgsKwargs((), values)
    cls.__pydantic_validator__.validate_python(arguments, self_instance=instance, by_alias=False, by_name=True)
    return instance


class _Hints:
    """Resolves annotations one by one, so that a ClassVar which names a missing type does no harm."""

    def __init__(self, kind: Any) -> None:
        self._cls = get_origin(kind) or kind
        self._bindings: dict[type, dict[Any, Any]] = {}
        self._bind(kind)

    def _bind(self, kind: Any) -> None:
        cls = get_origin(kind) or kind
        if isinstance(cls, type) and not self._bindings.get(cls):
            bound = self._bindings[cls] = dict(zip(getattr(cls, "__parameters__", ()), get_args(kind), strict=False))
            for base in vars(cls).get("__orig_bases__", cls.__bases__):
                self._bind(
                    substitute(base, bound) if get_args(base) and get_origin(base).__module__ != "typing" else base
                )

    def __call__(self, name: str, declared: Any = None) -> Any:
        owner = next((base for base in self._cls.__mro__ if name in _annotations(base)), self._cls)
        annotation = _annotations(owner).get(name, Any if declared is None else declared)
        try:
            kind = resolve(annotation, owner)
        except Exception as error:
            reason = f"its annotation cannot be resolved ({error}); define or import that name at the top of its module"
            raise Refusal(reason).at_field(name) from error
        # A TypedDict copies the annotations of its bases, which are not in its MRO.
        scopes = self._bindings.values() if is_typed_dict(owner) else [self._bindings.get(owner, {})]
        return substitute(kind, {variable: value for scope in scopes for variable, value in scope.items()})


def _annotations(cls: type) -> Mapping[str, Any]:
    if sys.version_info >= (3, 14):
        import annotationlib

        return annotationlib.get_annotations(cls, format=annotationlib.Format.FORWARDREF)
    return getattr(cls, "__annotations__", {})


def resolve(annotation: Any, owner: Any) -> Any:
    """Evaluate the strings in an annotation, where the class or type alias `owner` was defined."""
    module = getattr(sys.modules.get(owner.__module__), "__dict__", {})
    nested = {name: value for name, value in getattr(owner, "__dict__", {}).items() if isinstance(value, type)}
    local = nested | {named.__name__: named for named in (owner, *getattr(owner, "__type_params__", ()))}
    holder = type("Holder", (), {"__annotations__": {"it": annotation}})
    return get_type_hints(holder, module, local, include_extras=True)["it"]


def substitute(kind: Any, bound: dict[Any, Any]) -> Any:
    """Put types in place of the type variables in `kind`."""
    if isinstance(kind, TypeVar):
        return bound.get(kind, kind)
    variables = getattr(kind, "__parameters__", ()) if get_origin(kind) else ()
    return kind[tuple(bound.get(variable, variable) for variable in variables)] if variables and bound else kind
