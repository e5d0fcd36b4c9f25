"""What a comparison is, and how one is measured."""

import asyncio
import functools
import gc
import importlib.util
import statistics
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import attrs

from .workflows import Workflow

if TYPE_CHECKING:
    from .databases import Database

SLOTS = 8
PATIENCE = 600  # seconds after which a contender counts as stuck

Contender = Callable[[], float]
"""Does the work once, checks it, and returns its figure."""


class NotInstalled(Exception):
    """A peer cannot take part."""


class GaveUp(Exception):
    """A step of a turn took too long to wait for."""

    def __str__(self) -> str:
        return f"gave up after {self.args[0]:g} s"


def peer(module: str, library: str, function: str) -> Callable[..., float]:
    """Stand for a function of one of our modules that imports a library which may be missing."""
    return functools.partial(_call_peer, module, library, function)


def _call_peer(module, library, function, *arguments, **options):
    require(library)
    return getattr(importlib.import_module(f".{module}", __package__), function)(*arguments, **options)


def require(library: str) -> None:
    if not importlib.util.find_spec(library):
        raise NotInstalled(f"{library} is not installed")


@attrs.frozen
class Settings:
    scale: float = 1.0
    workflows: Sequence[Workflow] = ()
    databases: Sequence["Database"] = ()

    def size(self, jobs: int) -> int:
        return max(2, round(jobs * self.scale))

    def on(self, name: str) -> list["Database"]:
        """The database of that name, if it takes part."""
        return [database for database in self.databases if database.name == name]


@attrs.frozen
class Unit:
    name: str
    more_is_better: bool = False


JOBS_PER_SECOND = Unit("jobs/s", more_is_better=True)


@attrs.frozen(kw_only=True)
class Comparison:
    """One piece of work and those who do it.

    `goal` bounds the ratio of our figure to the best peer's or, with no peers, our
    figure itself. It must hold, while `aim` is only hoped for. `references` are shown
    for scale and take no part in either.
    With no goal, the figures are only reported.
    """

    title: str
    unit: Unit
    ours: Contender
    goal: float | None
    aim: float | str | None = None
    label: str = "tplqueue"
    peers: Mapping[str, Contender] = attrs.field(factory=dict)
    references: Mapping[str, Contender] = attrs.field(factory=dict)
    max_rounds: int | None = None


@attrs.frozen
class Result:
    comparison: Comparison
    figures: Mapping[str, Sequence[float]]
    left_out: Mapping[str, str]
    """Why, for each contender that has no figures."""
    gave_up: str | None = None
    """Whose turn was too slow, if one was. There are then no figures, and the goal is missed."""

    def ratios(self, other: str) -> list[float]:
        """Ours over the other's, round by round, so that the machine's drift cancels."""
        pairs = zip(self.figures[self.comparison.label], self.figures[other], strict=True)
        return [ours / theirs for ours, theirs in pairs]

    @property
    def best_peer(self) -> str | None:
        worst = min if self.comparison.unit.more_is_better else max
        peers = [name for name in self.comparison.peers if name in self.figures]
        return worst(peers, key=lambda name: statistics.median(self.ratios(name)), default=None)

    @property
    def score(self) -> float | None:
        """The number that the goal bounds."""
        if self.gave_up:
            return None
        return statistics.median(self.ratios(self.best_peer) if self.best_peer else self.figures[self.comparison.label])

    @property
    def met(self) -> bool | None:
        """`None` if there is no goal, or the peers that it speaks of were left out."""
        if self.gave_up and self.comparison.goal is not None:
            return False
        if self.comparison.goal is None or (self.comparison.peers and not self.best_peer):
            return None
        if self.comparison.unit.more_is_better:
            return self.score >= self.comparison.goal
        return self.score <= self.comparison.goal


def measure(comparison: Comparison, rounds: int) -> Result:
    """Run every contender once a round, with a different one going first each time."""
    contenders = {comparison.label: comparison.ours, **comparison.peers, **comparison.references}
    names = list(contenders)
    figures: dict[str, list[float]] = {name: [] for name in names}
    left_out = {}
    for number in range(min(rounds, comparison.max_rounds or rounds)):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            gc.collect()  # Nobody pays for the previous contender's garbage.
            try:
                figures[name].append(contenders[name]())
            except NotInstalled as error:
                left_out[name] = str(error)
            except GaveUp as error:
                return Result(comparison, {}, left_out, gave_up=f"{name}: {error}")
    return Result(comparison, {name: figures[name] for name in names if name not in left_out}, left_out)


def timed(work: Callable[[], Awaitable[object]]) -> float:
    """Return the seconds that `work` takes on a fresh event loop."""

    async def clocked() -> float:
        start = time.perf_counter()
        await work()
        return time.perf_counter() - start

    return asyncio.run(clocked())
