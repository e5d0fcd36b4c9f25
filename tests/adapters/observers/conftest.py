import pytest

from tests.stored.helpers import App
from tplqueue import CacheQueue, Kernel, ParallelQueue


@pytest.fixture
def app():
    return App()


@pytest.fixture(params=["in memory", "stored"])
def make_queue(request, app):
    """Builds either kind of queue, with further plugins and with observers by name."""

    def make(*plugins, **observers):
        kernel = Kernel([app.step, *plugins], config={"observers": observers})
        if request.param == "in memory":
            return ParallelQueue("etl", kernel=kernel)
        return CacheQueue("memory://", ParallelQueue("etl"), kernel=kernel, pulse=0.02)

    return make
