"""Acting on all the runs that a filter matches, once the user has agreed to their number."""

import sys
from collections.abc import Callable

import click

from tplqueue import Client, RunFilter
from tplqueue_adapters._text import printable
from tplqueue_adapters.cli._filters import Filters, with_filters
from tplqueue_adapters.cli._output import note, print_json, say
from tplqueue_adapters.cli._words import counted

yes_option = click.option("--yes", is_flag=True, help="Act in bulk without asking.")


def require_one_way(has_ids: bool, filters: Filters, everything: bool) -> None:
    if has_ids + bool(filters) + everything != 1:
        raise click.UsageError("give a run's id, or filters such as --payload, or --all, and only one of these")


def up_to_now(client: Client, filters: Filters, state: str) -> RunFilter:
    """Return a filter that leaves out whatever is enqueued from now on."""
    where, now = Filters({"state": state} | filters.given).where(client), client.now()
    return where | {"until": min(where.get("until") or now, now)}


def at_a_terminal() -> bool:
    return sys.stdin.isatty()


def confirm(count: int, effect: str, *, final: bool) -> None:
    """Ask whether to go on. For what is `final`, ask for the count, which cannot be given out of habit as a "y" can."""
    if not at_a_terminal():
        raise click.UsageError(f"this would {effect}; add --yes to do so")
    if final:
        question = printable(f"This would {effect}. Type their number to go on")
        agreed = click.prompt(question, "", show_default=False, err=True).strip().replace(",", "") == str(count)
    else:
        agreed = click.confirm(printable(f"This would {effect}. Go on?"), err=True)
    if not agreed:
        raise click.ClickException("nothing was changed")


def agree_on_count(client: Client, where: RunFilter, effect: Callable[[int], str], *, final: bool) -> int:
    """Confirm the number of matches. A run can come to match meanwhile, as by failing, so a final step asks again."""
    agreed, count = 0, client.count(**where)
    while count > agreed:
        if agreed:
            note("More runs have come to match meanwhile.")
        confirm(count, effect(count), final=final)
        agreed, count = count, client.count(**where) if final else count
    return agreed


def act_in_batches(act: Callable[..., int], where: RunFilter) -> int:
    try:
        return act(**where)
    except KeyboardInterrupt:
        note("Interrupted. The batches so far stay done; give the command again for the rest.")
        raise


def choosing_unfinished_runs(command: Callable[..., None]) -> Callable[..., None]:
    """Add the ways to name one unfinished run, or many."""
    every = click.option("--all", "everything", is_flag=True, help="Every unfinished run of the queue.")
    filtered = with_filters("running", "waiting", "cancelling", "unfinished")(every(yes_option(command)))
    return click.argument("run_id", metavar="[RUN]", required=False)(filtered)


def act_on_unfinished(
    client: Client,
    act: Callable[..., int],
    filters: Filters,
    words: tuple[str, str],
    *,
    yes: bool,
    final: bool,
    as_json: bool,
) -> None:
    """Confirm, act and report. `words` are the verb and its past tense."""
    where, (verb, past) = up_to_now(client, filters, "unfinished"), words

    def effect(count: int) -> str:
        return f"{verb} {counted(count, 'run')} of the queue {client.queue!r}"

    count = client.count(**where) if yes else agree_on_count(client, where, effect, final=final)
    if not count:
        note(f"No unfinished run of the queue {client.queue!r} matches; --queue names another.")
    changed = act_in_batches(act, where) if count else 0
    if as_json:
        print_json({"matched": count, "changed": changed})
    else:
        say(f"{past} {counted(changed, 'run')}.")
