"""Why a value is refused, and where in the whole it is."""

import re
import reprlib
from typing import Any, Self

from tplqueue.contracts import MOST_BYTES

MAX_DEPTH = 200
TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep; store it in a flatter form"
TOO_BIG = f"the whole takes more than the limit of {MOST_BYTES >> 20} MiB; keep the data elsewhere and pass its address"

_brief = reprlib.Repr()
_brief.maxlevel = 2
_brief.maxstring = _brief.maxother = 80


class Refusal(Exception):
    """Each container that this passes through adds its step, so a path costs nothing until it is needed."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self._steps: list[str] = []

    @classmethod
    def of(cls, error: Exception) -> "Refusal":
        """`error` as a refusal. It may come from a user's constructor, validator or property."""
        if isinstance(error, Refusal):
            return error
        refusal = cls(f"{type(error).__name__}: {str(error)[:1000]}")
        refusal.__cause__ = error
        return refusal

    def at_field(self, name: str) -> Self:
        self._steps.append(f".{name}")
        return self

    def at_item(self, key: Any) -> Self:
        self._steps.append(f"[{shown(key)}]")
        return self

    @property
    def path(self) -> str:
        steps = self._steps[::-1]
        return "".join(steps if len(steps) <= 24 else [*steps[:12], " ... ", *steps[-12:]])


class Surplus(Refusal):
    """The data has a field that its class lacks, as when a later version of the class wrote it."""


def mismatch(expected: str, found: Any) -> Refusal:
    got = "None" if found is None else f"{type(found).__name__} {shown(found)}"
    return Refusal(f"expected {expected}, got {got}")


def shown(value: Any) -> str:
    try:
        return _brief.repr(value)
    except ValueError:  # Python will not print an int of thousands of digits.
        return "(too long to show)"


def name_of(kind: Any) -> str:
    return kind.__name__ if isinstance(kind, type) else re.sub(r"(?:\w+\.|<locals>\.)+(?=\w)", "", repr(kind))
