"""The entry point of the Django adapter. It does nothing, and imports nothing of Django's, unless that is set up."""

import sys
from contextlib import AbstractAsyncContextManager

from tplqueue import Kernel, hookimpl


@hookimpl
def tplqueue_lifespan(kernel: Kernel) -> AbstractAsyncContextManager[object] | None:
    # Only now, as a worker starts, since any of its modules may be the one that sets Django up.
    if (module := sys.modules.get("django.apps")) is None or not module.apps.ready:
        return None
    from tplqueue_adapters.django._connections import CONNECTIONS
    from tplqueue_adapters.django._databases import in_tests

    if in_tests():
        return None
    kernel.register(CONNECTIONS)
    if not module.apps.is_installed(__package__):
        return None
    from tplqueue_adapters.django._project import projects
    from tplqueue_adapters.django._sweeper import sweeping

    return sweeping([project.cache for project in projects()])
