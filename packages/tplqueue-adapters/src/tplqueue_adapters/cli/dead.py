"""`tplqueue dead`."""

import contextlib
import functools
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

import attrs
import click

from tplqueue import Client, DuplicateKey, RunFilter, RunInfo, RunNotFound
from tplqueue.contracts import unknown
from tplqueue_adapters.caches import without_migrating
from tplqueue_adapters.cli import _bulk
from tplqueue_adapters.cli._bulk import act_in_batches, agree_on_count, require_one_way, up_to_now, yes_option
from tplqueue_adapters.cli._filters import NO_LIMIT, Filters, with_filters
from tplqueue_adapters.cli._letters import described, failed_ids, in_lane_order, matching, matching_by_a_job, root_ids
from tplqueue_adapters.cli._options import SHARED_FLAGS, Target, json_option, with_target
from tplqueue_adapters.cli._output import note, print_json, print_list, say, text
from tplqueue_adapters.cli._words import brief, cause, counted, span

_SCREENFUL = 20
_WORTH_A_BAR = 200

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
        found = clients[0].dead_letter_groups(NO_LIMIT, **filters.where(clients[0], [each.queue for each in clients]))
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


@attrs.frozen
class _Action:
    effect: str
    """What a confirmation says, around the letters' number and queue."""
    past: str
    one: Callable[[Client, str], None]
    all: Callable[..., int]
    final: bool


_RETRY = _Action("retry {}", "retried", Client.retry, Client.retry_all, final=False)
_DROP = _Action("delete {} for good", "dropped", Client.drop, Client.drop_all, final=True)


def _choosing_letters(command: Callable[..., None]) -> Callable[..., Any]:
    every = click.option("--all", "everything", is_flag=True, help="Every dead letter of the queue.")
    return click.argument("run_ids", nargs=-1, metavar="[RUN]...")(_letter_filters(every(yes_option(command))))


@dead.command(short_help="Run dead letters again.")
@_choosing_letters
@with_target
@json_option
def retry(target: Target, filters: Filters, yes: bool, **choice: Any) -> None:
    """Run the failed and skipped jobs of dead letters again: of each RUN, or in bulk within one queue."""
    needs_no_yes = filters.given.keys() <= {"payload_id"} and not _bulk.at_a_terminal()
    _act(target, _RETRY, filters, yes=yes or needs_no_yes, **choice)


@dead.command(short_help="Delete dead letters for good.")
@_choosing_letters
@with_target
@json_option
def drop(target: Target, **choice: Any) -> None:
    """Delete dead letters for good: each RUN, or in bulk within one queue."""
    _act(target, _DROP, **choice)


def _act(
    target: Target,
    action: _Action,
    filters: Filters,
    run_ids: Sequence[str],
    everything: bool,
    yes: bool,
    as_json: bool,
) -> None:
    require_one_way(bool(run_ids), filters, everything)
    with target.client() as client:
        if not run_ids:
            _act_in_bulk(client, action, up_to_now(client, filters, "failed"), yes, as_json)
            return
        letters = {letter.id: letter for letter in map(client.info, run_ids)}.values()
        for letter in letters:
            if letter.state != "failed":
                raise ValueError(f"run {letter.id} is {letter.state}, so it is no dead letter; nothing was changed")
        if not _one_by_one(client, action, [letter.id for letter in in_lane_order(letters)], as_json):
            sys.exit(1)


def _act_in_bulk(client: Client, action: _Action, where: RunFilter, yes: bool, as_json: bool) -> None:
    """Act in batches, unless ids are to be printed or the client's filter would miss some of the letters."""
    by_a_job = matching_by_a_job(client, where)

    def effect(count: int) -> str:
        kinds = Counter(letter.payload_id for letter in by_a_job)
        for group in client.dead_letter_groups(NO_LIMIT, **where):
            kinds[group.payload_id] += group.count
        listed = brief(", ".join(f"{each:,} {payload_id}" for payload_id, each in kinds.most_common()))
        return action.effect.format(f"{counted(count, 'dead letter')} of the queue {client.queue!r}") + f" ({listed})"

    if not (count := client.count(**where) + len(by_a_job)):
        _explain_no_match(client, where.get("payload_id"))
        _report([], [], action.past, as_json)
    elif as_json or by_a_job:
        ids = [letter.id for letter in in_lane_order([*matching(client, where), *by_a_job])]
        if not yes:
            _bulk.confirm(len(ids), effect(len(ids)), final=action.final)
        _one_by_one(client, action, ids, as_json)
    else:
        count = count if yes else agree_on_count(client, where, effect, final=action.final)
        done = act_in_batches(functools.partial(action.all, client), where) if count else 0
        others = f" The other {count - done:,} were no longer dead, or had lost their keys." if done < count else ""
        say(f"{action.past.capitalize()} {counted(done, 'dead letter')}.{others}")


def _explain_no_match(client: Client, payload_id: str | None) -> None:
    queue, known = client.queue, root_ids(client, {})
    if not known:
        note(f"The queue {queue!r} has no dead letters; --queue names another.")
    elif payload_id is None or payload_id in known or matching_by_a_job(client, {"payload_id": payload_id}):
        note(f"No dead letter of the queue {queue!r} matches; --queue names another.")
    else:
        raise ValueError(f"among the dead letters of the queue {queue!r}: {unknown('payload id', payload_id, known)}")


def _one_by_one(client: Client, action: _Action, ids: Sequence[str], as_json: bool) -> bool:
    """Act on each letter in a transaction of its own, and tell how far that got. Return whether none was refused."""
    done: list[str] = []
    gone: list[str] = []
    hidden = len(ids) < _WORTH_A_BAR or not sys.stderr.isatty()
    with contextlib.ExitStack() as stack:
        stack.callback(lambda: _report(done, gone, action.past, as_json))
        for run_id in stack.enter_context(click.progressbar(ids, file=sys.stderr, hidden=hidden)):
            try:
                action.one(client, run_id)
                done.append(run_id)
            except DuplicateKey as error:
                note(f"Run {run_id} stays a dead letter: {error}")
            except (RunNotFound, ValueError):
                gone.append(run_id)
    return len(done) + len(gone) == len(ids)


def _report(done: Sequence[str], gone: Sequence[str], verb: str, as_json: bool) -> None:
    if as_json:
        print_json({verb: done, "no_longer_dead": gone})
    else:
        others = f" Somebody else had just retried or dropped {len(gone):,} more." if gone else ""
        say(f"{verb.capitalize()} {counted(len(done), 'dead letter')}.{others}")
