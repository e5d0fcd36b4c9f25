"""The state of an in-memory queue's runs: what waits for what, and what follows when a job ends."""

import functools
from collections import deque
from collections.abc import Callable, Sequence
from contextvars import Context, copy_context
from time import time
from typing import Any
from weakref import ref

from tplqueue._dispatch.chains import Chain, prepend
from tplqueue._dispatch.dispatcher import Dispatcher
from tplqueue._dispatch.lanes import Lanes
from tplqueue._dispatch.ready import RANKS_A_PRIORITY, RANKS_A_RUN, ReadySet
from tplqueue._dispatch.run import NOTHING, MemoryRun
from tplqueue._dispatch.settings import NO_HEADERS
from tplqueue._dispatch.token import CancelToken
from tplqueue._graph import rules
from tplqueue._graph.expand import expand, returned_graph
from tplqueue._graph.identity import OWNERSHIP, lock_ownership, unlock_ownership
from tplqueue._graph.job import Job, JobRoot
from tplqueue._graph.rules import Failure
from tplqueue._observe.events import Progress
from tplqueue.contracts.errors import GraphError
from tplqueue.contracts.status import JobStatus

_NEW = JobStatus.NEW
_ENQUEUED = JobStatus.ENQUEUED
_SUCCEEDED = JobStatus.SUCCEEDED
_ENDINGS = [status for status in JobStatus if status.finished]
_MAY_BE_A_GRAPH = (Job, list, tuple)
_NO_CONTEXT = Context()  # only ever copied


class Board:
    """The dispatcher's source for graphs in memory. All but `call_soon` happens on the queue's loop.

    A job's `_pending` counts its unfinished dependencies. Until its run may start, a job that has none, or has one in
    another run, counts more, and so holds back the rest.
    """

    def __init__(self, dispatcher: Dispatcher, on_room: Callable[[], None]) -> None:
        self.runs: dict[MemoryRun[Any], None] = {}
        self.ready = ReadySet()
        self.take = self.ready.pop
        self.claimed = 0
        """How many jobs it has ever owned."""
        self.ended = dict.fromkeys(_ENDINGS, 0)
        self.room_wanted = False
        """Whether to call `on_room` when the next run ends, and not only when the last one does."""
        self.fault: BaseException | None = None
        self._dispatcher = dispatcher
        self._hub = dispatcher.hub
        self._on_room = on_room
        self._lanes = Lanes()
        self._unblocked: deque[Job[Any]] = deque()
        self._rank = 0

    def call_soon(self, step: Callable[..., None], *args: Any) -> None:
        """Have the queue's loop take a step, and then whatever follows from it.

        Never at once, even on the loop's thread: a signal handler runs there too, while the loop sleeps or in the
        middle of another step.
        """
        self._dispatcher.call_soon(self._take_step, step, *args)

    def _take_step(self, step: Callable[..., None], *args: Any) -> None:
        if self.fault is None:
            try:
                step(*args)
                self._advance()
                self._dispatcher.fill()
            except Exception as fault:
                self.crashed(fault)

    def claim(self, run: MemoryRun[Any], jobs: Sequence[Job[Any]], priority: int) -> None:
        """Make a new run the owner of its jobs. The caller holds the ownership lock."""
        self._rank += RANKS_A_RUN
        self._own(run, jobs, self._rank - priority * RANKS_A_PRIORITY)
        if run._root._dependencies is not None:
            run._jobs, run._links = list(jobs), []

    def _own(self, run: MemoryRun[Any], jobs: Sequence[Job[Any]], rank: int) -> None:
        now, queue = time(), self._dispatcher.identity
        for job in jobs:
            job._owner = run
            job._queue = queue
            job._enqueued_at = now
            job._status = _ENQUEUED
            job._pending = 1
            job._rank = rank
            rank += 1
        self.claimed += len(jobs)

    def admit_lone(self, root: JobRoot[Any]) -> MemoryRun[Any] | None:
        """Do `claim` and `admit` in a third of the time, if the root is new and has no dependencies or options."""
        dispatcher = self._dispatcher
        lock_ownership()
        try:
            if root._status is not _NEW or root._dependencies is not None or root._options or self.fault is not None:
                return None
            run = root._owner = MemoryRun(root, self, copy_context(), NO_HEADERS, None)
            root._queue = dispatcher.identity
            root._enqueued_at = time()
            root._status = _ENQUEUED
            root._pending = 0
        finally:
            unlock_ownership()
        root._rank = self._rank = self._rank + RANKS_A_RUN
        self.claimed += 1
        self.runs[run] = None
        if self._hub.subscriptions:
            self._hub.emit(root, _ENQUEUED)
        self.ready.push(root)
        if not dispatcher.starting:
            dispatcher.fill()
        return run

    def admit(self, run: MemoryRun[Any], delay: float | None, token: CancelToken | None) -> None:
        """Take on a run whose jobs it has claimed."""
        self.runs[run] = None
        try:
            run._first = self._link(run, run._members())
            run._holds = 1
            if run._lane is not None and not self._lanes.join(run._lane, run):
                run._holds += 1
            if delay:
                run._holds += 1
                self._set_timer(run, None, delay)
            self._release_run(run)
            self._advance()
            if token is not None and run._board is not None:
                run._token = token
                token._add(run.cancel)
            self._dispatcher.fill()
        except Exception as fault:
            self.crashed(fault)

    def _link(self, run: MemoryRun[Any], jobs: Sequence[Job[Any]]) -> Chain:
        """Have jobs wait for their dependencies, and return those that are held until they are released."""
        held: Chain = None
        links = run._links
        for job in reversed(jobs):
            if (dependencies := job._dependencies) is None:
                held = prepend(links, job, held)
                continue
            if isinstance(dependencies, Job):
                dependencies = (dependencies,)
            job._pending = len(dependencies)
            for dependency in dependencies:
                if dependency._owner is not run:
                    held = prepend(links, job, held)
                    job._pending += 1
                    self._wait_for_shared(dependency, job, run)
                elif (rest := dependency._dependents) is None:  # `prepend`, without a call for each edge
                    dependency._dependents = job
                else:
                    dependency._dependents = len(links)
                    links.append(job)
                    links.append(rest)
        if self._hub.subscriptions:
            for job in jobs:
                self._hub.emit(job, _ENQUEUED)
        return held

    def _wait_for_shared(self, dependency: Job[Any], job: Job[Any], run: MemoryRun[Any]) -> None:
        run._flawless = False
        if run._shared is not None and dependency in run._shared:
            watcher, rest = run._shared[dependency]
            run._shared[dependency] = (watcher, prepend(run._links, job, rest))
        else:
            watcher = functools.partial(self.call_soon, self._stop_waiting_for, dependency, run)
            if dependency._watch(watcher):
                run._shared = run._shared or {}
                run._shared[dependency] = (watcher, job)
            else:
                job._pending -= 1

    def _stop_waiting_for(self, shared: Job[Any], run: MemoryRun[Any]) -> None:
        if run._shared is not None and shared in run._shared:
            watcher, dependents = run._shared.pop(shared)
            shared._unwatch(watcher)
            self._release(run, dependents)

    def _set_timer(self, run: MemoryRun[Any], job: Job[Any] | None, delay: float) -> None:
        run._timers = run._timers or {}
        run._timers[job] = self._dispatcher.loop.call_later(
            delay, self._take_step, self._end_delay, run, job, context=Context()
        )

    def _end_delay(self, run: MemoryRun[Any], job: Job[Any] | None) -> None:
        if run._timers is not None:
            run._timers.pop(job).cancel()
        if job is None:
            self._release_run(run)
        else:  # a retry goes behind the jobs that are ready, or ones that fail without end would starve them
            self._rank += RANKS_A_RUN
            job._rank = self._rank + job._rank // RANKS_A_PRIORITY * RANKS_A_PRIORITY
            self._release(run, job)

    def _release_run(self, run: MemoryRun[Any]) -> None:
        run._holds -= 1
        if run._holds == 0:
            first, run._first = run._first, None
            self._release(run, first)

    def _release(self, run: MemoryRun[Any], chain: Chain) -> None:
        while chain is not None:
            if type(chain) is int:
                job, chain = run._links[chain], run._links[chain + 1]
            else:
                job, chain = chain, None
            job._pending = pending = job._pending - 1
            if not pending:
                if run._flawless and job._replacement is None and not run._cancelled:
                    self.ready.push(job)
                else:
                    self._unblocked.append(job)

    def _advance(self) -> None:
        """Judge each job that may not be fit to run. A loop, since one failure can skip a million jobs."""
        unblocked = self._unblocked
        while unblocked:
            job = unblocked.popleft()
            cause, run = job._replacement, job._owner
            replacement = None if cause is None else cause._status
            if cause is None:
                for dependency in job.dependencies:
                    status = dependency._status
                    if status is not _SUCCEEDED and rules.spoils(status, job._tolerates(dependency)):
                        cause = dependency
                        break
            verdict = rules.verdict(run._cancelled, cause is not None, replacement)
            if verdict is None:
                self.ready.push(job)
            elif cause is None or verdict is JobStatus.CANCELLED:
                self._end(job, verdict, None, None)
            else:
                self._end(job, verdict, cause._as_input(), None)

    def _end(self, job: Job[Any], status: JobStatus, outcome: Any, duration: float | None) -> None:
        run: MemoryRun[Any] = job._owner
        job._outcome = outcome
        job._status = status
        job._finished_at = time()
        self.ended[status] += 1
        if self._hub.subscriptions:
            self._hub.emit(job, status, duration, None if status is _SUCCEEDED or outcome is None else outcome.error)
        if job is run._root:
            self._retire(run)
        elif status is not _SUCCEEDED:
            run._flawless = False
        job._owner = job._replacement = None
        if (dependents := job._dependents) is not None:
            self._release(run, dependents)
            job._dependents = None
        if job._watchers:
            job._tell_watchers()

    def _retire(self, run: MemoryRun[Any]) -> None:
        run._root._run = ref(run)
        run._board = None
        run._jobs = run._links = NOTHING
        run._context = _NO_CONTEXT
        if run._token is not None:
            run._token._remove(run.cancel)
        del self.runs[run]
        if run._lane is not None and self.fault is None and (following := self._lanes.leave(run._lane, run)):
            self._release_run(following)
        if self.room_wanted or not self.runs:
            self._on_room()

    def cancel(self, run: MemoryRun[Any]) -> None:
        """End the waits of a run that is marked cancelled. Its jobs then end in order, the root last."""
        if run._board is None:
            return
        self._advance()
        for job in [job for job in run._members() if not job._pending and job._finished_at is None]:
            if (attempt := self._dispatcher.active.get(job)) is not None:
                attempt.interrupt()
            else:
                self._end(job, JobStatus.CANCELLED, None, None)
                self.ready.one_has_ended()
        for delayed in list(run._timers or ()):
            self._end_delay(run, delayed)
        for shared in list(run._shared or ())[::-1]:  # they were linked last job first
            self._stop_waiting_for(shared, run)
        if run._holds > 0:
            run._holds = 1
            self._release_run(run)

    def cancel_all(self) -> None:
        """Cancel every run."""
        runs = [run for run in reversed(self.runs) if not run._cancelled]
        for run in runs:
            run._cancelled = True
        for run in runs:
            self._take_step(self.cancel, run)

    def succeeded(self, job: Job[Any], value: Any, duration: float) -> None:
        if self.fault is not None:
            return
        if value is None or not isinstance(value, _MAY_BE_A_GRAPH):
            self._end(job, _SUCCEEDED, value, duration)
        else:
            self._returned(job, value, duration)
        if self._unblocked:
            self._advance()

    def _returned(self, job: Job[Any], value: Any, duration: float) -> None:
        try:
            graph = returned_graph(value)
            jobs = () if graph is None else self._claim_returned(job._owner, graph)
        except rules.USER_ERRORS as error:
            self.failed(job, error, duration)
            return
        if graph is None:
            self._end(job, _SUCCEEDED, value, duration)
        else:
            job._replacement = graph
            job._pending = 1
            if jobs:
                first = self._link(job._owner, jobs)
                graph._dependents = job
                self._release(job._owner, first)
            else:  # the graph has ended already
                self._release(job._owner, job)

    def _claim_returned(self, run: MemoryRun[Any], graph: Job[Any]) -> Sequence[Job[Any]]:
        with OWNERSHIP:
            if graph._status is not JobStatus.NEW:
                _refuse_unfinished(graph)
                return ()
            jobs = expand(graph, _refuse_unfinished)
            for job in jobs:
                self._dispatcher.settings.check(job)
            self._own(run, jobs, run._members()[-1]._rank + 1)
        if not run._jobs:
            run._jobs, run._links = [run._root], []
        run._jobs.extend(jobs)
        return jobs

    def failed(self, job: Job[Any], error: BaseException, duration: float | None) -> None:
        if self.fault is None:
            self._dispatcher.log_failure(job, error)
            self._end(job, JobStatus.FAILED, Failure(job.id, job.name, error), duration)
            self._advance()

    def requeued(self, job: Job[Any], delay: float, error: BaseException, duration: float | None) -> None:
        job._status = JobStatus.REQUEUED
        job._pending = 1
        if self._hub.subscriptions:
            self._hub.emit(job, JobStatus.REQUEUED, duration, error)
        self._set_timer(job._owner, job, delay)

    def cancelled(self, job: Job[Any], duration: float | None) -> None:
        if self.fault is None:
            self._end(job, JobStatus.CANCELLED, None, duration)
            self._advance()

    def put_back(self, job: Job[Any]) -> None:
        self.ready.push(job)

    def fetch(self, job: Job[Any]) -> None:
        """Nothing to fetch: its arguments are at hand."""

    def retrying(self, job: Job[Any]) -> None:
        """Nothing to record: the job itself holds its count."""

    def progressed(self, job: Job[Any], progress: Progress) -> None:
        """Nothing to record: in memory, progress is only an event."""

    def make_way(self) -> None:
        """No other thread works for a board."""

    def crashed(self, error: BaseException) -> None:
        """Fail every unfinished job directly, without the bookkeeping that has just proved wrong."""
        if self.fault is not None:
            return
        self.fault = error
        self._dispatcher.paused = True
        for attempt in self._dispatcher.active.values():
            attempt.owner._cancelled = True
            attempt.interrupt()
        for run in list(self.runs):
            for timer in (run._timers or {}).values():
                timer.cancel()
            for job in sorted(run._members(), key=lambda job: job is run._root):
                if job._finished_at is None:
                    job._dependents = None
                    self._end(job, JobStatus.FAILED, Failure(job.id, job.name, error), None)
                elif job._watchers:
                    job._tell_watchers()
        self.runs.clear()
        self._hub.publish_fault(error)
        self._on_room()
        # Last, because a log handler that raises may be the fault.
        self._dispatcher.log.critical("the queue has stopped on a fault of its own", exc_info=error)


def _refuse_unfinished(job: Job[Any]) -> None:
    if job._finished_at is None:
        raise GraphError(f"a returned graph may hold only new and finished jobs, but {job.name!r} is already enqueued")
