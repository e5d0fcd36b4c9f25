"""Jobs among a task's arguments: which parameter takes which of its handler's `inputs`."""

from collections.abc import Sequence
from typing import Any, TypeAlias, get_args, get_origin

import attrs

from tplqueue import Job
from tplqueue_adapters.tasks._parameters import Parameters

Place: TypeAlias = int | list[int | None] | tuple[int | None, ...] | dict[str, int | None]
"""The numbers of inputs, in the shape of an argument. `None` stands for an item that is stored with the payload."""


@attrs.define
class Links:
    """What a payload keeps of its job's dependencies."""

    places: dict[str, Place]
    count: int
    """How many dependencies there are. A follow-up's inputs have its failure before them."""


def take_jobs(parameters: Parameters, values: dict[str, Any]) -> tuple[list[Job[Any]], dict[str, Place]]:
    """Take the jobs out of a call's arguments. Return them, each once, and where their results go."""
    numbers: dict[Job[Any], int] = {}
    places: dict[str, Place] = {}

    def number(item: object) -> Any:
        return numbers.setdefault(item, len(numbers)) if isinstance(item, Job) else None

    for name, value in list(values.items()):
        rest: Any
        if isinstance(value, Job):
            places[name], rest = number(value), None
        elif type(value) in (list, tuple) and any(isinstance(item, Job) for item in value):
            places[name] = type(value)(map(number, value))
            rest = type(value)(item for item in value if not isinstance(item, Job))
            if rest and type(value) is tuple and _has_fixed_length(parameters.kinds[name]):
                raise TypeError(f"{parameters.title}(): {name!r} is a tuple of fixed length, so give all jobs or none")
        elif type(value) is dict and any(isinstance(item, Job) for item in value.values()):
            places[name] = {key: number(item) for key, item in value.items()}
            rest = {key: item for key, item in value.items() if not isinstance(item, Job)}
        else:
            continue
        if rest:
            values[name] = rest
        else:
            del values[name]
    return list(numbers), places


def _has_fixed_length(kind: Any) -> bool:
    """Whether an annotation is a tuple that could not be stored with its jobs left out."""
    kinds = [kind] if get_origin(kind) is tuple else get_args(kind)  # or the members of a union
    return any(get_origin(each) is tuple and ... not in get_args(each) for each in kinds)


def put_results(values: dict[str, Any], links: Links, inputs: Sequence[Any]) -> None:
    """Put each result where its job was."""
    results = inputs[len(inputs) - links.count :]
    for name, place in links.places.items():
        if isinstance(place, int):
            values[name] = results[place]
        elif isinstance(place, dict):
            values[name] = {key: values[name][key] if at is None else results[at] for key, at in place.items()}
        else:
            stored = iter(values.get(name, ()))
            values[name] = type(place)(next(stored) if number is None else results[number] for number in place)
