import contextlib
import functools

import pytest

from tests.core.helpers import PATIENCE, Recorder
from tests.stored.helpers import App, Troubled, worker_on
from tplqueue import Client, Kernel, ParallelQueue

PULSE = 2 * PATIENCE
"""Longer than a test waits, so that a missed wake-up shows."""


@pytest.fixture
def app():
    return App()


@pytest.fixture
def worker(cache_url, app):
    """Builds a cache queue that has the application's handler, and any further plugins."""
    return functools.partial(worker_on, cache_url, app.step)


@pytest.fixture
async def queue(worker):
    async with worker() as queue:
        yield queue


@pytest.fixture
def client(cache_url):
    with Client(cache_url) as client:
        yield client


@pytest.fixture
def line(cache_url):
    """Makes a further way to the same store, on which the test can bring about trouble."""
    made = []

    def make():
        made.append(Troubled(cache_url))
        return made[-1]

    yield make
    for cache in made:
        cache.close()


@pytest.fixture
def recorder():
    return Recorder()


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def queues(request, tmp_path):
    """Opens queues that share handlers and limits, and that start paused: `async with queues(*handlers) as (a,)`."""
    url = (
        request.getfixturevalue("postgres_url") if request.param == "postgres" else f"sqlite:///{tmp_path / 'jobs.db'}"
    )

    @contextlib.asynccontextmanager
    async def make(*handlers, names=("default",), slots=4, config=None, retry=None, pulse=PULSE):
        kernel = Kernel(handlers, config=config)
        async with contextlib.AsyncExitStack() as stack:
            made = []
            for name in names:
                if request.param == "memory":
                    queue = ParallelQueue(name, slots, kernel=kernel, paused=True, retry=retry)
                else:
                    queue = worker_on(
                        url, *handlers, name=name, slots=slots, config=config, paused=True, retry=retry, pulse=pulse
                    )
                made.append(await stack.enter_async_context(queue))
                stack.push_async_callback(queue.aclose, 0)
            yield made

    return make
