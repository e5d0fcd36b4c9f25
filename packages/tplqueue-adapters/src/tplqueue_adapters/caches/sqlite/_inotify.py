"""Waiting for a write to a file, on Linux.

Not inotify-simple: it runs a program to find libc, and a fork by another thread at that moment leaves it hanging.
"""

import ctypes
import os
import select
import sys

assert sys.platform == "linux"

_IN_MODIFY, _IN_ATTRIB = 0x2, 0x4  # the second comes when the file is deleted
_libc = ctypes.CDLL(None, use_errno=True)


def _checked(answer: int) -> int:
    if answer < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    return answer


class Inotify:
    """Hears of writes to a file."""

    def __init__(self) -> None:
        self._events = _checked(_libc.inotify_init1(os.O_CLOEXEC | os.O_NONBLOCK))
        try:
            self._wakeup = os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK)
        except OSError:
            os.close(self._events)
            raise
        self._either = select.poll()
        self._either.register(self._events, select.POLLIN)
        self._either.register(self._wakeup, select.POLLIN)

    def listen(self, path: str) -> None:
        """Hear of writes to the file that is at `path` now, and of its deletion."""
        _checked(_libc.inotify_add_watch(self._events, os.fsencode(path), _IN_MODIFY | _IN_ATTRIB))

    def wait(self, seconds: float) -> None:
        """Wait up to `seconds`, unless anything has been heard since the last call."""
        for descriptor, _ in self._either.poll(1000 * seconds):
            os.read(descriptor, 65536)

    def interrupt(self) -> None:
        """End the wait that is under way, or else the next one. From any thread."""
        os.eventfd_write(self._wakeup, 1)

    def close(self) -> None:
        """Free its descriptors."""
        os.close(self._wakeup)
        os.close(self._events)
