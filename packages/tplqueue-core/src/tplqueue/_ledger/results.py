"""The type by which a job's result is stored, and read back."""

from collections import ChainMap
from collections.abc import Iterable, Sequence
from typing import Any, Union, get_args, get_origin

from tplqueue._graph.rules import Failure
from tplqueue._plugins.kernel import Kernel, registry_of
from tplqueue._plugins.services import alternatives
from tplqueue.contracts.errors import SerializationError
from tplqueue.contracts.rows import JobRow

_SCALARS = frozenset({str, int, float, bool, type(None)})
_DEEPEST = 200


def encode_result(value: Any, row: JobRow, kernel: Kernel) -> tuple[bytes | None, str | None]:
    """Return a result's bytes and its row's `result_of`."""
    registry, serializer = registry_of(kernel), kernel.serializer(row.serializer)
    if (declared := getattr(registry.payloads.values[row.payload_id], "result_type", Any)) is not Any:
        data = serializer.dumps(value, declared)
        return (None, None) if value is None else (data, row.payload_id)
    if value is None:
        return None, None
    annotated = registry.handlers.values[row.payload_id].returns
    if annotated is not Any and not _is_plain(value):
        try:
            data = serializer.dumps(value, annotated)
        except SerializationError as refusal:
            try:
                return serializer.dumps(value, Any), ""  # the annotation may be vague, or wrong
            except SerializationError:
                raise refusal from None
        if not _is_plain(serializer.loads(data, annotated)):  # or else any reader can have it
            return data, row.payload_id
    return serializer.dumps(value, Any), ""


def _is_plain(value: Any, depth: int = 0) -> bool:
    if depth > _DEEPEST:  # which the serializer refuses
        return True
    if type(value) is list:
        return all(_is_plain(item, depth + 1) for item in value)
    if type(value) is dict:
        return all(type(key) is str and _is_plain(item, depth + 1) for key, item in value.items())
    return type(value) in _SCALARS


def result_type(row: JobRow, kernel: Kernel, classes: dict[str, type], expected: Any) -> Any:
    """Return the type that wrote a result if it is known here, or else `expected`. `None` is no expectation."""
    if not (writer := row.result_of):
        return Any
    known, handlers = ChainMap(registry_of(kernel).payloads.values, classes), registry_of(kernel).handlers.values
    if (declared := getattr(known.get(writer), "result_type", Any)) is not Any:
        return declared
    if writer in handlers:
        return handlers[writer].returns
    if (declared := getattr(known.get(row.payload_id), "result_type", Any)) is not Any:
        return declared  # it was replaced by a job whose class we lack
    if expected is not None:
        return expected
    return Any if writer in known else None


def item_type(annotation: Any) -> Any:
    """Return `X` for `list[X]` or `list[X | Failure]`, or else `None`."""
    if get_origin(annotation) not in (list, Sequence, Iterable):
        return None
    items = [kind for item in get_args(annotation) for kind in alternatives(item) if kind is not Failure]
    return None if not items or Any in items or object in items else Union[*items]
