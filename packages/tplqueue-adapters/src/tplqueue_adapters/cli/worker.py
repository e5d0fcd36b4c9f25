"""`tplqueue worker`."""

import functools
import sys
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

import click

from tplqueue_adapters._logs import FORMATS
from tplqueue_adapters._pasted import duration
from tplqueue_adapters.cli._options import modules_argument, with_target_of_many_queues
from tplqueue_adapters.cli._target import Target
from tplqueue_adapters.config import Queues
from tplqueue_adapters.config._sizes import size

if TYPE_CHECKING:
    from tplqueue_adapters.supervisor import Application


def _processes(text: str) -> int | str:
    if text != "auto" and not (text.isdecimal() and int(text) > 0):
        raise ValueError(f"{text!r} is neither a number from 1 up nor auto")
    return text if text == "auto" else int(text)


@click.command(short_help="Run stored jobs.")
@modules_argument
@with_target_of_many_queues
@click.option("--processes", metavar="N", type=_processes, show_default="1", help="How many, or auto for each core.")
@click.option("--parallelism", metavar="N", type=click.IntRange(1), show_default="8", help="Slots in each process.")
@click.option("--max-jobs", metavar="N", type=click.IntRange(1), help="Replace a process after this many jobs.")
@click.option("--max-memory", metavar="SIZE", type=size, help="Replace a process that outgrows this, such as 500MB.")
@click.option("--only", metavar="PATTERN", multiple=True, help="Take only the payload ids that match.")
@click.option("--skip", metavar="PATTERN", multiple=True, help="Leave the payload ids that match.")
@click.option(
    "--lease", metavar="DURATION", type=duration, show_default="30", help="How soon a lost worker's jobs are free."
)
@click.option(
    "--grace", metavar="DURATION", type=duration, show_default="30", help="A job's time at a stop, timeout or cancel."
)
@click.option("--log-format", type=click.Choice(list(FORMATS)), show_default="text", help="How to write the log.")
@click.option("--until-empty", is_flag=True, help="Exit once the queues have no unfinished run.")
@click.option("--metrics-port", metavar="PORT", type=click.IntRange(0, 65535), help="Serve Prometheus metrics.")
@click.option("--metrics-host", metavar="HOST", default="127.0.0.1", help="The address to serve them on.")
def worker(
    target: Target,
    modules: tuple[str, ...],
    processes: int | str | None,
    parallelism: int | None,
    max_jobs: int | None,
    max_memory: int | None,
    only: tuple[str, ...],
    skip: tuple[str, ...],
    lease: float | None,
    grace: float | None,
    log_format: str | None,
    until_empty: bool,
    metrics_port: int | None,
    metrics_host: str,
) -> None:
    """Run stored jobs, with the handlers of the installed plugins and of each MODULE, or the configured ones.

    If a module has an App, that gives the cache and the queues.

    They run in processes that are replaced when they hang, die or leak. --queue, --only and --skip may be repeated.

    Ctrl-C or SIGTERM gives running jobs their grace and hands back the rest. A second one hands them back at once.
    """
    from tplqueue_adapters.supervisor import Settings, run_worker

    target.require_a_way_to_the_cache(modules)
    target.require_the_hosts_cache()
    overrides = _given(max_parallelism=parallelism, lease=lease, grace=grace)
    options = target.worker | _given(
        processes=processes, max_jobs=max_jobs, max_memory=max_memory, log_format=log_format
    )
    addresses = [] if metrics_port is None else [(metrics_host, metrics_port)]
    if configured := target.take_metrics_server():
        addresses.append((configured.get("host", "127.0.0.1"), configured["port"]))
        options |= _given(max_names=configured.get("max_names"))
    load = functools.partial(_load, target, modules, overrides, only, skip)
    settings = Settings(load=load, until_empty=until_empty, metrics=tuple(addresses), **options)
    sys.exit(run_worker(settings, supervised=not target.is_in_memory))


def _given(**flags: Any) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}


def _load(
    target: Target, modules: tuple[str, ...], overrides: dict[str, Any], only: tuple[str, ...], skip: tuple[str, ...]
) -> "Application":
    """Import the application, in each process."""
    from tplqueue_adapters.supervisor import Application

    def takes(payload_id: str) -> bool:
        matches = functools.partial(fnmatchcase, payload_id)
        return any(map(matches, only or ["*"])) and not any(map(matches, skip))

    kernel = target.load(modules)
    try:
        cache = target.cache
    except click.UsageError as error:  # which a supervised process would report as a crash
        raise ValueError(error.message) from None
    target.pass_on_to_apps(kernel)
    queues = Queues(kernel)
    return Application(
        kernel,
        cache,
        list(dict.fromkeys(target.queues)),
        lambda name, monitor: queues.cache_queue(name, only=only or None, skip=skip, monitor=monitor, **overrides),
        takes,
    )
