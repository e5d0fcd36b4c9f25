"""`tplqueue migrate`."""

import contextlib

import click

from tplqueue_adapters.cli._options import json_option, with_target
from tplqueue_adapters.cli._output import print_json, say
from tplqueue_adapters.cli._target import Target


@click.command(short_help="Bring a store up to this version's format.")
@with_target
@json_option
def migrate(target: Target, as_json: bool) -> None:
    """Bring a store, with all its queues, up to this version's format.

    Workers and producers of an older format then stop with an error. No job is lost, and those that they were running
    run again.
    """
    with contextlib.closing(target.load().cache(target.cache)) as cache:
        migrated = cache.migrate()
    if as_json:
        print_json({"migrated": migrated})
    else:
        say(f"Migrated {cache!r}." if migrated else f"{cache!r} is up to date.")
