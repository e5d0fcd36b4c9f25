"""The file through which processes tell each other which queues to look at: the store's name, then `-wake`.

A queue has a slot, chosen by a hash of its name. To notify the queue is to write random bytes there, and a watcher
wakes the queues whose slots have changed. A table would do, but would add a page to every synced commit. The file holds
only hints, so it is never synced. Watchers make it, and nobody keeps it open, so it may be deleted at any time.
"""

import contextlib
import os
import zlib
from collections.abc import Iterable
from pathlib import Path

from tplqueue_adapters.caches.sqlite._access import copy_access

_SLOTS = 4096
_SLOT_SIZE = 8
_FOR_WRITING = os.O_WRONLY | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_BINARY", 0)


def slot_of(queue: str) -> slice:
    """Return a queue's part of the file. Two queues that share one are woken together."""
    start = zlib.crc32(queue.encode()) % _SLOTS * _SLOT_SIZE
    return slice(start, start + _SLOT_SIZE)


class WakeFile:
    """The wake file of a store, which is beside its log even if the path is a link."""

    def __init__(self, store: Path) -> None:
        self._store = store
        self.path = f"{os.path.realpath(store)}-wake"

    def notify(self, queues: Iterable[str]) -> None:
        """Change the queues' slots. The commit is safe by now and workers poll, so a failure here is not reported."""
        if not os.access(self.path, os.F_OK):  # nobody is watching, and this is quicker than a failed open
            return
        try:
            descriptor = os.open(self.path, _FOR_WRITING)
            try:
                for queue in queues:
                    os.lseek(descriptor, slot_of(queue).start, os.SEEK_SET)
                    os.write(descriptor, os.urandom(_SLOT_SIZE))
            finally:
                os.close(descriptor)
        except OSError as error:
            if error.errno is None:  # not the system's, but such as the TimeoutError of an alarm's handler
                raise

    def create(self) -> None:
        """Make it unless it is there. Every slot is new, since any queue may have been notified while it was not."""
        store = self._store.stat()
        with (
            contextlib.suppress(FileExistsError),
            os.fdopen(os.open(self.path, _FOR_WRITING | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file,
        ):
            copy_access(store, file.fileno())
            file.write(os.urandom(_SLOTS * _SLOT_SIZE))

    def read(self) -> bytes:
        """Return all the slots."""
        with open(self.path, "rb", buffering=0) as file:  # noqa: PTH123
            return file.read(_SLOTS * _SLOT_SIZE)

    def delete(self) -> None:
        """Leave nothing behind. Any other process that is watching makes it again."""
        with contextlib.suppress(OSError):
            Path(self.path).unlink()
