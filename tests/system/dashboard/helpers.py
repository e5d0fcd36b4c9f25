"""Workers that start faster than a process does, and text that must stay text."""

import asyncio
import contextlib
from concurrent.futures import Future, ThreadPoolExecutor

import pytest

from tests.core.helpers import PATIENCE
from tests.stored.helpers import App, worker_on

HOSTILE = "<script>document.title='x'</script><img src=x>\x1b[2J\n\u202eabc\u2066&amp;"
SHOWN = r"<script>document.title='x'</script><img src=x>\u001b[2J\n\u202eabc\u2066&amp;"

on_sqlite = pytest.mark.parametrize("cache_url", ["sqlite"], indirect=True)
"""For a test of the page alone, which no database can change."""


class Crew:
    def __init__(self, cache_url):
        self.app = App()
        self._cache_url = cache_url

    def drain(self):
        """Run a worker until the queue is empty."""

        async def work():
            async with worker_on(self._cache_url, self.app.step) as queue, asyncio.timeout(3 * PATIENCE):
                await queue.join()

        asyncio.run(work())

    @contextlib.contextmanager
    def working(self, **options):
        """Run a worker on another thread for the length of the block."""
        stop = Future()

        async def work():
            async with worker_on(self._cache_url, self.app.step, **options):
                await asyncio.wrap_future(stop)

        with ThreadPoolExecutor(1) as thread:
            worker = thread.submit(asyncio.run, work())
            try:
                yield
            finally:
                stop.set_result(None)
            worker.result()
