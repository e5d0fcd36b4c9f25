"""Job graphs as plain data, so that every contender builds the same one."""

import random
from collections.abc import Sequence

import attrs


@attrs.frozen
class Graph:
    """Job `i` depends on the jobs `parents[i]`, which all come before it."""

    name: str
    parents: Sequence[Sequence[int]]
    last_jobs: list[int] = attrs.field(init=False)
    """The jobs that nothing depends on."""

    def __len__(self) -> int:
        return len(self.parents)

    @last_jobs.default
    def _last_jobs(self) -> list[int]:
        needed = {parent for parents in self.parents for parent in parents}
        return [job for job in range(len(self)) if job not in needed]


def chain(jobs: int) -> Graph:
    return Graph("chain", [(), *((job,) for job in range(jobs - 1))])


def fan_in(jobs: int) -> Graph:
    return Graph("fan-in", [*[()] * (jobs - 1), range(jobs - 1)])


def unrelated(jobs: int) -> Graph:
    return Graph("unrelated", [()] * jobs)


def layers(jobs: int, width: int = 100) -> Graph:
    """Layers in which each job depends on three of the layer before."""
    rng = random.Random(0)

    def parents(job: int) -> Sequence[int]:
        layer_start = job - job % width
        return rng.sample(range(layer_start - width, layer_start), 3) if layer_start else ()

    return Graph("layers", [parents(job) for job in range(jobs)])
