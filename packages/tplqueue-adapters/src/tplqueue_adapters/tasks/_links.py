"""Jobs among a task's arguments: which parameter takes which of its handler's `inputs`."""

from collections.abc import Sequence
from inspect import Parameter
from typing import Any, TypeAlias

import attrs

from tplqueue import Job
from tplqueue_adapters.tasks._parameters import Parameters

Place: TypeAlias = int | list[int | None] | tuple[int | None, ...] | dict[str, int]
"""The numbers of inputs, in the shape of an argument. `None` stands for the next of its stored items."""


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

    def number(job: Job[Any]) -> int:
        return numbers.setdefault(job, len(numbers))

    for name, value in list(values.items()):
        rest: Any
        if isinstance(value, Job):
            places[name], rest = number(value), None
        elif type(value) in (list, tuple) and any(isinstance(item, Job) for item in value):
            places[name] = type(value)(number(item) if isinstance(item, Job) else None for item in value)
            rest = type(value)(item for item in value if not isinstance(item, Job))
        elif parameters.data[name].kind is Parameter.VAR_KEYWORD and (
            jobs := {key: number(item) for key, item in value.items() if isinstance(item, Job)}
        ):
            places[name], rest = jobs, {key: item for key, item in value.items() if key not in jobs}
        else:
            continue
        if rest:
            values[name] = rest
        else:
            del values[name]
    return list(numbers), places


def put_results(values: dict[str, Any], links: Links, inputs: Sequence[Any]) -> None:
    """Put each result where its job was."""
    results = inputs[len(inputs) - links.count :]
    for name, place in links.places.items():
        if isinstance(place, int):
            values[name] = results[place]
        elif isinstance(place, dict):
            values[name] = values.get(name, {}) | {key: results[number] for key, number in place.items()}
        else:
            stored = iter(values.get(name, ()))
            values[name] = type(place)(next(stored) if number is None else results[number] for number in place)
