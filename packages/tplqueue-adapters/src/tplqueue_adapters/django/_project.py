"""What one entry of `TASKS` comes to: a configuration, a store and its clients."""

import functools
from collections.abc import Collection, Mapping
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.signals import setting_changed
from django.db import DEFAULT_DB_ALIAS, connections
from django.dispatch import receiver

from tplqueue import Kernel
from tplqueue.contracts import checked_config
from tplqueue_adapters.config import load_config
from tplqueue_adapters.django._cache import ProjectCache
from tplqueue_adapters.django._client import ProjectClient
from tplqueue_adapters.django._compat import task_backends
from tplqueue_adapters.django._databases import in_tests
from tplqueue_adapters.django._location import is_inside, store_beside
from tplqueue_adapters.django._test_cache import TestCache

_OF_A_CLIENT = ("serializer", "capacity", "keep_keys")


class Project:
    """Shared by all threads, for each of which Django makes a backend. Nothing is read before it is needed."""

    def __init__(self, alias: str, options: Mapping[str, Any], queues: Collection[str]) -> None:
        self.alias = alias
        self.queues = queues
        self.database: str = options.get("database", DEFAULT_DB_ALIAS)
        self._options = {name: value for name, value in options.items() if name != "database"}
        self._clients: dict[tuple[ProjectCache, str], ProjectClient] = {}

    @functools.cached_property
    def config(self) -> dict[str, Any]:
        """`OPTIONS`, over the environment and the configuration file."""
        try:
            if self.database not in connections:
                raise ValueError(f"database is {self.database!r}, which is not in DATABASES")
            return checked_config(load_config() | self._options)
        except ValueError as error:
            raise ImproperlyConfigured(f"the OPTIONS of TASKS[{self.alias!r}]: {error}") from None

    @property
    def url(self) -> str:
        """The real store's URL."""
        if url := self.config["cache"] or store_beside(connections[self.database]):
            return str(url)
        raise ImproperlyConfigured(
            f"TASKS[{self.alias!r}] needs a cache, since the database {self.database!r} is neither PostgreSQL nor a "
            "SQLite file; name one, as in 'OPTIONS': {'cache': 'sqlite:////var/lib/app/jobs.db'}"
        )

    @functools.cached_property
    def kernel(self) -> Kernel:
        """The kernel of producers."""
        return Kernel(config=self.config)

    @property
    def cache(self) -> ProjectCache:
        return self.test_cache if in_tests() else self._real_cache

    @functools.cached_property
    def test_cache(self) -> TestCache:
        return TestCache(self.alias, self.database)

    @functools.cached_property
    def _real_cache(self) -> ProjectCache:
        inside = frozenset(alias for alias in connections if is_inside(self.url, connections[alias]))
        return ProjectCache(self.kernel.cache(self.url), self.alias, self.database, inside)

    def queue_options(self, queue: str) -> Mapping[str, Any]:
        options: Mapping[str, Any] = self.config["queues"].get(queue, {})
        return options

    def client(self, queue: str = "default", kernel: Kernel | None = None) -> ProjectClient:
        """Return the client of a queue. With a `kernel` it is a new one."""
        key = (cache := self.cache, queue)
        if kernel is None and key in self._clients:
            return self._clients[key]
        options = self.queue_options(queue)
        given = {name: options[name] for name in _OF_A_CLIENT if name in options}
        client = ProjectClient(cache, queue, options.get("fifo", False), kernel=kernel or self.kernel, **given)
        return client if kernel is not None else self._clients.setdefault(key, client)


_PROJECTS: dict[str, Project] = {}


def project_of(alias: str, options: Mapping[str, Any], queues: Collection[str] = ()) -> Project:
    return _PROJECTS.get(alias) or _PROJECTS.setdefault(alias, Project(alias, options, queues))


def projects() -> list[Project]:
    """Return those of our entries in `TASKS`, the default first. With none, there is one with no options, for apps."""
    aliases = sorted(getattr(settings, "TASKS", {}), key=lambda alias: alias != "default")
    found = (getattr(task_backends[alias], "project", None) for alias in aliases)
    return [project for project in found if isinstance(project, Project)] or [project_of("default", {})]


@functools.cache
def default_project() -> Project:
    return projects()[0]


@functools.cache
def backend_of(alias: str) -> Any:
    """Return a backend for workers. Django would make a new one for each job, since each has a context of its own."""
    return task_backends[alias]


@receiver(setting_changed)
def _forget(*, setting: str, **_: Any) -> None:
    if setting == "TASKS":
        _PROJECTS.clear()
        default_project.cache_clear()
        backend_of.cache_clear()
