"""Noticing which queues other caches have notified."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator

from tplqueue_adapters.caches.sqlite._wake_file import WakeFile, slot_of

if sys.platform == "linux":
    from tplqueue_adapters.caches.sqlite._inotify import Inotify

_NAP = 0.008  # between two wakes, and between two looks while nothing tells of writes
_AFTER_TROUBLE = 0.25
_WORTH_LISTENING = 0.05  # seconds of watching before it opens an inotify, since closing one can take 15 ms
_LONGEST_DOZE = 1.0

# By process, since a forked child has none of its parent's threads, and may inherit a lock while it is held.
_WATCHERS: dict[tuple[int, str], "_Watcher"] = {}
_CHANGING: dict[int, "threading.Lock"] = {}


@contextlib.contextmanager
def watching(file: WakeFile, queue: str, wake: Callable[[], None]) -> Iterator[None]:
    """Call `wake` when the queue is notified. All of a process's queues on one store share a thread."""
    pid, key = os.getpid(), object()
    changing = _CHANGING.setdefault(pid, threading.Lock())
    with changing:
        watcher = _WATCHERS.get((pid, file.path)) or _Watcher(file)
        watcher.queues[key] = slot_of(queue), wake
        if len(watcher.queues) == 1:
            watcher.thread.start()
            _WATCHERS[pid, file.path] = watcher
    try:
        yield
    finally:
        if pid == os.getpid():  # a forked child's descriptors may be other files by now
            with changing:
                del watcher.queues[key]
                if not watcher.queues:
                    _WATCHERS.pop((pid, file.path)).stop()


class _Watcher:
    """A thread that reads a wake file, and wakes the queues whose slots have changed. On Linux it dozes in between."""

    def __init__(self, file: WakeFile) -> None:
        self.queues: dict[object, tuple[slice, Callable[[], None]]] = {}
        self.thread = threading.Thread(target=self._run, name="tplqueue-sqlite-watch", daemon=True)
        self._file = file
        self._seen = b""
        self._listen_at = time.monotonic() + _WORTH_LISTENING
        self._inotify: Inotify | None = None
        self._closing = threading.Lock()
        self._stop = threading.Event()

    def stop(self) -> None:
        self._stop.set()
        with self._closing:
            if self._inotify is not None:
                self._inotify.interrupt()
        self.thread.join(1)

    def _run(self) -> None:
        try:
            while not self._stop.is_set():
                try:
                    self._look_and_wait()
                except OSError:  # such as too many open files; the workers meet the same trouble, and report it
                    self._stop.wait(_AFTER_TROUBLE)
        finally:
            with self._closing:
                inotify, self._inotify = self._inotify, None
            if inotify is not None:
                inotify.close()
            self._file.delete()

    def _look_and_wait(self) -> None:
        inotify = self._listen()  # before the read, so that no write falls between the two
        try:
            slots = self._file.read()
        except FileNotFoundError:
            self._file.create()
            self._stop.wait(_NAP)
            return
        if slots != self._seen:
            seen, self._seen = self._seen, slots
            for slot, wake in self.queues.copy().values():
                if slots[slot] != seen[slot]:
                    wake()
        elif inotify is not None and not self._stop.is_set():
            inotify.wait(_LONGEST_DOZE)
            return
        self._stop.wait(_NAP)

    def _listen(self) -> "Inotify | None":
        """Return what will tell of the file's next change, if anything can."""
        if sys.platform == "linux" and time.monotonic() >= self._listen_at:
            with contextlib.suppress(OSError):  # such as the limit on a user's inotify instances
                self._inotify = self._inotify or Inotify()
                self._inotify.listen(self._file.path)
                return self._inotify
        return None
