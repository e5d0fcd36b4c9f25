"""Open files with locks of their own: Linux's open file description locks."""

import contextlib
import ctypes
import errno
import fcntl
import mmap
import os
import struct
import sys
from typing import ClassVar

assert sys.platform == "linux"

_WHOLE_FILE = (0, 0)
_FLOCK = struct.Struct("hhqqi4x")

# The fcntl module lets go of the GIL, and beside a busy thread each lock would then wait 5 ms to get it back.
# The mmap module keeps a copy of the descriptor, and closes it when we may not.
_libc = ctypes.PyDLL(None, use_errno=True)
c_fcntl = getattr(_libc, "fcntl64", _libc.fcntl)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long)
_libc.munmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t)
_libc.madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
_MAP_FAILED = ctypes.c_void_p(-1).value


def request(kind: int, span: tuple[int, int]) -> bytes:
    """Build the `struct flock` for a kind of lock on some bytes."""
    return _FLOCK.pack(kind, os.SEEK_SET, *span, 0)


class Descriptor:
    """An open file, with its locks and mappings.

    Closing it would drop the POSIX locks of any other SQLite in this process. So it is kept as a spare, to be used
    again, until nobody has a lock on the file.
    """

    _all: ClassVar[set["Descriptor"]] = set()
    _spares: ClassVar[set["Descriptor"]] = set()

    def __init__(self, number: int) -> None:
        self.number = number
        self._stat = os.fstat(number)
        self._pid = os.getpid()
        self._mappings: list[tuple[int, int]] = []
        self._all.add(self)

    @classmethod
    def open(cls, path: str, flags: int = 0, mode: int = 0) -> "Descriptor":
        """Open a file for reading and writing."""
        cls.close_inherited()  # after a fork that ran no hooks
        with contextlib.suppress(FileNotFoundError):
            wanted = os.stat(path)  # noqa: PTH116
            for spare in list(cls._spares):
                if os.path.samestat(spare._stat, wanted) and spare._claim():
                    return spare
        return cls(os.open(path, os.O_RDWR | os.O_NOFOLLOW | flags, mode))

    def lock(self, kind: int, span: tuple[int, int]) -> None:
        """Take, change or release a lock on some bytes, given by start and length, or raise BlockingIOError."""
        if self._pid != os.getpid():
            raise OSError(errno.EBADF, "the file was opened by the parent process")
        if c_fcntl(self.number, fcntl.F_OFD_SETLK, request(kind, span)):
            raise OSError(ctypes.get_errno(), "the file cannot be locked")

    def others_lock(self, span: tuple[int, int]) -> int:
        """Return the kind of lock that anyone else has on these bytes."""
        question = request(fcntl.F_WRLCK, span)
        return int(_FLOCK.unpack(fcntl.fcntl(self.number, fcntl.F_OFD_GETLK, question))[0])

    def map(self, start: int, size: int) -> int:
        """Map some bytes into memory until `release`, and return their address."""
        lead = start % mmap.PAGESIZE
        access = mmap.PROT_READ | mmap.PROT_WRITE
        address: int = _libc.mmap(None, lead + size, access, mmap.MAP_SHARED, self.number, start - lead)
        if address == _MAP_FAILED:
            raise OSError(ctypes.get_errno(), "the file cannot be mapped")
        self._mappings.append((address, lead + size))
        _libc.madvise(address, lead + size, mmap.MADV_DONTFORK)  # in a child it would keep our locks alive
        return address + lead

    def release(self) -> None:
        """Give up its locks and mappings, and be done with it."""
        if self._pid != os.getpid():
            return
        while self._mappings:
            _libc.munmap(*self._mappings.pop())
        self.lock(fcntl.F_UNLCK, _WHOLE_FILE)
        self._spares.add(self)
        for spare in list(self._spares):
            if spare._claim():
                if spare.others_lock(_WHOLE_FILE) == fcntl.F_UNLCK:
                    spare._close()
                else:
                    self._spares.add(spare)

    def _claim(self) -> bool:
        try:
            self._spares.remove(self)
        except KeyError:  # another thread was first
            return False
        return True

    def _close(self) -> None:
        self._all.discard(self)
        number, self.number = self.number, -1
        with contextlib.suppress(OSError):
            if os.path.samestat(os.fstat(number), self._stat):  # a daemon closes what it inherits, and opens others
                os.close(number)

    @classmethod
    def close_inherited(cls) -> None:
        """Close a child's copies of its parent's descriptors, which would keep the parent's locks if it were killed."""
        for descriptor in list(cls._all):
            if descriptor._pid != os.getpid():
                cls._spares.discard(descriptor)
                descriptor._close()


os.register_at_fork(after_in_child=Descriptor.close_inherited)
