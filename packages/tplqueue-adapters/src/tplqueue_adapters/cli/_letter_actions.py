"""Retrying and dropping dead letters, by their ids or by a filter."""

import contextlib
import functools
import sys
from collections import Counter
from collections.abc import Callable, Sequence

import attrs
import click

from tplqueue import Client, DuplicateKey, RunFilter, RunNotFound
from tplqueue.contracts import unknown
from tplqueue_adapters.cli import _bulk
from tplqueue_adapters.cli._bulk import act_in_batches, agree_on_count, require_one_way, up_to_now
from tplqueue_adapters.cli._filters import Filters
from tplqueue_adapters.cli._letters import in_lane_order, matching, matching_by_a_job, root_ids
from tplqueue_adapters.cli._output import note, print_json, say
from tplqueue_adapters.cli._target import Target
from tplqueue_adapters.cli._words import brief, counted

_WORTH_A_BAR = 200


@attrs.frozen
class Action:
    effect: str
    """What a confirmation says, around the letters' number and queue."""
    past: str
    one: Callable[[Client, str], None]
    all: Callable[..., int]
    final: bool


RETRY = Action("retry {}", "retried", Client.retry, Client.retry_all, final=False)
DROP = Action("delete {} for good", "dropped", Client.drop, Client.drop_all, final=True)


def act_on_letters(
    target: Target,
    action: Action,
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


def _act_in_bulk(client: Client, action: Action, where: RunFilter, yes: bool, as_json: bool) -> None:
    """Act in batches, unless ids are to be printed or the client's filter would miss some of the letters."""
    by_a_job, counted_at = matching_by_a_job(client, where), client.now()

    def effect(count: int) -> str:
        nonlocal counted_at
        counted_at = client.now()
        kinds = Counter(letter.payload_id for letter in by_a_job)
        for group in client.dead_letter_groups(None, **where):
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
        spared = {"as_of": counted_at} if action.final else {}  # a letter that nobody has seen is not dropped
        done = act_in_batches(functools.partial(action.all, client, **spared), where) if count else 0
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


def _one_by_one(client: Client, action: Action, ids: Sequence[str], as_json: bool) -> bool:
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
