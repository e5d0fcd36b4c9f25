"""The supervisor's loop: keeping enough processes at work, and deciding when one must go."""

import logging
import os
import selectors
import signal
import time
import uuid

from tplqueue import TplqueueError
from tplqueue_adapters._text import printable
from tplqueue_adapters.supervisor._child import Child
from tplqueue_adapters.supervisor._family import guarding, reap_orphans
from tplqueue_adapters.supervisor._leases import Leases
from tplqueue_adapters.supervisor._messages import Counts, Fault, Loaded, Milestone, Order
from tplqueue_adapters.supervisor._metrics import Metrics
from tplqueue_adapters.supervisor._settings import Settings
from tplqueue_adapters.supervisor._signals import STOP_SIGNALS, die_by
from tplqueue_adapters.supervisor._store import QueueReader, open_store
from tplqueue_adapters.supervisor._table import RunningJob
from tplqueue_adapters.supervisor._write_lock import WriteLockWatch

_TICK = 0.1
_FROZEN = 1.0  # seconds between two ticks that show that the supervisor itself was not running
_WIND_DOWN = 3.0  # seconds that a stopping process gets, after the grace, to hand back its jobs itself
_LAST_RELEASE = 3.0
_STEADY = 10.0  # seconds of life after which a death starts the back-off afresh
_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 10.0
_LONGEST_PAUSE_FOR_A_JOB = 1.0  # the fault is likely that job's, and the other jobs should not wait for it

log = logging.getLogger("tplqueue.worker")


class UnsharedStoreError(Exception):
    """The application's store is in the memory of one process."""


class Supervisor:
    """Runs worker processes until it is stopped. `signals` is the list to which a handler adds the stop signals."""

    def __init__(self, settings: Settings, metrics: Metrics, signals: list[int]) -> None:
        self._settings = settings
        self._metrics = metrics
        self._signals = signals
        self._wanted = settings.count_processes()
        self._environment = dict(os.environ)
        self._mark = uuid.uuid4().hex  # the start of each process's
        self._children: list[Child] = []
        self._leases: Leases | None = None
        self._ever_ready = 0  # how many processes have got as far as taking jobs
        self._pause = self._next_start = 0.0
        self._ending: Order | None = None
        self._failure: Exception | int = 0

    def run(self) -> int:
        """Return the command's exit status, or raise the error that ends it."""
        try:
            with guarding(self._mark):
                self._watch()
        finally:
            for child in list(self._children):
                child.kill("its worker was ended")
                child.look(time.monotonic())
                self._reap(child, child.exit_status() or -signal.SIGKILL)
            if self._leases is not None:
                self._leases.close(_LAST_RELEASE if len(self._signals) < 3 else _TICK * 5)
        if len(self._signals) >= 3:
            die_by(self._signals[2])
        if isinstance(self._failure, Exception):
            raise self._failure
        return self._failure or (self._settings.status_after(self._signals[0]) if self._signals else 0)

    def _watch(self) -> None:
        last = time.monotonic()
        while len(self._signals) < 3:
            now = time.monotonic()
            for child in list(self._children):
                if now - last > _FROZEN:
                    child.excuse_silence(now)
                self._tend(child)
            if self._signals:
                self._ending = Order.STOP if len(self._signals) == 1 else Order.HURRY
            if self._ending is None:
                self._start_missing(now)
            elif not self._children:
                return
            else:
                for child in self._children:
                    child.order(self._ending)
            helpers: tuple[int, ...] = ()
            if self._leases is not None:
                self._leases.store.tend()
                helpers = self._leases.store.pids
            reap_orphans([*helpers, *(child.pid for child in self._children)])
            last = now
            self._wait()

    def _wait(self) -> None:
        with selectors.PollSelector() as selector:
            for child in self._children:
                if child.channel.is_open:
                    selector.register(child.channel.socket, selectors.EVENT_READ)
            selector.select(_TICK if all(child.channel.is_open for child in self._children) else _TICK / 5)

    def _start_missing(self, now: float) -> None:
        """The first process starts alone, so that the store is migrated, or a fault reported, once."""
        wanted = self._wanted if self._ever_ready else 1
        while now >= self._next_start and self._has_room() and sum(not c.is_leaving for c in self._children) < wanted:
            try:
                self._children.append(Child(self._settings, self._environment, self._mark, self._metrics.adder()))
            except OSError as error:
                if not self._ever_ready:
                    raise TplqueueError(f"cannot start a worker process: {error}") from error
                log.error("cannot start a worker process: %s", error)
                self._back_off(_LONGEST_PAUSE)

    def _has_room(self) -> bool:
        """Whether one more process would keep to the bound of 2N + 1."""
        return len(self._children) <= 2 * self._wanted

    def _back_off(self, longest: float) -> None:
        self._next_start = time.monotonic() + min(self._pause, longest)
        self._pause = min(max(2 * self._pause, _FIRST_PAUSE), _LONGEST_PAUSE)

    def _tend(self, child: Child) -> None:
        status, was_ready, now = child.exit_status(), child.is_ready, time.monotonic()
        child.look(now)  # before the messages, so that a job is never seen sooner than its queue
        for message in child.channel.arrived():
            self._hear(child, message)
        self._ever_ready += child.is_ready and not was_ready
        if status is not None:
            self._reap(child, status)
        elif child.killed_for is None and self._leases is not None:
            self._leases.keep(child, now)
            self._kill_if_due(child, now)
            if not child.is_leaving:
                self._retire_if_due(child, now)

    def _hear(self, child: Child, message: object) -> None:
        match message:
            case Loaded(queues=queues, sqlite_file=file):
                child.queues = queues
                if file is not None:
                    child.write_lock = WriteLockWatch(child.pid, file, max(queue.lease for queue in queues))
                self._leases = self._leases or Leases(open_store(message, self._settings.load, self._environment))
                for queue in queues:
                    self._metrics.watch(QueueReader(self._leases.store, queue.name))
            case Counts():
                child.add_counts(message)
            case Fault():
                child.fault = message
            case Milestone.READY:
                child.is_ready = True
            case Milestone.EMPTIED:
                self._ending = self._ending or Order.RETIRE
            case Milestone.UNSHARED:
                self._fail(UnsharedStoreError())

    def _kill_if_due(self, child: Child, now: float) -> None:
        if (job := child.stuck(now, past_grace=True)) is not None:
            child.kill(f"{_about(job)} was still running at the end of its grace")
        elif now > child.stops_by + _WIND_DOWN and (child.jobs or child.is_stopped):
            child.kill("it was told to stop, and did not hand back its jobs")
        elif child.is_ready and child.write_lock is not None and child.write_lock.has_blocked_for_a_lease(now):
            child.kill("it kept SQLite's other writers waiting for a whole lease", blindly=True)

    def _retire_if_due(self, child: Child, now: float) -> None:
        most = self._settings.max_memory
        # With no room for a replacement, a process with a stuck job had better go on using its other slots.
        if (job := child.stuck(now)) is not None and self._has_room():
            log.warning("process %d is replaced, because %s has not returned", child.pid, _about(job))
            child.order(Order.RETIRE)
        elif most is not None and child.jobs_started and (memory := child.memory()) > most:
            log.info("process %d has grown to %d MiB, and is replaced", child.pid, memory >> 20)
            child.order(Order.RETIRE)

    def _reap(self, child: Child, status: int) -> None:
        """Clear up after a process that has ended, and free its jobs."""
        self._children.remove(child)
        child.close()
        was_signalled = -status in STOP_SIGNALS or status - 128 in STOP_SIGNALS
        as_told = (child.is_leaving or self._ending is not None) and not child.jobs and (status == 0 or was_signalled)
        as_told |= was_signalled and bool(self._signals)
        if not as_told or child.jobs or time.monotonic() > child.stops_by:
            child.kill_leftovers()
        by_accident = child.killed_blindly if child.killed_for else not (as_told or child.fault)
        if self._leases is not None and (status != 0 or not as_told):
            self._leases.free(child, by_accident=by_accident)
        if as_told:
            return
        if child.killed_for is None:
            self._handle_death(child, status)
        elif child.is_ready:
            log.warning("%s", child.cause_of_death())

    def _handle_death(self, child: Child, status: int) -> None:
        """Deal with a death that the supervisor did not ask for."""
        at_start_up = not child.is_ready and self._ever_ready < self._wanted
        if child.fault is not None and (at_start_up or child.fault.lasting):
            self._fail(TplqueueError(child.fault.message))
            return
        reason = "" if child.fault is None else f": {printable(child.fault.message)}"
        running = "".join(f"\n  it was running job {job.name!r} ({job.id})" for job in child.jobs[:20])
        log.error("%s%s%s", child.cause_of_death(), reason, running)
        if at_start_up and (status >= 0 or not self._ever_ready):
            self._fail((status or 1) if status >= 0 else 128 - status)
        if time.monotonic() - child.born > _STEADY and child.is_ready:
            self._pause = 0
        self._back_off(_LONGEST_PAUSE_FOR_A_JOB if child.jobs else _LONGEST_PAUSE)

    def _fail(self, failure: Exception | int) -> None:
        self._failure, self._ending = self._failure or failure, Order.STOP


def _about(job: RunningJob) -> str:
    why = f"timed out after {job.timeout:g} s" if job.times_out else "was cancelled"
    return f"job {job.name!r} ({job.id}), which {why},"
