"""Takes an app's enqueues to a sandbox."""

from collections.abc import Callable, Mapping
from typing import Any

from tplqueue import Client, Kernel
from tplqueue_adapters.tasks import App


class SandboxTransport:
    def __init__(self, kernel: Kernel, client_of: Callable[[str], Client]) -> None:
        self._kernel = kernel
        self._client_of = client_of

    def client(self, app: App, queue: str) -> Client:
        if not app.tasks.keys() <= self._kernel.handlers().keys():  # a test has defined more
            self._kernel.register(app)
        return self._client_of(queue)

    def enqueue(self, app: App, queue: str, root: object, options: Mapping[str, Any]) -> str:
        """The sandbox's store is in no database of the caller's, so there is no transaction to join."""
        alone = {name: value for name, value in options.items() if name != "connection"}
        return self.client(app, queue).enqueue(root, **alone)

    async def aenqueue(self, app: App, queue: str, root: object, options: Mapping[str, Any]) -> str:
        return self.enqueue(app, queue, root, options)
