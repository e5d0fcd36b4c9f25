"""`tplqueue runs`."""

from typing import get_args

import click

from tplqueue import RunState
from tplqueue_adapters.caches import without_migrating
from tplqueue_adapters.cli._filters import Filters, with_filters
from tplqueue_adapters.cli._options import json_option, with_target_of_many_queues
from tplqueue_adapters.cli._output import print_json, say, text
from tplqueue_adapters.cli._run_list import print_runs
from tplqueue_adapters.cli._target import Target


@click.command(short_help="List the runs that match, in pages.")
@with_filters(*get_args(RunState), "unfinished", causes=True)
@click.option("--limit", metavar="N", type=click.IntRange(1), default=50, help="Runs on a page.")
@click.option("--after", metavar="CURSOR", help="Go on from the page that gave this.")
@click.option("--oldest-first", is_flag=True, help="Begin with the earliest enqueue.")
@with_target_of_many_queues
@json_option
@without_migrating()
def runs(target: Target, filters: Filters, limit: int, after: str | None, oldest_first: bool, as_json: bool) -> None:
    """List the runs of every queue, or of each --queue, that match all the filters, newest first."""
    with target.clients() as clients:
        client = clients[0]
        where = filters.where(client, [each.queue for each in clients])
        page, now = client.find(limit, after=after, oldest_first=oldest_first, **where), client.now()
    if as_json:
        print_json({"now": now, "runs": page.runs, "next": page.next})
    elif not page.runs:
        say("No run matches." if filters or after else "No runs.")
    else:
        print_runs(page.runs, now, queues=len(clients) > 1)
        if page.next:
            say(text(f"For the next page: --after {page.next}", "dim"))
