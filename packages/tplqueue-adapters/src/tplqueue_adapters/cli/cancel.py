"""`tplqueue cancel`."""

import click

from tplqueue_adapters.cli._bulk import act_on_unfinished, choosing_unfinished_runs, require_one_way
from tplqueue_adapters.cli._filters import Filters
from tplqueue_adapters.cli._options import json_option, with_target
from tplqueue_adapters.cli._output import print_json, say
from tplqueue_adapters.cli._target import Target


@click.command(short_help="Cancel a run, or all that match.")
@choosing_unfinished_runs
@with_target
@json_option
def cancel(target: Target, run_id: str | None, filters: Filters, everything: bool, yes: bool, as_json: bool) -> None:
    """Cancel a RUN of any queue, or runs in bulk within one queue.

    Jobs that have not started never will, and running ones are told to stop.
    """
    require_one_way(run_id is not None, filters, everything)
    with target.client() as client:
        if run_id is None:
            words = ("cancel", "Cancelled")
            act_on_unfinished(client, client.cancel_all, filters, words, yes=yes, final=True, as_json=as_json)
            return
        run_id = client.info(run_id).id  # as it is stored, however it was pasted
        if not client.cancel(run_id):
            raise click.ClickException(f"run {run_id} has already ended: {client.info(run_id).status}")
        lingers = any(run.state == "cancelling" for run in client.search(run_id, 1))
    if as_json:
        print_json({"cancelled": [run_id]})
    else:
        say(f"Cancelling run {run_id}: it ends when its jobs have stopped." if lingers else f"Cancelled run {run_id}.")
