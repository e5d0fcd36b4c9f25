"""The options that say which runs a subcommand is about."""

import functools
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Any, TypeAlias, cast

import attrs
import click

from tplqueue import Client, RunFilter
from tplqueue_adapters._pasted import duration_or_time
from tplqueue_adapters._text import printable
from tplqueue_adapters.cli._words import brief

Decorator: TypeAlias = Callable[[Callable[..., None]], Callable[..., None]]

_FIELDS = ("state", "payload_id", "name", "key", "lane", "group", "cause", "since", "until")


@attrs.frozen
class Filters:
    """The filters that were given. An empty text counts as given, since it is often a variable that was not set."""

    given: dict[str, Any]

    def __bool__(self) -> bool:
        return bool(self.given)

    def where(self, client: Client, queues: Sequence[str] | None = None) -> RunFilter:
        """Return them as a client takes them."""
        where: dict[str, Any] = self.given | {"queues": queues}
        for name in ("since", "until"):
            if isinstance(where.get(name), float):
                where[name] = _ago(client.now(), where[name], name)
        if where.get("cause"):
            where["cause"] = _whole_cause(client, queues, where["cause"])
        return cast("RunFilter", where)


def _ago(now: datetime, seconds: float, name: str) -> datetime:
    try:
        if seconds >= 0:
            return now - timedelta(seconds=seconds)
    except OverflowError:
        pass
    raise click.UsageError(f"--{name} takes a time, or how long ago as in 2h, and {seconds:g} seconds is out of range")


def _whole_cause(client: Client, queues: Sequence[str] | None, given: str) -> str:
    """Find the cause that was meant, from how it was printed, or from its start and a `*`."""
    causes = {group.cause for group in client.dead_letter_groups(None, queues=queues)}
    if given in causes:
        return given
    found = [cause for cause in causes if printable(cause) == given]
    if not found and given.endswith("*"):
        found = sorted(cause for cause in causes if printable(cause).startswith(printable(given[:-1])))
    if len(found) > 1:
        raise ValueError(f"{len(found):,} causes match {given!r}: {brief(', '.join(map(repr, found)), 400)}")
    return found[0] if found else given


def with_filters(*states: str, payload: str = "The payload id of the run's root.", causes: bool = False) -> Decorator:
    """Add the filters, with `--state` if there are states to choose from, and pass them on as `filters`."""
    when = "a time as in 2030-01-31T09:00Z, or how long ago as in 2h."
    state = click.option("--state", type=click.Choice(states, case_sensitive=False), help="What the run is doing.")
    cause = click.option("--cause", metavar="TEXT", help="A cause from dead groups, or its start and a *.")
    options = [
        *([state] if states else []),
        click.option("--payload", "payload_id", metavar="PAYLOAD_ID", help=payload),
        *(click.option(f"--{each}", help=f"The run's {each}.") for each in ("name", "key", "lane", "group")),
        *([cause] if causes else []),
        click.option("--since", metavar="WHEN", type=duration_or_time, help=f"Enqueued since {when}"),
        click.option("--until", metavar="WHEN", type=duration_or_time, help=f"Enqueued before {when}"),
    ]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def wrapper(*args: Any, **rest: Any) -> None:
            given = {name: value for name in _FIELDS if (value := rest.pop(name, None)) is not None}
            command(*args, filters=Filters(given), **rest)

        decorated: Callable[..., None] = wrapper
        for option in reversed(options):
            decorated = option(decorated)
        return decorated

    return decorate
