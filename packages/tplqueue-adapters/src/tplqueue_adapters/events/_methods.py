"""Classes and objects whose methods are handlers."""

import inspect
import types
from collections.abc import Callable
from typing import Any

from tplqueue import Kernel, is_handler


def marked_methods(owner: object) -> dict[str, Callable[..., Any]]:
    """Return the methods that are marked with `tplqueue.handler`, by name, in the order of their definitions.

    Given a class, the class stands in for `self`: such a method shows its parameters, but is not for calling.
    """
    cls = owner if isinstance(owner, type) else type(owner)
    names = [name for base in reversed(cls.__mro__) for name in vars(base)]
    methods = {}
    for name in names:
        member = inspect.getattr_static(cls, name)  # so that no property runs
        if isinstance(member, staticmethod | classmethod):
            if is_handler(member.__func__):
                methods[name] = getattr(owner, name)
        elif is_handler(member):
            methods[name] = types.MethodType(member, owner)
    return methods


def instantiate(cls: type[Any], kernel: Kernel) -> object:
    """Call a class with the services that its `__init__` asks for."""
    if not inspect.isfunction(cls.__init__):  # such as `object`'s, which has no annotations to read
        return cls()
    return cls(**getattr(kernel.bind(cls.__init__), "keywords", {}))
