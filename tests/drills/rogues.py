"""Faults that come as jobs: those that hang, crash, hold the GIL or leak, in a process that they share with others."""

from tests.drills.jobs import SHORT, GilHang, GilHold, Hang, Leak, Segfault
from tests.drills.lives import follow_up_of
from tplqueue import DataJobRoot

ROGUES = {
    "hang": ("--hangs", 2),
    "gil_hang": ("--gil-hangs", 2),
    "segfault": ("--segfaults", 2),
    "gil_hold": ("--gil-holds", 3),
    "leak": ("--leaks", 3),
}
"""Each one's option, and how often it comes by default."""


class Rogues:
    def __init__(self, producer):
        self.deadly = set()
        """The names of those that must end as dead letters. The others must succeed."""
        self._producer = producer
        self._runs = []

    def _send(self, kind, *, deadly):
        name = f"{kind.__name__}/{len(self._runs)}"
        root, options = DataJobRoot(kind(name, SHORT), name=name), {}
        if deadly:
            self.deadly.add(name)
            options["on_failure"] = follow_up_of(name)
        self._runs.append(self._producer.enqueue(root, priority=4, **options))

    def have_ended(self):
        client = self._producer.client
        return self._producer.insist("rogues", lambda: all(client.info(run).status.finished for run in self._runs))

    def hang(self):
        self._send(Hang, deadly=True)

    def gil_hang(self):
        self._send(GilHang, deadly=True)

    def segfault(self):
        self._send(Segfault, deadly=True)

    def gil_hold(self):
        self._send(GilHold, deadly=False)

    def leak(self):
        self._send(Leak, deadly=False)
