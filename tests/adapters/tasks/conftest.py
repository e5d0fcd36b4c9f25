import pytest

from tests.adapters.tasks import shop
from tplqueue_adapters.tasks.transport import CacheTransport, overriding


@pytest.fixture(autouse=True)
def _no_configuration(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in ("TPLQUEUE_CACHE", "TPLQUEUE_CONFIG"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def stored(cache_url):
    """The URL of the store that the shop enqueues into."""
    with overriding(transport := CacheTransport(cache_url), [shop.app]):
        yield cache_url
    transport.close()
