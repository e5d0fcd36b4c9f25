"""`tplqueue dead`."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

import click

from tplqueue import RunInfo
from tplqueue_adapters.caches import without_migrating
from tplqueue_adapters.cli import _bulk
from tplqueue_adapters.cli._bulk import yes_option
from tplqueue_adapters.cli._filters import Filters, with_filters
from tplqueue_adapters.cli._letter_actions import DROP, RETRY, act_on_letters
from tplqueue_adapters.cli._letters import described, failed_ids, matching, matching_by_a_job
from tplqueue_adapters.cli._options import SHARED_FLAGS, json_option, with_target
from tplqueue_adapters.cli._output import print_json, print_list, say, text
from tplqueue_adapters.cli._target import Target
from tplqueue_adapters.cli._words import brief, cause, span

_SCREENFUL = 20

_letter_filters = with_filters(payload="The payload id of the run's root, or of one of its failed jobs.", causes=True)


class _Group(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Hand shared options that come before the action on to it."""
        place = 0
        while place < len(args) and args[place].partition("=")[0] in SHARED_FLAGS:
            place += 1 if "=" in args[place] else 2
        if args and place >= len(args):
            raise click.UsageError("say what to do with the dead letters: groups, list, retry or drop")
        return super().parse_args(ctx, [*args[place : place + 1], *args[:place], *args[place + 1 :]])


@click.group(cls=_Group)
def dead() -> None:
    """Count, list, retry and drop the runs that have failed."""


@dead.command(short_help="Count dead letters by payload id and cause.")
@with_filters(causes=True)
@click.option("--limit", metavar="N", type=click.IntRange(1), show_default=f"{_SCREENFUL}, or all with --json")
@with_target
@json_option
@without_migrating()
def groups(target: Target, filters: Filters, limit: int | None, as_json: bool) -> None:
    """Count the dead letters of every queue, or of --queue, by their root's payload id and their cause."""
    with target.clients() as clients:
        found = clients[0].dead_letter_groups(None, **filters.where(clients[0], [each.queue for each in clients]))
    shown = found[: limit or (None if as_json else _SCREENFUL)]
    if as_json:
        print_json(shown)
    elif not found:
        say("No dead letter matches." if filters else "No dead letters.")
    else:
        rows = ([group.count, group.queue, group.payload_id, group.cause] for group in shown)
        print_list(["Letters", "Queue", "Payload id", "Cause"], rows)
        if len(found) > len(shown):
            say(text(f"The largest {len(shown):,} of {len(found):,} groups; --limit N lists more.", "dim"))
        say(text("For one group: tplqueue dead list, retry or drop, with --queue, --payload and --cause", "dim"))


@dead.command("list")
@_letter_filters
@click.option("--limit", metavar="N", type=click.IntRange(1), show_default=f"{_SCREENFUL}, or all with --json")
@with_target
@json_option
@without_migrating()
def list_letters(target: Target, filters: Filters, limit: int | None, as_json: bool) -> None:
    """List the dead letters of every queue, or of --queue, newest first."""
    most = limit or (None if as_json else _SCREENFUL)
    with target.clients() as clients:
        first, now = clients[0], clients[0].now()
        where = filters.where(first, [client.queue for client in clients])
        if filters:
            found = [*matching(first, where), *matching_by_a_job(first, where)]
            found.sort(key=lambda letter: letter.finished_at or now, reverse=True)
            letters, total = list(described(first, found[:most])), len(found)
        else:
            letters = [letter for client in clients for letter in client.dead_letters(most)]
            letters = sorted(letters, key=lambda letter: letter.finished_at or now, reverse=True)[:most]
            total = first.count(**where | {"state": "failed"})
    if as_json:
        print_json(letters)
    elif not letters:
        say("No dead letter matches." if filters else "No dead letters.")
    else:
        print_list(["Run", "Queue", "Age", "Payload id", "Error"], (_row(each, now) for each in letters), narrowest=45)
        if total > len(letters):
            say(
                text(f"The newest {len(letters):,} of {total:,}; --limit N lists more, and dead groups sums up.", "dim")
            )


def _row(letter: RunInfo, now: datetime) -> list[object]:
    ids = ", ".join(failed_ids(letter)) or letter.payload_id
    labels = [f"{name} {brief(value, 60)}" for name, value in [("key", letter.key), ("lane", letter.lane)] if value]
    error = cause(letter) + (f" [{', '.join(labels)}]" if labels else "")
    return [letter.id, letter.queue, span(letter.finished_at, now), brief(ids, 30), error]


def _choosing_letters(command: Callable[..., None]) -> Callable[..., Any]:
    every = click.option("--all", "everything", is_flag=True, help="Every dead letter of the queue.")
    return click.argument("run_ids", nargs=-1, metavar="[RUN]...")(_letter_filters(every(yes_option(command))))


@dead.command(short_help="Run dead letters again.")
@_choosing_letters
@with_target
@json_option
def retry(target: Target, filters: Filters, yes: bool, **choice: Any) -> None:
    """Run the failed and skipped jobs of dead letters again: of each RUN, or in bulk within one queue."""
    # A retry loses nothing, so a script may retry by --all or --payload alone without --yes.
    needs_no_yes = filters.given.keys() <= {"payload_id"} and not _bulk.at_a_terminal()
    act_on_letters(target, RETRY, filters, yes=yes or needs_no_yes, **choice)


@dead.command(short_help="Delete dead letters for good.")
@_choosing_letters
@with_target
@json_option
def drop(target: Target, **choice: Any) -> None:
    """Delete dead letters for good: each RUN, or in bulk within one queue."""
    act_on_letters(target, DROP, **choice)
