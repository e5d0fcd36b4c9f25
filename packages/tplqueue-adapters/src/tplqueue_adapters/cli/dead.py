"""`tplqueue dead`."""

import contextlib
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

import click

from tplqueue import Client, JobStatus, RunInfo, RunNotFound
from tplqueue.contracts import unknown
from tplqueue_adapters._text import printable
from tplqueue_adapters.caches import without_migrating
from tplqueue_adapters.cli._options import SHARED_FLAGS, Target, json_option, with_target
from tplqueue_adapters.cli._output import note, print_json, print_list, say, text
from tplqueue_adapters.cli._words import brief, cause, counted, span

_SCREENFUL = 20
_WORTH_A_BAR = 200

_payload_option = click.option(
    "--payload", metavar="PAYLOAD_ID", help="The runs whose root, or one of whose failed jobs, has this payload id."
)


class _Group(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Hand shared options that come before the action on to it."""
        place = 0
        while place < len(args) and args[place].partition("=")[0] in SHARED_FLAGS:
            place += 1 if "=" in args[place] else 2
        if args and place >= len(args):
            raise click.UsageError("say what to do with the dead letters: list, retry or drop")
        return super().parse_args(ctx, [*args[place : place + 1], *args[:place], *args[place + 1 :]])


@click.group(cls=_Group)
def dead() -> None:
    """List, retry and drop the runs that have failed."""


@dead.command("list")
@_payload_option
@click.option("--limit", metavar="N", type=click.IntRange(1), show_default=f"{_SCREENFUL}, or all with --json")
@with_target
@json_option
@without_migrating()
def list_letters(target: Target, payload: str | None, limit: int | None, as_json: bool) -> None:
    """List the dead letters of every queue, or of --queue, newest first."""
    most = limit or (None if as_json else _SCREENFUL)
    with target.clients() as clients:
        if payload is None:
            letters = [letter for client in clients for letter in client.dead_letters(most)]
            total = sum(client.statistics().dead_letters for client in clients)
        else:
            letters = [letter for client in clients for letter in client.dead_letters() if payload in _ids(letter)]
            total = len(letters)
        now = clients[0].now()
    letters = sorted(letters, key=lambda letter: letter.finished_at or now, reverse=True)[:most]
    if as_json:
        print_json(letters)
    elif not letters:
        say("No dead letters." if payload is None else f"No dead letters of {payload}.")
    else:
        print_list(["Run", "Queue", "Age", "Payload id", "Error"], (_row(each, now) for each in letters), narrowest=45)
        if total > len(letters):
            say(text(f"The newest {len(letters):,} of {total:,}; --limit N lists more.", "dim"))


def _failed_ids(letter: RunInfo) -> list[str]:
    return sorted(payload_id for payload_id, counts in letter.payloads.items() if counts.get(JobStatus.FAILED))


def _ids(letter: RunInfo) -> set[str]:
    return {letter.payload_id, *_failed_ids(letter)}


def _row(letter: RunInfo, now: datetime) -> list[object]:
    ids = ", ".join(_failed_ids(letter)) or letter.payload_id
    return [letter.id, letter.queue, span(letter.finished_at, now), brief(ids, 30), cause(letter)]


def _choosing_letters(command: Callable[..., None]) -> Callable[..., Any]:
    every = click.option("--all", "everything", is_flag=True, help="Every dead letter of the queue.")
    return click.argument("run_ids", nargs=-1, metavar="[RUN]...")(_payload_option(every(command)))


@dead.command(short_help="Run dead letters again.")
@_choosing_letters
@with_target
@json_option
def retry(target: Target, run_ids: tuple[str, ...], payload: str | None, everything: bool, as_json: bool) -> None:
    """Run the failed and skipped jobs of dead letters again: of each RUN, or in bulk within one queue."""
    with target.client() as client:
        _apply(client.retry, _choose(client, run_ids, payload, everything), "retried", as_json)


@dead.command(short_help="Delete dead letters for good.")
@_choosing_letters
@click.option("--yes", is_flag=True, help="Drop in bulk without asking.")
@with_target
@json_option
def drop(
    target: Target, run_ids: tuple[str, ...], payload: str | None, everything: bool, yes: bool, as_json: bool
) -> None:
    """Delete dead letters for good: each RUN, or in bulk within one queue."""
    with target.client() as client:
        letters = _choose(client, run_ids, payload, everything)
        if letters and not run_ids and not yes:
            _confirm(letters)
        _apply(client.drop, letters, "dropped", as_json)


def _choose(client: Client, run_ids: Sequence[str], payload: str | None, everything: bool) -> list[RunInfo]:
    """Return the letters to act on. In bulk the oldest comes first, so that a retry keeps the order of a lane."""
    if bool(run_ids) + (payload is not None) + everything != 1:
        raise click.UsageError("give run ids, or --payload PAYLOAD_ID, or --all, and only one of these")
    if run_ids:
        letters = list({letter.id: letter for letter in map(client.info, run_ids)}.values())
        for letter in letters:
            if letter.status is not JobStatus.FAILED:
                raise ValueError(f"run {letter.id} is {letter.status}, so it is no dead letter; nothing was changed")
        return letters
    every = client.dead_letters()[::-1]
    letters = [letter for letter in every if everything or payload in _ids(letter)]
    if not every:
        note(f"The queue {client.queue!r} has no dead letters; --queue names another.")
    elif not letters:
        known = {payload_id for letter in every for payload_id in _ids(letter)}
        raise ValueError(
            f"among the dead letters of the queue {client.queue!r}: {unknown('payload id', payload, known)}"
        )
    return letters


def _at_a_terminal() -> bool:
    return sys.stdin.isatty()


def _confirm(letters: Sequence[RunInfo]) -> None:
    """Ask for the count, which cannot be given out of habit as a "y" can."""
    roots = Counter(letter.payload_id for letter in letters).most_common()
    kinds = brief(", ".join(f"{count:,} {payload_id}" for payload_id, count in roots))
    what = f"would delete {counted(len(letters), 'dead letter')} of the queue {letters[0].queue!r} for good ({kinds})"
    if not _at_a_terminal():
        raise click.UsageError(f"this {what}; add --yes to do so")
    answer = click.prompt(printable(f"This {what}. Type their number to go on"), "", show_default=False, err=True)
    if answer.strip().replace(",", "") != str(len(letters)):
        raise click.ClickException("nothing was dropped")


def _apply(act: Callable[[str], None], letters: Sequence[RunInfo], verb: str, as_json: bool) -> None:
    """Act on each letter in a transaction of its own, which keeps no worker waiting, and tell how far that got."""
    done: list[str] = []
    gone: list[str] = []
    hidden = len(letters) < _WORTH_A_BAR or not sys.stderr.isatty()
    with contextlib.ExitStack() as stack:
        stack.callback(lambda: _report(done, gone, verb, as_json))
        for letter in stack.enter_context(click.progressbar(letters, file=sys.stderr, hidden=hidden)):
            try:
                act(letter.id)
                done.append(letter.id)
            except (RunNotFound, ValueError):
                gone.append(letter.id)


def _report(done: Sequence[str], gone: Sequence[str], verb: str, as_json: bool) -> None:
    if as_json:
        print_json({verb: done, "no_longer_dead": gone})
    else:
        others = f" Somebody else had just retried or dropped {len(gone):,} more." if gone else ""
        say(f"{verb.capitalize()} {counted(len(done), 'dead letter')}.{others}")
