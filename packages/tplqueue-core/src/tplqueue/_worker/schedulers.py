"""The thread on which a worker takes its plugins' scheduler steps."""

import threading
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from tplqueue._client.admin import store_of
from tplqueue._client.client import Client
from tplqueue._observe.hub import Logger
from tplqueue.contracts.errors import CacheUnavailable
from tplqueue.contracts.scheduler import Scheduler

_SHORTEST_WAIT = 0.001


class Schedulers:
    """Takes each step once a pulse, or sooner if one asks. A step that raises is logged and stops no other."""

    def __init__(
        self, steps: Sequence[Scheduler], client: Client, pulse: float, paused: Callable[[], bool], log: Logger
    ) -> None:
        self.thread = threading.Thread(target=self._run, name=f"tplqueue-{client.queue}-schedulers", daemon=True)
        self._steps = steps
        self._client = client
        self._pulse = pulse
        self._paused = paused
        self._log = log
        self._signal = threading.Event()
        self._stopping = False

    def wake(self) -> None:
        """Take the steps now."""
        self._signal.set()

    def stop(self) -> None:
        """End the thread after the step that it is in."""
        self._stopping = True
        self._signal.set()

    def _run(self) -> None:
        while not self._stopping:
            self._signal.wait(None if self._paused() else self._take_steps())
            self._signal.clear()

    def _take_steps(self) -> float:
        began, wait = time.monotonic(), self._pulse
        for step in self._steps:
            if self._stopping or self._paused():
                break
            try:
                with store_of(self._client).transaction() as transaction:  # `Client.now` would cost a round trip
                    now = datetime.fromtimestamp(transaction.now(), UTC)
                elapsed = time.monotonic() - began
                if (again := step(self._client, now)) is not None:
                    wait = min(wait, elapsed + (again - now).total_seconds())
            except CacheUnavailable:
                break  # the poller has said so
            except BaseException:
                self._log.exception("the scheduler step %r raised", step)
        return max(_SHORTEST_WAIT, wait - (time.monotonic() - began))
