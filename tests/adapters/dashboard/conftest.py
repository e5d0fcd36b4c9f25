import pytest

from tests.adapters.dashboard.helpers import serving
from tests.stored.helpers import App, Troubled
from tplqueue import Client
from tplqueue_adapters.dashboard import Dashboard, _feed


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(_feed, "PAUSE", 0.02)


@pytest.fixture
def app():
    return App()


@pytest.fixture
def client(cache_url):
    with Client(cache_url) as client:
        client.now()  # which makes the store
        yield client


@pytest.fixture
def line(cache_url, client):
    """The dashboard's way to the store."""
    line = Troubled(cache_url)
    yield line
    line.close()


@pytest.fixture
def site(line):
    with serving(Dashboard(line, without_token=True)) as site:
        yield site
