"""`tplqueue wake`."""

import click

from tplqueue_adapters.cli._bulk import act_on_unfinished, choosing_unfinished_runs, require_one_way
from tplqueue_adapters.cli._filters import Filters
from tplqueue_adapters.cli._options import json_option, with_target
from tplqueue_adapters.cli._output import print_json, say
from tplqueue_adapters.cli._target import Target


@click.command(short_help="End the waits of a run, or of all that match.")
@choosing_unfinished_runs
@with_target
@json_option
def wake(target: Target, run_id: str | None, filters: Filters, everything: bool, yes: bool, as_json: bool) -> None:
    """End the delay, snoozes and retry waits of a RUN of any queue, or of runs in bulk within one queue.

    A run still keeps to its lane, limits and pauses.
    """
    require_one_way(run_id is not None, filters, everything)
    with target.client() as client:
        if run_id is None:
            act_on_unfinished(client, client.wake_all, filters, ("wake", "Woke"), yes=yes, final=False, as_json=as_json)
            return
        run_id = client.info(run_id).id  # as it is stored, however it was pasted
        if not client.wake(run_id):
            raise click.ClickException(f"run {run_id} has already ended: {client.info(run_id).status}")
    if as_json:
        print_json({"woken": [run_id]})
    else:
        say(f"Woke run {run_id}.")
