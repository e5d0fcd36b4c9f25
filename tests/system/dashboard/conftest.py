import pytest

from tests.adapters.dashboard.helpers import serving
from tests.conftest import skipping_if_missing
from tests.system.browser import chromium
from tests.system.dashboard.helpers import Crew
from tplqueue import Client
from tplqueue_adapters.dashboard import Dashboard, _feed


@pytest.fixture(scope="package")
def one_browser():
    with skipping_if_missing(), chromium() as browser:
        yield browser


@pytest.fixture
def browser(one_browser, monkeypatch):
    """A browser in which no script fails and nothing breaks the security policy."""
    monkeypatch.setattr(_feed, "PAUSE", 0.1)
    one_browser.resize(1280)
    yield one_browser
    one_browser.get("about:blank")
    log = one_browser.get_log("browser")
    assert [entry for entry in log if entry["source"] != "network" or "status of 404" in entry["message"]] == []


@pytest.fixture
def client(cache_url):
    with Client(cache_url) as client:
        client.now()  # which makes the store
        yield client


@pytest.fixture
def crew(client, cache_url):
    return Crew(cache_url)


@pytest.fixture
def site(client, cache_url):
    with serving(Dashboard(cache_url, without_token=True)) as site:
        yield site
