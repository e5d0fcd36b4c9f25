"""The options that subcommands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import click

from tplqueue_adapters._pasted import pasted_path
from tplqueue_adapters.cli._host import Host
from tplqueue_adapters.cli._target import Target
from tplqueue_adapters.config import load_config

SHARED_FLAGS = ("--cache", "--queue", "--config", "--setup", "--import")


class PastedFile(click.File):
    """A file to read, whose name the shell may have left with its quotes or its `~`."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> IO[Any]:
        return super().convert(value if value == "-" else pasted_path(value), param, ctx)


def _check_setup(_: click.Context, __: click.Parameter, name: str | None) -> str | None:
    if name is not None and not all(name.partition(":")):
        raise click.BadParameter(f"{name!r} is not a module and a function, as in django:setup")
    return name


def _check_modules(_: click.Context, __: click.Parameter, names: tuple[str, ...]) -> tuple[str, ...]:
    for name in names:
        if "/" in name or (name.endswith(".py") and Path(name).is_file()):
            raise click.BadParameter(f"{name!r} is a path; give the name to import, as in billing.jobs")
    return names


def with_target(command: Callable[..., None], *, many_queues: bool = False) -> Callable[..., None]:
    """Add the shared options, and pass them to the command as its first argument, a `Target`."""

    @click.option("--cache", metavar="URL", help="Where jobs are stored. [env var: TPLQUEUE_CACHE]")
    @click.option("--queue", metavar="NAME", multiple=True, help="The queue within the cache.")
    @click.option(
        "--config", metavar="PATH", help="Read this, not the nearest tplqueue.toml. [env var: TPLQUEUE_CONFIG]"
    )
    @click.option("--setup", metavar="MODULE:FUNCTION", callback=_check_setup, help="Call this before plugins load.")
    @click.option(
        "--import", "imports", metavar="MODULE", multiple=True, callback=_check_modules, help="Use this module's App."
    )
    @functools.wraps(command)
    def wrapper(
        cache: str | None,
        queue: tuple[str, ...],
        config: str | None,
        setup: str | None,
        imports: tuple[str, ...],
        **rest: Any,
    ) -> None:
        # An empty --cache is an error later on. It must not fall back, since it is often a variable that was not set.
        chosen = {} if cache is None else {"cache": cache}
        if (host := click.get_current_context().find_object(Host)) is None:
            settings = load_config(config)
        else:
            settings = host.settings(None if config is None else load_config(config))
            setup, queue = setup or host.setup, queue or host.queues
            if rest.get("modules"):
                rest["modules"] += host.modules
        given = {"TPLQUEUE_CACHE": cache, "TPLQUEUE_CONFIG": config and str(pasted_path(config).absolute())}
        flags = {name: value for name, value in given.items() if value is not None}
        queues = tuple(dict.fromkeys(queue)) if many_queues else queue[-1:]
        own_cache = (settings if host is None else host.config)["cache"]
        command(Target(settings | chosen, queues, setup, imports, flags, host is not None, own_cache), **rest)

    return wrapper


with_target_of_many_queues = functools.partial(with_target, many_queues=True)
modules_argument = click.argument("modules", nargs=-1, metavar="[MODULE]...", callback=_check_modules)
modules_option = click.option(
    "--module", "-m", "modules", metavar="MODULE", multiple=True, callback=_check_modules, help="Load this as a plugin."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of tables.")
