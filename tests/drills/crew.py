"""A drill's workers, and the faults that can befall them. Each fault is noted in the journal."""

import re
import signal
import threading
import time

import attrs

from tests.drills import jobs
from tests.servers import at_port
from tests.system.fleet import wait_until

SLOTS = 4
LEASE = 1
FAULTS = {
    "kill": ("--kills", 50),
    "freeze": ("--freezes", 10),
    "cut": ("--cuts", 10),
    "silence": ("--silences", 4),
    "crash": ("--crashes", 3),
}
"""Each fault's option, and how often it comes by default."""
SERVERLESS = ("kill", "freeze")
_LOST = re.compile(r"the lease on job '(.+?)' \(\w+\) was lost")
_DIED = re.compile(r"worker process \d+ (exited with|was killed by)")
_BLOCKED_WRITERS = re.compile(r"worker process (\d+) was killed, because it kept SQLite's")


@attrs.define
class Seat:
    """One of the fleet's places, which a new process takes after each kill. It has a network of its own."""

    network: object
    worker: object = None
    thawing: threading.Timer | None = None

    def is_working(self):
        return self.worker.poll() is None and self.worker.is_ready() and not (self.thawing and self.thawing.is_alive())


class Crew:
    def __init__(self, fleet, random, networks, server=None, producers_network=None):
        self.seats = [Seat(network) for network in networks]
        self.seat_of = {}
        """The seat of each process that has run jobs, by its id. A worker's are added when it leaves."""
        self.violations = []
        self._fleet = fleet
        self._random = random
        self._server = server
        self._networks = list(filter(None, [*networks, producers_network]))

    def staff(self):
        """Fill the empty seats."""
        for seat in self.seats:
            if seat.worker is not None and seat.worker.poll() is not None:
                self._vacate(seat, expected=None)
            if seat.worker is None:
                route = {"cache": at_port(self._fleet.cache_url, seat.network.port)} if seat.network else {}
                seat.worker = self._fleet.start(jobs.__name__, parallelism=SLOTS, lease=LEASE, **route)

    def _vacate(self, seat, expected):
        worker, seat.worker = seat.worker, None
        if worker.exit_status() != expected:
            self.violations.append(f"a worker died that was not killed, with status {worker.returncode}:\n{worker.log}")
        worker.crash()
        if _DIED.search(worker.log):
            self.violations.append(f"a worker's process died that was not killed:\n{worker.log}")
        for pid in _BLOCKED_WRITERS.findall(worker.log):
            self._fleet.journal.note("kill", "", worker=int(pid))
        for pid in worker.worker_pids:
            self.seat_of[pid] = next(number for number, each in enumerate(self.seats) if each is seat)
            for name in _LOST.findall(worker.log):
                self._fleet.journal.note("lease lost", name, worker=pid)

    def _working(self):
        return [seat for seat in self.seats if seat.is_working()]

    def heal(self):
        """End the faults that last, and wait until every seat works."""
        for network in self._networks:
            network.cut()
        wait_until(lambda: self.staff() or len(self._working()) == len(self.seats))

    def dismiss(self):
        """Stop the workers as an operator would."""
        self.heal()
        for seat in self.seats:
            seat.worker.terminate()
        for seat in self.seats:
            self._vacate(seat, expected=0)

    def _victim(self, fault):
        seat = self._random.choice(wait_until(lambda: self.staff() or self._working()))
        self._fleet.journal.note(fault, "", worker=seat.worker.worker_pid)
        return seat

    def kill(self):
        seat = self._victim("kill")
        seat.worker.kill()
        self._vacate(seat, expected=-signal.SIGKILL)
        self.staff()

    def freeze(self):
        """Stop a worker for longer than its lease, wherever it is, while the other faults go on."""
        seat = self._victim("freeze")
        seat.worker.signal_all(signal.SIGSTOP)
        seat.thawing = threading.Timer(LEASE * self._random.uniform(1.5, 5), seat.worker.signal_all, [signal.SIGCONT])
        seat.thawing.start()

    def cut(self):
        """Break the connections of every worker and producer."""
        self._fleet.journal.note("cut", "")
        for network in self._networks:
            network.cut()

    def silence(self):
        self._victim("silence").network.silence()

    def crash(self):
        """Kill the server, and keep it down for longer than a lease."""
        self._fleet.journal.note("crash", "")
        self._server.crash()
        time.sleep(LEASE * self._random.uniform(1, 2))
        self._server.start()
