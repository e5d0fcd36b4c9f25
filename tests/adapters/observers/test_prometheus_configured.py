import socket
import urllib.request

import pytest

from tests.core.helpers import until
from tests.servers import free_port
from tplqueue import JobRoot, Kernel, ParallelQueue


async def test_queues_share_a_configured_port_until_the_last_is_left():
    port = free_port()
    kernel = Kernel(config={"observers": {"prometheus": {"port": port}}})

    def scrape():
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}") as page:
            return page.read().decode()

    async with ParallelQueue("outer", kernel=kernel) as outer:
        async with ParallelQueue("inner", kernel=kernel) as inner:
            await inner.enqueue(JobRoot(len, "a"))
        await outer.enqueue(JobRoot(len, "a"))
        await until(lambda: 'queue="outer"' in scrape())
        assert 'queue="inner"' in scrape()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
