"""A drill's workers, and the faults that can befall them. Each fault is noted in the journal."""

import contextlib
import re
import signal
import threading
import time

import attrs
import psutil

from tests.drills import jobs
from tests.drills.jobs import LEASE, MAX_MEMORY, SLOTS
from tests.drills.orphans import end_orphans
from tests.servers import at_port
from tests.system.fleet import is_alive, wait_until

FAULTS = {
    "kill": ("--kills", 50),
    "freeze": ("--freezes", 10),
    "kill_process": ("--process-kills", 10),
    "freeze_process": ("--process-freezes", 4),
    "freeze_supervisor": ("--supervisor-freezes", 4),
    "cut": ("--cuts", 10),
    "silence": ("--silences", 4),
    "crash": ("--crashes", 3),
}
"""Each fault's option, and how often it comes by default."""
NEED_A_SERVER = ("cut", "silence", "crash")
_LOST = re.compile(r"the lease on job '(.+?)' \(\w+\) was lost")
_DIED = re.compile(r"worker process (\d+) ((?:exited with|was killed).*)")
_START = re.compile(rb'"start", "name": "[^"]*", "pid": (\d+)')
_LATELY = 20_000  # bytes of the journal


@attrs.define
class Seat:
    """One of the fleet's places, which a new process takes after each kill. It has a network of its own."""

    network: object
    worker: object = None
    thawing: threading.Timer | None = None

    def is_working(self):
        is_frozen = self.thawing and self.thawing.is_alive()
        return self.worker.poll() is None and not is_frozen and any(map(is_alive, self.worker.worker_pids[-1:]))

    def processes(self):
        """The one that takes jobs, and any that are starting or retiring."""
        return psutil.Process(self.worker.pid).children()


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
                seat.worker = self._fleet.start(
                    jobs.__name__,
                    parallelism=SLOTS,
                    lease=LEASE,
                    grace=LEASE,
                    max_memory=f"{MAX_MEMORY >> 20}MiB",
                    **route,
                )

    def _vacate(self, seat, expected, pids=()):
        worker, seat.worker = seat.worker, None
        if worker.exit_status() != expected:
            self.violations.append(f"a worker died that was not killed, with status {worker.returncode}:\n{worker.log}")
        deaths = {int(pid): cause for pid, cause in _DIED.findall(worker.log)}
        for pid, cause in deaths.items():
            self._fleet.journal.note("died", "", worker=pid, cause=cause)
        self.violations += end_orphans(worker.pid)
        for pid in {*pids, *deaths, *worker.worker_pids}:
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
        """Return a working seat, and the ids of its processes."""
        seat = self._random.choice(wait_until(lambda: self.staff() or self._working()))
        pids = [process.pid for process in seat.processes()]
        for pid in pids:
            self._fleet.journal.note(fault, "", worker=pid)
        return seat, pids

    def _victim_process(self, fault):
        """Return a seat and one of its processes that has run a job, since a death at start-up ends the command."""

        def busy():
            self.staff()
            pids = set(map(int, _START.findall(self._fleet.journal.path.read_bytes()[-_LATELY:])))
            return [(seat, process) for seat in self._working() for process in seat.processes() if process.pid in pids]

        seat, process = self._random.choice(wait_until(busy))
        self._fleet.journal.note(fault, "", worker=process.pid)
        return seat, process

    def _stop_awhile(self, seat, send_signal):
        """Stop something for longer than a lease, wherever it is, while the other faults go on."""

        def send(number):
            with contextlib.suppress(psutil.NoSuchProcess):
                send_signal(number)

        send(signal.SIGSTOP)
        seat.thawing = threading.Timer(LEASE * self._random.uniform(1.5, 5), send, [signal.SIGCONT])
        seat.thawing.start()

    def kill(self):
        """Kill a supervisor, whose processes must follow it."""
        seat, pids = self._victim("kill")
        seat.worker.kill()
        self._vacate(seat, -signal.SIGKILL, pids)
        self.staff()

    def kill_process(self):
        _, process = self._victim_process("kill process")
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()

    def freeze(self):
        seat, _ = self._victim("freeze")
        self._stop_awhile(seat, seat.worker.signal_all)

    def freeze_process(self):
        seat, process = self._victim_process("freeze")
        self._stop_awhile(seat, process.send_signal)

    def freeze_supervisor(self):
        seat, _ = self._victim("freeze supervisor")
        self._stop_awhile(seat, seat.worker.send_signal)

    def cut(self):
        """Break the connections of every worker and producer."""
        self._fleet.journal.note("cut", "")
        for network in self._networks:
            network.cut()

    def silence(self):
        seat, _ = self._victim("silence")
        seat.network.silence()

    def crash(self):
        """Kill the server, and keep it down for longer than a lease."""
        self._fleet.journal.note("crash", "")
        self._server.crash()
        time.sleep(LEASE * self._random.uniform(1, 2))
        self._server.start()
