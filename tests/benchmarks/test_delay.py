"""The delaying proxy loses nothing, is never early, and counts right."""

import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.delay import WINDOW, Delay

SECONDS = 0.005


@pytest.fixture
def ends():
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        Delay(listener.getsockname()[1], SECONDS) as proxy,
        socket.create_connection(("127.0.0.1", proxy.port)) as client,
        listener.accept()[0] as server,
    ):
        yield client, proxy, server


def test_requests_sent_before_a_reply_are_one_delayed_round_trip(ends):
    client, proxy, server = ends
    for _ in range(3):
        for request in (b"a", b"b"):
            start = time.monotonic()
            client.sendall(request)
            assert server.recv(1) == request
            assert time.monotonic() - start >= SECONDS
        server.sendall(b"c")
        assert client.recv(1) == b"c"
    assert proxy.round_trips() == 3


@pytest.mark.parametrize("direction", [1, -1])
def test_more_than_a_window_arrives_whole_and_then_the_stream_ends(ends, direction):
    sender, _, receiver = ends[::direction]
    data = random.Random(0).randbytes(4 * WINDOW)
    with ThreadPoolExecutor() as pool, receiver.makefile("rb") as stream:
        received = pool.submit(stream.read)
        sender.sendall(data)
        sender.shutdown(socket.SHUT_WR)
        assert received.result() == data
