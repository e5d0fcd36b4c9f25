"""Messages between a supervisor and a process that it has started."""

import contextlib
import pickle
import socket
import struct
import threading
from collections.abc import Iterator
from typing import Any

_LENGTH = struct.Struct("Q")


class Channel:
    """One end of a socket pair.

    Not multiprocessing's `Connection`, which would wait for the rest of a message from a process that froze mid-way.
    """

    def __init__(self, end: socket.socket) -> None:
        self.socket = end
        self.is_open = True
        """Whether more may come."""
        self._received = bytearray()
        self._sending = threading.Lock()

    def send(self, message: object) -> None:
        """Send a message, unless the other end has gone."""
        data = pickle.dumps(message)
        with self._sending, contextlib.suppress(OSError):
            self.socket.sendall(_LENGTH.pack(len(data)) + data)

    def arrived(self) -> Iterator[Any]:
        """Yield the messages that have come whole, without waiting."""
        while self._read(socket.MSG_DONTWAIT):
            pass
        while (data := self._take()) is not None:
            yield pickle.loads(data)

    def receive(self) -> Any:
        """Wait for a message, or raise `EOFError`."""
        while (data := self._take()) is None:
            if not self._read(0):
                raise EOFError
        return pickle.loads(data)

    def _read(self, flags: int) -> bool:
        try:
            data = self.socket.recv(65536, flags)
        except BlockingIOError:
            return False
        except OSError:
            data = b""
        self._received += data
        self.is_open = bool(data)
        return self.is_open

    def _take(self) -> bytes | None:
        received = self._received
        if len(received) < _LENGTH.size or len(received) < (end := _LENGTH.size + _LENGTH.unpack_from(received)[0]):
            return None
        data = bytes(received[_LENGTH.size : end])
        del received[:end]
        return data
