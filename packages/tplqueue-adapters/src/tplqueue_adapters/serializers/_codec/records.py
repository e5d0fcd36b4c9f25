"""Classes with named fields, stored as objects."""

from collections.abc import Callable, Iterable
from functools import cached_property
from traceback import walk_tb
from typing import Any, get_origin

import attrs

from tplqueue_adapters.serializers._codec.containers import Array
from tplqueue_adapters.serializers._codec.layouts import fields_of, is_model, is_typed_dict, maker_of
from tplqueue_adapters.serializers._codec.refusal import Refusal, Surplus, mismatch, shown
from tplqueue_adapters.serializers._codec.scalars import STR, Choice
from tplqueue_adapters.serializers._codec.shape import Shape, ShapeOf, Trail, enter

UNSET: Any = object()
_DEFAULTED = "$unset"
"""Lists the fields that a pydantic model was not given. Its `exclude_unset` goes by them."""
_NAMES = Array(list, STR)


class Record(Shape):
    """Its fields are looked up on first use, which lets a class refer to itself. Threads that race find the same."""

    forms = (dict,)

    def __init__(self, kind: Any, shape_of: ShapeOf) -> None:
        cls = get_origin(kind) or kind
        self._kind, self._shape_of = kind, shape_of
        self._cls: Any = dict if is_typed_dict(cls) else cls
        self._get: Callable[[Any, str, Any], Any] = dict.get if self._cls is dict else getattr
        self._is_model = is_model(cls)
        self._open = self._is_model and cls.model_config.get("extra") == "allow"
        self.name = cls.__name__
        self.classes = (self._cls,)
        payload_id = vars(cls).get("payload_id")
        self.tag = payload_id if isinstance(payload_id, str) else self.name

    @cached_property
    def _plan(self) -> tuple[dict[str, Shape], frozenset[str], Callable[[dict[str, Any]], Any]]:
        fields = fields_of(self._kind)
        shapes = {}
        for field in fields:
            try:
                shapes[field.name] = self._shape_of(field.kind)
            except Refusal as refusal:
                refusal.at_field(field.name)
                raise
        return shapes, frozenset(field.name for field in fields if field.required), maker_of(self._cls, fields)

    def fits(self, plain: Any) -> bool:
        return self.misfit(plain) is None

    def fits_but_for_surplus(self, plain: dict[str, Any]) -> bool:
        return self.fits({name: item for name, item in plain.items() if name in self._plan[0]})

    def misfit(self, plain: dict[str, Any]) -> str | None:
        """Why an object is not of this class, going by its keys and by its literals and enums."""
        shapes, required, _ = self._plan
        for name, item in plain.items():
            shape = shapes.get(name)
            if shape is None and not (self._open or (self._is_model and name == _DEFAULTED)):
                return f"{self.name} has no field {shown(name)}"
            if type(shape) is Choice and not shape.fits(item):
                return f"{self.name}.{name} cannot be {shown(item)}"
        missing = required - plain.keys()
        return f"{self.name} needs the field {min(missing)!r}" if missing else None

    def dump(self, value: Any, trail: Trail) -> Any:
        if type(value) is not self._cls:
            refusal = mismatch(self.name, value)
            if isinstance(value, self._cls):
                raise Refusal(f"{refusal}; a subclass is stored only where the annotation names it, as in a union")
            raise refusal
        shapes = self._plan[0]
        plain = {}
        mark = enter(value, trail)
        try:
            for name, shape in shapes.items():
                item = self._get(value, name, UNSET)
                if item is not UNSET:
                    plain[name] = shape.dump(item, trail)
            if self._open or self._cls is dict:
                for name, item in (value.model_extra if self._open else value).items():
                    if name not in shapes:
                        plain[STR.dump(name, trail)] = self._undeclared().dump(item, trail)
        except Refusal as refusal:
            refusal.at_field(name)
            raise
        finally:
            trail.remove(mark)
        trail.room -= 5 * len(plain)  # as in "a":1
        if self._cls is dict:
            self._require_fields(plain)
        elif self._is_model and (defaulted := shapes.keys() - value.model_fields_set):
            plain[_DEFAULTED] = sorted(defaulted)
        return plain

    def load(self, plain: Any) -> Any:
        if type(plain) is not dict:
            raise mismatch(f"{self.name} as an object", plain)
        shapes, _, make = self._plan
        values, defaulted = {}, ()
        try:
            for name, item in plain.items():
                if shape := shapes.get(name):
                    values[name] = shape.load(item)
                elif name == _DEFAULTED and self._is_model:
                    defaulted = _NAMES.load(item)
                else:
                    values[name] = self._undeclared().load(item)
        except Refusal as refusal:
            refusal.at_field(name if len(name) < 80 else shown(name))
            raise
        if self._open or len(values) < len(shapes):
            self._require_fields(values)
        try:
            value = make(self._without_defaults(values, defaulted) if defaulted else values)
        except Exception as error:
            raise _rejection(error, shapes) from error
        if defaulted:
            value.model_fields_set.difference_update(defaulted)
        return value

    def _without_defaults(self, values: dict[str, Any], defaulted: Iterable[str]) -> dict[str, Any]:
        """Leave a model to fill in its own defaults. It takes those as they are, but would make 1.0 of a given 1."""
        for name in defaulted:
            default = self._defaults.get(name, UNSET)
            if name in values and type(values[name]) is type(default) and values[name] == default:
                del values[name]
        return values

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        return {name: field.default for name, field in self._cls.model_fields.items()}

    def _undeclared(self) -> Shape:
        if self._open:
            return self._shape_of(Any)
        raise Surplus(f"{self.name} has no such field; its fields are {', '.join(self._plan[0]) or 'none'}")

    def _require_fields(self, present: dict[str, Any]) -> None:
        if missing := self._plan[1] - present.keys():
            raise Refusal(f"this field is missing, and {self.name} has no default for it").at_field(min(missing))


def _rejection(error: Exception, shapes: dict[str, Shape]) -> Refusal:
    """Describe an error from a constructor, with the field where the error tells which."""
    if type(error).__module__.startswith("pydantic_core") and hasattr(error, "errors"):
        first = error.errors()[0]
        reason, names = first["msg"], first["loc"][:1]
    else:
        # An attrs validator is called with its attribute, and the built-in ones raise with more than a message.
        seen = (item for frame, _ in walk_tb(error.__traceback__) for item in frame.f_locals.values())
        names = [item.name for item in seen if type(item) is attrs.Attribute and item.name in shapes]
        reason = f"{type(error).__name__}: {str(error.args[0] if names and error.args else error)[:1000]}"
    refusal = Refusal(f"the class does not accept it ({reason})")
    return refusal.at_field(names[0]) if names else refusal
