"""`tplqueue wake`."""

import click

from tplqueue_adapters.cli._options import Target, json_option, with_target
from tplqueue_adapters.cli._output import print_json, say


@click.command()
@click.argument("run_id", metavar="RUN")
@with_target
@json_option
def wake(target: Target, run_id: str, as_json: bool) -> None:
    """End a run's delay, snoozes and retry waits now. It still keeps to its lane, limits and pauses."""
    with target.client() as client:
        run_id = client.info(run_id).id  # as it is stored, however it was pasted
        if not client.wake(run_id):
            raise click.ClickException(f"run {run_id} has already ended: {client.info(run_id).status}")
    if as_json:
        print_json({"woken": [run_id]})
    else:
        say(f"Woke run {run_id}.")
