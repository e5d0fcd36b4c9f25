"""Reading a user's function the same way on every Python."""

import inspect
import sys
from collections.abc import Callable
from typing import Any


def signature(fn: Callable[..., Any]) -> inspect.Signature:
    """Return a function's signature, even if an annotation names what only type checkers import."""
    if sys.version_info >= (3, 14):  # where it evaluates annotations by default
        import annotationlib

        return inspect.signature(fn, annotation_format=annotationlib.Format.FORWARDREF)
    return inspect.signature(fn)
