"""Reads each topic once for all the browsers that show it, and sends them what has changed."""

import asyncio
import json
import logging
import threading
import time
from collections.abc import AsyncIterator, Callable, Hashable, Sequence
from datetime import datetime
from typing import Any

import attrs
from starlette.exceptions import HTTPException

from tplqueue import CacheError

PAUSE = 1.0
_REST = 4  # times as long as a read took, so that a topic keeps the cache busy for a fifth of the time at most
_LONGEST_PAUSE = 10.0
_STALLED = 8.0
_FORGOTTEN = 15.0
_HEARTBEAT = 5.0
_TICK = 0.05

log = logging.getLogger("tplqueue.dashboard")


def _plain(value: Any) -> object:
    return value.timestamp() if isinstance(value, datetime) else attrs.asdict(value, recurse=False)


def _event(name: str, **fields: object) -> str:
    return f"event: {name}\ndata: {json.dumps(fields, default=_plain, separators=(',', ':'))}\n\n"


class Topic:
    """The latest answer to one question."""

    def __init__(self, name: str, read: Callable[[], object]) -> None:
        self.wanted_at = time.monotonic()
        self.outdated = False
        self._name = name
        self._read = read
        self._event = ""
        self._due = 0.0
        self._reading_since: float | None = None

    def latest(self) -> str:
        """Return the answer as an event, without waiting, and start the next read if that is due."""
        now = self.wanted_at = time.monotonic()
        if (since := self._reading_since) is not None:
            if now - since > _STALLED:
                return _event(self._name, trouble="The cache is slow to answer.")
        elif self.outdated or now >= self._due:
            self._reading_since, self.outdated = now, False
            # Not on a pool: a read that hangs must take no thread from the host application, nor hold up its exit.
            threading.Thread(target=self._refresh, args=(now,), name="tplqueue-dashboard", daemon=True).start()
        return self._event

    def _refresh(self, began: float) -> None:
        pause = PAUSE
        try:
            self._event = _event(self._name, data=self._read())
            pause = min(max(PAUSE, (time.monotonic() - began) * _REST), _LONGEST_PAUSE)
        except CacheError as error:
            self._event = _event(self._name, trouble=f"The cache cannot be read: {error}")
        except HTTPException as error:
            self._event = _event(self._name, trouble=f"This address cannot be shown: {error.detail}")
        except Exception:  # its text is not shown, since only a CacheError is sure to hold no password
            log.exception("the dashboard could not read its %s", self._name)
            self._event = _event(self._name, trouble="The dashboard has met a fault; see its log.")
            pause = _LONGEST_PAUSE
        self._due = time.monotonic() + pause
        self._reading_since = None


class Feed:
    """The topics that browsers are showing. Nothing is read while nobody asks."""

    def __init__(self) -> None:
        self.stream_seconds = 2.0
        """A server waits for open responses before it tells its application to stop. So streams are short, and the
        page opens the next. A server that sets this to 0 when it stops may allow longer ones."""
        self._topics: dict[Hashable, Topic] = {}

    def topic(self, name: str, read: Callable[..., object], *arguments: Hashable) -> Topic:
        """Return the topic that all who ask for `read(*arguments)` share."""
        cutoff = time.monotonic() - _FORGOTTEN
        self._topics = {key: topic for key, topic in self._topics.items() if topic.wanted_at > cutoff}
        return self._topics.setdefault((name, *arguments), Topic(name, lambda: read(*arguments)))

    def outdate(self) -> None:
        """Have every topic read again at once."""
        for topic in self._topics.values():
            topic.outdated = True

    async def stream(self, topics: Sequence[Topic]) -> AsyncIterator[str]:
        """Yield each topic's answer, and again whenever it changes."""
        began, beat_due, sent = time.monotonic(), 0.0, dict.fromkeys(topics, "")
        while (age := time.monotonic() - began) < self.stream_seconds:
            if age >= beat_due:  # in an outage nothing changes, and the page would take silence for a lost server
                beat_due = age + _HEARTBEAT
                yield ":\n\n"
            for topic in topics:
                if (event := topic.latest()) != sent[topic]:
                    sent[topic] = event
                    yield event
            await asyncio.sleep(_TICK)
