"""A worker's spare connection, which hears of changes and frees the locks of frozen workers."""

import selectors
import socket
import threading
import time
from collections.abc import Callable
from typing import Self

from tplqueue import CacheError
from tplqueue_adapters.caches.postgres._dialect import CHANNEL
from tplqueue_adapters.caches.postgres._link import APPLICATION, IDLE_LIMIT, Link

_POOLED_TICK = 0.2  # behind a pooler no notification comes, so the worker looks this often

# The server's limit on idling does not cover a client that froze half way through sending or reading a batch, nor a
# listener that has stopped reading, behind which notifications pile up. One that holds no lock may only be on a slow
# line, and gets much longer.
_END_FROZEN = f"""
    SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
    WHERE application_name = '{APPLICATION}' AND datname = current_database() AND usename = session_user
        AND (wait_event = 'ClientWrite' OR wait_event = 'ClientRead' AND state = 'active')
        AND query_start < clock_timestamp() - $1 * interval '1 second' * CASE
            WHEN pid IN (SELECT pid FROM pg_locks WHERE locktype IN ('transactionid', 'advisory')) THEN 1 ELSE 30
        END
"""
# A session belongs to the user who logged in. A role taken since, as by `ALTER ROLE app SET role owner`, may neither
# see what that user's sessions wait for nor end them.
_AS_LOGIN_USER = "SELECT set_config('role', 'none', true)"


class Watcher:
    """Calls `wake` from a thread while it is entered. It connects again for as long as it takes."""

    def __init__(self, connect: Callable[[], Link], queue: str, wake: Callable[[], None], timeout: float) -> None:
        self._connect = connect
        self._queue = queue.encode()
        self._wake = wake
        self._timeout = timeout
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"tplqueue-{queue}-watch", daemon=True)

    def __enter__(self) -> Self:
        self._wakeup_reader, self._wakeup_writer = socket.socketpair()
        self._thread.start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        with self._wakeup_writer:
            self._wakeup_writer.send(b"\0")
        self._stopping.set()
        self._thread.join(1)

    def _run(self) -> None:
        pause = 0.0
        with self._wakeup_reader:
            while not self._stopping.wait(pause):
                pause = min(2 * pause + 0.05, 1)
                try:
                    link = self._connect()
                    try:
                        self._listen(link)
                    finally:
                        link.close()
                except CacheError:  # the worker meets the same trouble, and reports it
                    continue
                self._stopping.wait()

    def _listen(self, link: Link) -> None:
        if link.direct:
            link.value(f"LISTEN {CHANNEL}")
        self._wake()  # for whatever came while nobody listened
        check_at = time.monotonic() + IDLE_LIMIT
        with selectors.DefaultSelector() as selector:
            selector.register(link, selectors.EVENT_READ)
            selector.register(self._wakeup_reader, selectors.EVENT_READ)
            while True:
                events = selector.select(check_at - time.monotonic() if link.direct else _POOLED_TICK)
                if any(key.fileobj is self._wakeup_reader for key, _ in events):
                    return
                if time.monotonic() >= check_at:  # which also shows whether the connection still works
                    link.exchange([(_AS_LOGIN_USER, ()), (_END_FROZEN, (self._timeout,))])
                    check_at = time.monotonic() + IDLE_LIMIT
                if self._queue in link.notifications() or not link.direct:
                    self._wake()
