import functools

import pytest

from tests.core.helpers import Recorder
from tests.stored.helpers import App, Troubled, worker_on
from tplqueue import Client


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
