"""What the `App`s among the loaded modules say about the cache and the queues."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tplqueue import Kernel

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
