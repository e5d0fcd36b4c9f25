"""A proxy on loopback that puts a server a chosen round trip away, and counts the round trips.

It is a process of its own, so that it shares no interpreter lock with what is measured. The whole delay is spent on
the way to the server: to a client that is the same as half each way, and it takes half as many timers.
"""

import collections
import contextlib
import select
import socket
import subprocess
import sys
import time

CHUNK = 2**18
WINDOW = 2**22  # bytes under way in one direction, past which the sender has to wait, as it does for TCP


class Delay:
    """Listens on `port`, and adds `seconds` to each round trip to the port `target`."""

    def __init__(self, target, seconds):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", __file__, *map(str, (listener.fileno(), target, seconds))],
                pass_fds=[listener.fileno()],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
            )

    def round_trips(self):
        """How often, over all connections, a client has begun to send after hearing from the server."""
        self._process.stdin.write(b"?")
        return int(self._process.stdout.readline())

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self._process.kill()
        self._process.communicate()


class _Direction:
    """One way of a connection. An empty chunk stands for the end of the stream."""

    def __init__(self, source, sink, seconds):
        self.source, self.sink, self.seconds = source, sink, seconds
        self.chunks = collections.deque()
        self.size = 0
        self.reading = True

    def receive(self):
        try:
            data = self.source.recv(CHUNK)
        except OSError:
            data = b""
        self.chunks.append((time.monotonic() + self.seconds, data))
        self.size += len(data)
        self.reading = bool(data)

    def deliver(self):
        """Send what is due, and return whether the sink had room for it all."""
        while self.chunks and self.chunks[0][0] <= time.monotonic():
            due, data = self.chunks[0]
            try:
                sent = self.sink.send(data) if data else self.sink.shutdown(socket.SHUT_WR) or 0
            except BlockingIOError:
                return False
            except OSError:
                self.chunks.clear()
                self.reading = False
                break
            self.size -= sent
            if sent < len(data):
                self.chunks[0] = due, memoryview(data)[sent:]
                return False
            self.chunks.popleft()
        return True


class _Link:
    def __init__(self, client, server, seconds):
        for end in (client, server):
            end.setblocking(False)
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.up, self.down = self.directions = _Direction(client, server, seconds), _Direction(server, client, 0)
        self.last_heard = self.down


def _serve(listener, target, seconds):
    """Relay until standard input ends, and answer each byte on it with the count of round trips."""
    links, round_trips, control = set(), 0, sys.stdin.buffer.raw
    while True:
        sources, full, due = {}, [], []
        for link in list(links):
            for way in link.directions:
                if not way.deliver():
                    full.append(way.sink)
                elif way.chunks:
                    due.append(way.chunks[0][0])
                if way.reading and way.size < WINDOW:
                    sources[way.source] = link, way
            if not any(way.reading or way.chunks for way in link.directions):
                links.remove(link)
                link.up.source.close()
                link.up.sink.close()
        # select takes microseconds, where epoll and poll round up to a millisecond.
        timeout = max(0, min(due) - time.monotonic()) if due else None
        for ready in select.select([*sources, listener, control], full, [], timeout)[0]:
            if ready is control:
                if not control.read(1):
                    return
                print(round_trips, flush=True)
            elif ready is listener:
                client, _ = listener.accept()
                try:
                    links.add(_Link(client, socket.create_connection(("127.0.0.1", target)), seconds))
                except OSError:
                    client.close()
            else:
                link, way = sources[ready]
                way.receive()
                round_trips += way is link.up and way.reading and link.last_heard is link.down
                link.last_heard = way


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        _serve(socket.socket(fileno=int(sys.argv[1])), int(sys.argv[2]), float(sys.argv[3]))
