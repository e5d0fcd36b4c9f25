"""The payload class of a function: a field for each parameter, of which a payload holds those that were given."""

import dataclasses
from collections.abc import Callable
from typing import Any

from tplqueue_adapters.tasks._links import Links
from tplqueue_adapters.tasks._parameters import Parameters

LINKS = "$jobs"
"""The field for `Links`. No parameter can have this name."""


def payload_class(
    parameters: Parameters, payload_id: str, rebuild: Callable[..., Any], job_of: Callable[..., Any]
) -> type:
    """Make the class. `rebuild(values, is_local)` makes an instance again in another process, and must pickle.

    `job_of(payload, **options)` makes the task's job of an instance that is enqueued bare.
    """
    required = parameters.required

    def initialize(self: Any, /, **values: Any) -> None:
        if not required <= values.keys():
            linked = values[LINKS].places if LINKS in values else ()
            for name in sorted(required.difference(values, linked)):
                raise TypeError(f"the argument {name!r} is missing, and {parameters.title} has no default for it")
        self.__dict__ = values

    def as_job(self: Any, /, **options: Any) -> Any:
        return job_of(self, **options)

    # Every field is optional to a serializer, since a default or a job's result may fill it, and none is ever made.
    kinds = {name: parameters.kinds[name] for name in parameters.data} | {LINKS: Links}
    namespace: dict[str, Any] = {name: dataclasses.field(default_factory=object) for name in kinds}
    namespace |= {
        "__annotations__": kinds,
        "__doc__": f"The arguments of {parameters.title}.",
        "__init__": initialize,
        "__reduce__": lambda self: (rebuild, (vars(self), is_local(self))),
        "__tplqueue_job__": as_job,
    }
    if "payload_id" in kinds:
        namespace["__getattribute__"] = _hide_the_class_id
    module, _, name = parameters.title.rpartition(".")
    made = type(name, (_Arguments,), namespace | {"__module__": __name__})
    cls: Any = dataclasses.dataclass(init=False, repr=False, eq=False)(made)
    cls.payload_id, cls.__module__ = payload_id, module
    return cls  # type: ignore[no-any-return]


class _Arguments:
    __slots__ = ("__dict__", "__is_local__")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    __hash__ = None  # type: ignore[assignment]


def _hide_the_class_id(self: Any, name: str) -> Any:
    """Keep the class's id from being stored as an omitted argument of the same name."""
    if name == "payload_id" and name not in vars(self):
        raise AttributeError(name)
    return object.__getattribute__(self, name)


def new_payload(cls: type, values: dict[str, Any], local: bool) -> Any:
    """Make a payload of arguments that have been checked."""
    payload: Any = object.__new__(cls)
    payload.__dict__, payload.__is_local__ = values, local
    return payload


def is_local(payload: object) -> bool:
    """Whether a payload is the one that its job was built with, and was not read from a store."""
    return getattr(payload, "__is_local__", False)


def job_maker(payload: object) -> Callable[..., Any] | None:
    """For the payload of a task, ours or Django's, return what makes its job, given the options of `using`."""
    return None if isinstance(payload, type) else getattr(payload, "__tplqueue_job__", None)
