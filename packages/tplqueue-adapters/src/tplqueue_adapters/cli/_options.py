"""The options that subcommands share, and what is built from them."""

import contextlib
import functools
import os
import pkgutil
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import attrs
import click

from tplqueue import Client, Kernel, PluginError
from tplqueue.contracts import label, unknown
from tplqueue_adapters._pasted import pasted_path, unquoted
from tplqueue_adapters.cli._output import note
from tplqueue_adapters.config import load_config

SHARED_FLAGS = ("--cache", "--queue", "--config", "--setup")


@attrs.define
class Target:
    """The cache, the queue and the application that a subcommand acts on."""

    _config: dict[str, Any] = attrs.field(repr=False)  # it may hold a password
    _queues: tuple[str, ...]
    _setup: str | None

    @property
    def cache(self) -> str:
        """The cache's URL. Only a subcommand that asks for it needs one."""
        if not self._config["cache"]:
            ways = "--cache or TPLQUEUE_CACHE, or in tplqueue.toml"
            raise click.UsageError(f"name a cache with {ways}, as in --cache sqlite:///jobs.db")
        return unquoted(self._config["cache"])

    @property
    def queue(self) -> str:
        return self.queues[-1]

    @property
    def queues(self) -> tuple[str, ...]:
        """The queues of a subcommand that takes several."""
        return self._queues or ("default",)

    @property
    def worker(self) -> dict[str, Any]:
        """The configured options of a worker's processes."""
        return dict(self._config["worker"])

    def take_metrics_server(self) -> dict[str, Any]:
        """Remove and return the options of a configured Prometheus observer with a port: one process must serve it."""
        options = self._config["observers"].get("prometheus", {})
        if "port" not in options or options.keys() - {"port", "host", "max_names"}:  # the kernel names a wrong key
            return {}
        return dict(self._config["observers"].pop("prometheus"))

    def load(self, modules: Sequence[str] | None = None) -> Kernel:
        """Call the setup function, then load the application: `modules`, or if that is empty the configured ones.

        With no argument the application is left alone, unless the cache comes from it: an operator must be able to
        look at a store when the application is slow to import, or broken. Call this outside the event loop.
        """
        if (here := str(Path.cwd())) not in sys.path or modules:
            # The configured modules are those beside their file, whatever this folder holds.
            sys.path.insert(1 if self._config["modules"] and not modules else 0, here)
        if self._setup is not None:
            _call(self._setup)
            self._setup = None
        if modules is None:
            kernel = Kernel()
            if not self._config["modules"] or self.cache.partition(":")[0] in kernel.offers()["cache URL scheme"]:
                return kernel
        # Once a configuration names queues, any other name is taken for a slip.
        queues = self._config["queues"] or {label(name, "a queue's name"): {} for name in self.queues}
        configured = [] if modules else self._config["modules"]
        return Kernel(modules or (), config=self._config | {"queues": queues, "modules": configured})

    def client(self, queue: str | None = None) -> Client:
        """Return a client for a store that exists."""
        return Client(self.cache, queue or self.queue, kernel=self.load(), create=False)

    @contextlib.contextmanager
    def clients(self) -> Iterator[list[Client]]:
        """Give a client for `--queue`, or else for each queue that is stored or configured. There is at least one."""
        url, kernel = self.cache, self.load()
        with contextlib.closing(kernel.cache(url)) as cache:
            connect = functools.partial(Client, cache, kernel=kernel, create=False)
            names = sorted({*connect(self.queue).queues(), *self._config["queues"]}) or ["default"]
            if self._queues and self.queue not in names:
                note(f"Note: {unknown('queue', self.queue, names)}")  # no error: a queue that has drained is no more
            yield [connect(name) for name in self._queues or names]


class PastedFile(click.File):
    """A file to read, whose name the shell may have left with its quotes or its `~`."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> IO[Any]:
        return super().convert(value if value == "-" else pasted_path(value), param, ctx)


def _call(name: str) -> None:
    os.environ["TPLQUEUE_SETUP"] = name  # for the processes of a pool to repeat
    try:
        pkgutil.resolve_name(name)()
    except Exception as error:
        raise PluginError(f"--setup {name} failed: {type(error).__name__}: {error}") from error
    from tplqueue_adapters.executors._process import SETUP_VARIABLE

    os.environ[SETUP_VARIABLE] = name  # for a ProcessPool's processes to repeat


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
    @functools.wraps(command)
    def wrapper(cache: str | None, queue: tuple[str, ...], config: str | None, setup: str | None, **rest: Any) -> None:
        # An empty --cache is an error later on. It must not fall back, since it is often a variable that was not set.
        settings = load_config(config) | ({} if cache is None else {"cache": cache})
        command(Target(settings, tuple(dict.fromkeys(queue)) if many_queues else queue[-1:], setup), **rest)

    return wrapper


with_target_of_many_queues = functools.partial(with_target, many_queues=True)
modules_argument = click.argument("modules", nargs=-1, metavar="[MODULE]...", callback=_check_modules)
modules_option = click.option(
    "--module", "-m", "modules", metavar="MODULE", multiple=True, callback=_check_modules, help="Load this as a plugin."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of tables.")
