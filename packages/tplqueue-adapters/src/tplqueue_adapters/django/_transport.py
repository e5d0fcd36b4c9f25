"""Giving every `App()` the wiring of the project's backend."""

import contextlib
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from tplqueue import Client, Kernel
from tplqueue_adapters.django._cache import ProjectCache
from tplqueue_adapters.django._databases import in_tests
from tplqueue_adapters.django._project import default_project
from tplqueue_adapters.tasks import App
from tplqueue_adapters.tasks._routing import check_queue
from tplqueue_adapters.tasks.transport import overriding, set_default_transport


class _Transport:
    def __init__(self) -> None:
        self._clients: dict[tuple[App, str], tuple[ProjectCache, int, Client]] = {}

    def client(self, app: App, queue: str) -> Client:
        project = default_project()
        state = (project.cache, len(app.tasks))
        if (known := self._clients.get((app, queue))) is None or known[:2] != state:
            kernel = Kernel([app], config=project.config)
            check_queue(queue, (*app.queues, *project.queues, *kernel.config["queues"]))
            known = self._clients[app, queue] = (*state, project.client(queue, kernel))
        return known[2]

    def enqueue(self, app: App, queue: str, root: object, options: Mapping[str, Any]) -> str:
        return self.client(app, queue).enqueue(root, **options)

    async def aenqueue(self, app: App, queue: str, root: object, options: Mapping[str, Any]) -> str:
        return await self.client(app, queue).aenqueue(root, **options)


class _AllInTests(Collection[App]):
    """In tests even an app that names its own cache is kept from it."""

    def __contains__(self, app: object) -> bool:
        return in_tests()

    def __iter__(self) -> Iterator[App]:
        return iter(())

    def __len__(self) -> int:
        return 0


_for_good = contextlib.ExitStack()


def wire_apps() -> None:
    _for_good.close()
    set_default_transport(transport := _Transport())
    _for_good.enter_context(overriding(transport, _AllInTests()))
