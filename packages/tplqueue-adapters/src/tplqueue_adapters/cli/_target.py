"""What a subcommand acts on: finding the cache and the queues, and loading the application."""

import contextlib
import functools
import os
import pkgutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs
import click

from tplqueue import Client, Kernel, PluginError
from tplqueue.contracts import label, unknown
from tplqueue_adapters._pasted import unquoted
from tplqueue_adapters._setup import SETUP_VARIABLE
from tplqueue_adapters.cli._apps import apps_of, cache_of, redirect
from tplqueue_adapters.cli._output import note

_NO_CACHE = "name a cache with --cache or TPLQUEUE_CACHE, or in tplqueue.toml, as in --cache sqlite:///jobs.db"


@attrs.define
class Target:
    """The cache, the queue and the application that a subcommand acts on."""

    _config: dict[str, Any] = attrs.field(repr=False)  # it may hold a password
    _queues: tuple[str, ...]
    _setup: str | None
    _imports: tuple[str, ...] = ()
    _flags: dict[str, str] = attrs.field(factory=dict, repr=False)
    """What `--cache` and `--config` gave, by the variables that stand for them."""
    _is_hosted: bool = False
    _own_cache: str | None = attrs.field(default=None, repr=False)
    """The host's cache, or else the configured one, whatever the flags say."""
    _app_queues: tuple[str, ...] = attrs.field(default=(), init=False)
    """Those that tasks and the configuration name, once an `App` has been found."""
    _is_loaded: bool = attrs.field(default=False, init=False)

    def require_a_way_to_the_cache(self, modules: Sequence[str]) -> None:
        """Raise unless a cache is named, or might be by an app. This imports nothing."""
        if not (self._config["cache"] or self._may_find_app(modules)):
            raise click.UsageError(_NO_CACHE)

    def _may_find_app(self, modules: Sequence[str] = ()) -> bool:
        configured = self._config["modules"] and not self._config["cache"]
        return "TPLQUEUE_CACHE" not in self._flags and bool(modules or self._imports or configured)

    @property
    def is_in_memory(self) -> bool:
        """Whether the cache that is named so far is `memory://`."""
        return unquoted(self._config["cache"] or "").lower().startswith("memory:")

    @property
    def cache(self) -> str:
        """The cache's URL. Only a subcommand that asks for it needs one."""
        if not self._is_loaded and self._may_find_app():
            self.load(())
        if not self._config["cache"]:
            raise click.UsageError(_NO_CACHE)
        return unquoted(self._config["cache"])

    @property
    def queue(self) -> str:
        return self._queues[-1] if self._queues else "default"

    @property
    def queues(self) -> tuple[str, ...]:
        """The queues of a subcommand that takes several. Once an app is loaded, they default to all of its own."""
        if self._queues or not self._app_queues:
            return self._queues or ("default",)
        return tuple(dict.fromkeys(["default", *self._config["queues"]]))

    @property
    def chosen_queue(self) -> str | None:
        """`--queue`, if it is given."""
        return self.queue if self._queues else None

    def check_queue(self, name: str) -> None:
        """Refuse a queue that the loaded apps do not have, in the words of their own enqueue."""
        if self._app_queues:
            from tplqueue_adapters.tasks._routing import check_queue

            check_queue(name, self._app_queues)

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
        if self._imports:
            modules = (*self._imports, *(modules or ()))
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
        kernel = Kernel(modules or (), config=self._config | {"queues": queues, "modules": configured})
        self._is_loaded = True
        if not (apps := apps_of(kernel)):
            return kernel
        if "TPLQUEUE_CACHE" not in self._flags and not self._is_hosted:
            self._config["cache"] = cache_of(apps, self._config["cache"])
        self._app_queues = (*(name for app in apps for name in app.queues), *self._config["queues"])
        self._config["queues"] = {name: {} for name in self._app_queues} | queues
        return Kernel(modules or (), config=self._config | {"modules": configured})

    def require_the_hosts_cache(self) -> None:
        """Raise if a flag names another cache than the one that the host's tasks enqueue into."""
        if self._is_hosted and self.cache != unquoted(self._own_cache or ""):
            raise click.UsageError(
                "--cache or --config names another store than the project's, which is where this worker's jobs would "
                "enqueue; name it as the cache in the backend's OPTIONS, or if that has none in TPLQUEUE_CACHE"
            )

    def pass_on_to_apps(self, kernel: Kernel) -> None:
        """Have the apps go by `--cache` and `--config` when a job enqueues, also from the process of a pool."""
        if not self._app_queues:
            return
        if "TPLQUEUE_CACHE" in self._flags and not self._is_hosted:
            redirect(apps_of(kernel), self._own_cache, self.cache)
        os.environ.update(self._flags)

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


def _call(name: str) -> None:
    try:
        pkgutil.resolve_name(name)()
    except Exception as error:
        raise PluginError(f"--setup {name} failed: {type(error).__name__}: {error}") from error
    os.environ[SETUP_VARIABLE] = name
