"""`tplqueue cancel`."""

import click

from tplqueue_adapters.cli._options import Target, json_option, with_target
from tplqueue_adapters.cli._output import print_json, say


@click.command()
@click.argument("run_id", metavar="RUN")
@with_target
@json_option
def cancel(target: Target, run_id: str, as_json: bool) -> None:
    """Cancel a run, in any queue. Jobs that have not started never will, and running ones are told to stop."""
    with target.client() as client:
        run_id = client.info(run_id).id  # as it is stored, however it was pasted
        if not client.cancel(run_id):
            raise click.ClickException(f"run {run_id} has already ended: {client.info(run_id).status}")
    if as_json:
        print_json({"cancelled": [run_id]})
    else:
        say(f"Cancelled run {run_id}.")
