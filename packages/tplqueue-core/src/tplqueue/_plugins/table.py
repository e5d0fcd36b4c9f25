"""Names that plugins claim."""

import importlib.util
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

from tplqueue.contracts.errors import PluginError
from tplqueue.contracts.values import unknown

V = TypeVar("V")


class Table(Generic[V]):
    """What each name of one kind stands for, and who said so. A table never changes once it is made."""

    def __init__(self, what: str) -> None:
        self.what = what
        self.values: dict[Any, V] = {}
        self.claimants: dict[Any, str] = {}

    def extended(self, claims: Mapping[Any, V], claimant: str) -> "Table[V]":
        """Return a table with these claims too. A second, different claim on a name is an error."""
        if not isinstance(claims, Mapping):
            raise PluginError(f"{claimant} must give a mapping from each {self.what} to its factory, not {claims!r}")
        for name, value in claims.items():
            if self.values.get(name, value) != value:
                raise PluginError(f"the {self.what} {name!r} is claimed by both {self.claimants[name]} and {claimant}")
        table: Table[V] = Table(self.what)
        table.values = {**claims, **self.values}
        table.claimants = dict.fromkeys(claims, claimant) | self.claimants
        return table

    def find(self, name: str) -> V:
        """Return what `name` stands for."""
        if name not in self.values:
            advice = "is the package that adds it installed?"
            if importlib.util.find_spec("tplqueue_adapters") is None:
                advice = (
                    'the standard ones are in tplqueue-adapters: run `pip install ".[all]"` in a checkout of tplqueue'
                )
            raise ValueError(f"{unknown(self.what, name, self.values)} ({advice})")
        return self.values[name]
