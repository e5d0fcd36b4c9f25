"""A real server on loopback, and a plain HTTP client for it."""

import contextlib
import http.client
import json
import socket
import threading
import time
from urllib.parse import urlencode

import attrs
import uvicorn

from tests.core.helpers import PATIENCE
from tplqueue_adapters.dashboard import Dashboard
from tplqueue_adapters.dashboard._server import Server

TOKEN = "correct-horse-battery"


@attrs.frozen
class Site:
    """A running dashboard, as a program sees it."""

    port: int
    prefix: str = ""

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}{self.prefix}/"

    @contextlib.contextmanager
    def open(self, method, path, **headers):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)) as connection:
            connection.request(method, self.prefix + path, headers={k.replace("_", "-"): v for k, v in headers.items()})
            with connection.getresponse() as response:
                yield response

    def status(self, method, path, **headers):
        with self.open(method, path, **headers) as response:
            return response.status

    def act(self, action, run_id, **headers):
        """Return the status, and the reason for a refusal."""
        with self.open("POST", f"/api/runs/{run_id}/{action}", **headers) as response:
            return response.status, json.loads(response.read() or "{}").get("error")

    def post(self, path, **query):
        """Return the status and the answer."""
        with self.open("POST", f"/api/{path}?{urlencode(query)}") as response:
            return response.status, json.loads(response.read() or "{}")

    def event(self, topic, where=lambda message: True, **query):
        """Follow the stream until the topic has a message like that."""
        deadline, seen = time.monotonic() + 3 * PATIENCE, None
        while time.monotonic() < deadline:
            with self.open("GET", f"/api/events?{urlencode(query | {'show': topic})}") as response:
                assert response.status == 200, response.read()
                for line in response:
                    if line == f"event: {topic}\n".encode():
                        seen = json.loads(response.readline().removeprefix(b"data: "))
                        if where(seen):
                            return seen
                    if time.monotonic() > deadline:
                        break
        raise TimeoutError(f"the last {topic} was {seen}")

    def data(self, topic, where=lambda data: True, **query):
        return self.event(topic, lambda message: "data" in message and where(message["data"]), **query)["data"]


@contextlib.contextmanager
def serving(app, prefix="", port=0):
    """Serve a dashboard as the command does, or any other application as plain uvicorn does."""
    server = Server(app) if isinstance(app, Dashboard) else uvicorn.Server(uvicorn.Config(app, log_config=None))
    with socket.create_server(("127.0.0.1", port)) as listener:
        site = Site(listener.getsockname()[1], prefix)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            site.status("GET", "/")  # answered once it has started
            yield site
        finally:
            server.should_exit = True
            thread.join(PATIENCE)
            assert not thread.is_alive(), "the server did not stop"
            for reader in threading.enumerate():
                if reader.name == "tplqueue-dashboard" and reader.is_alive():  # another server may be starting one
                    reader.join(PATIENCE)
