"""`tplqueue plugins`."""

from importlib import metadata

import click

from tplqueue import Handler
from tplqueue_adapters.cli._options import json_option, modules_argument, with_target
from tplqueue_adapters.cli._output import print_json, print_table
from tplqueue_adapters.cli._target import Target


@click.command()
@modules_argument
@with_target
@json_option
def plugins(target: Target, modules: tuple[str, ...], as_json: bool) -> None:
    """List the installed plugins, and what they and each MODULE add."""
    kernel = target.load(modules)
    installed = [
        {"name": entry.name, "module": entry.value, "distribution": _distribution(entry)}
        for entry in sorted(metadata.entry_points(group="tplqueue"), key=lambda entry: entry.name)
    ]
    offers = [
        {"kind": kind, "name": name, "plugin": plugin}
        for kind, names in kernel.offers().items()
        for name, plugin in sorted(names.items())
    ]
    handlers = [{"payload_id": name, "handler": Handler.of(fn).title} for name, fn in sorted(kernel.handlers().items())]
    if as_json:
        print_json({"plugins": installed, "offers": offers, "handlers": handlers})
        return
    print_table(["Plugin", "Module", "Distribution"], (row.values() for row in installed))
    print_table(["Kind", "Name", "From"], (row.values() for row in offers))
    if handlers:
        print_table(["Payload id", "Handler"], (row.values() for row in handlers))


def _distribution(entry: metadata.EntryPoint) -> str:
    return "" if entry.dist is None else f"{entry.dist.name} {entry.dist.version}"
