"""Sharing reads between browsers."""

import asyncio
import contextlib
import threading

from tests.core.helpers import NEVER, PATIENCE
from tests.stored.helpers import eventually
from tplqueue_adapters.dashboard import _feed
from tplqueue_adapters.dashboard._feed import Feed


async def test_many_streams_share_one_read_until_an_action_outdates_it(monkeypatch):
    monkeypatch.setattr(_feed, "PAUSE", NEVER)
    monkeypatch.setattr(_feed, "_LONGEST_PAUSE", NEVER)
    monkeypatch.setattr(_feed, "_HEARTBEAT", NEVER)
    feed, reads = Feed(), []
    feed.stream_seconds = NEVER

    def read(name):
        reads.append(name)
        return len(reads)

    async with contextlib.AsyncExitStack() as stack, asyncio.timeout(PATIENCE):
        streams = [feed.stream([feed.topic("count", read, "a")]) for _ in range(20)]
        for stream in streams:
            stack.push_async_callback(stream.aclose)
            await anext(stream)
        assert {await anext(stream) for stream in streams} == {'event: count\ndata: {"data":1}\n\n'}
        feed.outdate()
        assert {await anext(stream) for stream in streams} == {'event: count\ndata: {"data":2}\n\n'}
    assert reads == ["a", "a"]


async def test_a_stream_with_no_news_still_shows_that_it_lives(monkeypatch):
    monkeypatch.setattr(_feed, "_HEARTBEAT", 0)
    feed = Feed()
    feed.stream_seconds = NEVER
    async with contextlib.aclosing(feed.stream([])) as stream, asyncio.timeout(PATIENCE):
        assert [await anext(stream) for _ in range(2)] == [":\n\n"] * 2


async def test_a_read_that_hangs_is_reported_and_not_repeated(monkeypatch):
    monkeypatch.setattr(_feed, "_STALLED", 0)
    answer, reads = threading.Event(), []

    def read():
        reads.append(None)
        answer.wait(PATIENCE)

    topic = Feed().topic("slow", read)
    await eventually(lambda: "slow to answer" in topic.latest() and reads)
    assert len(reads) == 1
    monkeypatch.setattr(_feed, "_STALLED", NEVER)
    answer.set()
    await eventually(lambda: '"data"' in topic.latest())
