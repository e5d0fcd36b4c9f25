"""What the `App`s among the loaded modules say about the cache and the queues."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tplqueue import Kernel
from tplqueue_adapters._pasted import unquoted

if TYPE_CHECKING:
    from tplqueue_adapters.tasks import App


def apps_of(kernel: Kernel) -> list["App"]:
    """Return the apps that a kernel's plugins hold. A program that has not imported `App` has none."""
    tasks = sys.modules.get("tplqueue_adapters.tasks")
    return [] if tasks is None else kernel.declared(tasks.App)


def cache_of(apps: Sequence["App"], configured: str | None) -> str | None:
    """Return the URL of the one cache that the apps enqueue into."""
    caches = {configured if app.cache is None else app.cache for app in apps} - {None}
    if len(caches) > 1:
        raise ValueError("the modules hold apps with different caches; choose one with --cache")
    if not isinstance(cache := next(iter(caches), configured), str | None):
        raise ValueError("the app's cache is an object and not a URL; name it with --cache")
    return cache


def redirect(apps: Sequence["App"], configured: str | None, url: str) -> None:
    """Have the apps that a worker's `--cache` stands for enqueue into it. An app of another store keeps to that."""
    from tplqueue_adapters.tasks._replacing import replace_caches

    caches = {app: _plain(configured if app.cache is None else app.cache) for app in apps}
    meant = set(caches.values())
    if url in meant:
        meant = {url}
    elif None in meant:  # an App() that has no other
        meant = {None}
    elif len(meant) > 1:
        raise ValueError(
            "the modules hold apps with different caches, and --cache is none of them, so their jobs' enqueues would "
            "not reach this worker; give one app's URL as the app spells it, or name a module with only one app"
        )
    moved = [app for app in apps if caches[app] != url and (app.cache is None or caches[app] in meant)]
    if any(app.is_used for app in moved):
        raise ValueError(
            "a module uses its app's own cache while it is imported, before --cache can take its place; "
            "move that call into a function, or leave out --cache"
        )
    elsewhere = [task for app in apps if caches[app] != url and app not in moved for task in app.tasks.values()]
    for task in (task for task in elsewhere if task.definition.is_scheduled):
        raise ValueError(
            f"the task {task.payload_id!r} has a schedule and belongs to an app with another cache, so it would run in "
            "both; name only modules that do not hold that app"
        )
    replace_caches([None, *(app.cache for app in moved)], url)


def _plain(cache: object) -> object:
    return unquoted(cache) if isinstance(cache, str) else cache
