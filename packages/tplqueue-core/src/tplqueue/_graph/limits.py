"""The limits that jobs can be put under."""

from collections.abc import Collection, Mapping
from typing import Any, TypeAlias

import attrs

from tplqueue.contracts.values import Duration, label, limit, seconds


def _name(value: str) -> str:
    return label(value, "a limit's name")


def _count(value: int) -> int:
    return limit(value, "a limit's n")


def _burst(value: int) -> int:
    return limit(value, "a rate's burst")


def _period(value: Duration) -> float:
    return seconds(value, "a rate's per", zero=False)


def _flag(value: bool) -> bool:
    if not isinstance(value, bool):
        raise TypeError(f"per_group must be True or False, not {value!r}")
    return value


@attrs.frozen(cache_hash=True)
class Concurrency:
    """At most `n` attempts at once under this name, or with `per_group` that many for each group."""

    name: str = attrs.field(converter=_name)
    n: int = attrs.field(converter=_count)
    per_group: bool = attrs.field(default=False, converter=_flag, kw_only=True)

    def stricter(self, other: "Limit") -> "Concurrency":
        """Return what keeps both this and another worker's value for the name."""
        if not isinstance(other, Concurrency):
            return self
        return Concurrency(self.name, min(self.n, other.n), per_group=self.per_group and other.per_group)


@attrs.frozen(cache_hash=True)
class Rate:
    """`n` starts in each `per` seconds under this name, spread evenly. After a lull, `burst` may start at once."""

    name: str = attrs.field(converter=_name)
    n: int = attrs.field(converter=_count)
    per: float = attrs.field(default=1.0, converter=_period)
    burst: int = attrs.field(default=1, converter=_burst)
    per_group: bool = attrs.field(default=False, converter=_flag, kw_only=True)

    @property
    def interval(self) -> float:
        """The seconds between two starts."""
        return self.per / self.n

    def stricter(self, other: "Limit") -> "Rate":
        """Return what keeps both this and another worker's value for the name."""
        if not isinstance(other, Rate):
            return self
        slower = self if self.interval >= other.interval else other
        return attrs.evolve(slower, burst=min(self.burst, other.burst), per_group=self.per_group and other.per_group)


Limit: TypeAlias = Concurrency | Rate


def checked_limits(value: Collection[Limit | str]) -> tuple[Limit | str, ...]:
    """Return the option `limits` as a tuple of limits and configured names."""
    if isinstance(value, str | Mapping) or not isinstance(value, Collection):
        raise TypeError(f"limits must be a list, as in limits=[Rate('api', 10)], not {value!r}")
    for each in (given := tuple(value)):
        if not isinstance(each, Concurrency | Rate | str):
            raise TypeError(f"a limit is a Concurrency, a Rate or a configured name, not {each!r}")
    return given


def as_data(given: Limit) -> dict[str, object]:
    """Describe a limit, less its name, as a configuration does."""
    if isinstance(given, Concurrency):
        return {"concurrency": given.n, "per_group": given.per_group}
    return {"rate": given.n, "per": given.per, "burst": given.burst, "per_group": given.per_group}


def from_data(name: str, data: Mapping[str, Any]) -> Limit:
    """Build the limit that `as_data` or a configuration describes."""
    per_group = data.get("per_group", False)
    if "concurrency" in data:
        return Concurrency(name, data["concurrency"], per_group=per_group)
    return Rate(name, data["rate"], data.get("per", 1), data.get("burst", 1), per_group=per_group)
