"""The state of an in-memory queue's runs: what waits for what, and what follows when a job ends."""

import contextlib
import functools
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextvars import Context, copy_context
from time import time
from typing import Any
from weakref import ref

from tplqueue._dispatch.dispatcher import Dispatcher
from tplqueue._dispatch.source import Failed, Outcome, Snoozed, Succeeded
from tplqueue._frontend.token import CancelToken, callbacks_of
from tplqueue._graph import rules
from tplqueue._graph.expand import expand, returned_graph
from tplqueue._graph.follow_up import follow_up_of, given_failure
from tplqueue._graph.identity import OWNERSHIP
from tplqueue._graph.job import MAY_HOLD_JOBS
from tplqueue._graph.node import Node
from tplqueue._graph.options import seconds_until
from tplqueue._graph.rules import Failure
from tplqueue._memory.lanes import Lanes
from tplqueue._memory.ready import RANKS_A_PRIORITY, RANKS_A_RUN, ReadySet
from tplqueue._memory.run import MemoryRun
from tplqueue._memory.turns import Turns
from tplqueue._observe.events import Progress
from tplqueue.contracts.errors import GraphError
from tplqueue.contracts.retry import RetryPolicy
from tplqueue.contracts.status import ENQUEUED, NEW, SUCCEEDED, JobStatus

_NO_CONTEXT = Context()  # only ever copied


class Scheduler:
    """The dispatcher's source for graphs in memory. All but `call_soon` happens on the queue's loop."""

    def __init__(self, dispatcher: Dispatcher, on_room: Callable[[], None], only_lane: str | None) -> None:
        self.runs: dict[MemoryRun[Any], None] = {}
        self.ready: ReadySet | Turns = ReadySet()
        self.take: Callable[[], Node | None] = self.ready.pop
        self.bind = dispatcher.binder.bind
        self.claimed = 0
        """How many jobs it has ever owned."""
        self.ended = {status: 0 for status in JobStatus if status.finished}
        self.room_wanted = False
        """Whether to call `on_room` when the next run ends, and not only when the last one does."""
        self.fault: BaseException | None = None
        self._dispatcher = dispatcher
        self._hub = dispatcher.hub
        self._on_room = on_room
        self.cancel_soon = functools.partial(self.call_soon, self._cancel)
        self.wake_soon = functools.partial(self.call_soon, self._wake)
        self._only_lane = only_lane
        self._woken: set[Node] = set()
        """The jobs whose next snooze is to end at once."""
        self._lanes = Lanes()
        self._doubtful: deque[Node] = deque()
        """Jobs that wait for nothing more, and may not be fit to run."""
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
                self._judge()
                self._dispatcher.fill()
            except Exception as fault:
                self.crashed(fault)

    def add(self, nodes: Sequence[Node], options: Mapping[str, Any], headers: Mapping[str, str]) -> MemoryRun[Any]:
        """Make a run of new jobs, the root last. The caller holds the ownership lock, and then calls `start`."""
        run: MemoryRun[Any] = MemoryRun(nodes, copy_context(), headers, self._only_lane or options.get("lane"), self)
        self.runs[run] = None
        self._rank = rank = self._rank + RANKS_A_RUN
        if options or run.lane:
            rank -= options.get("priority", 0) * RANKS_A_PRIORITY
            if run.lane is not None and not self._lanes.join(run.lane, run):
                run.holds, run.parked = 1, []
            if "expires" in options:
                left, loop = seconds_until(options["expires"]), self._dispatcher.loop
                run.expiry = loop.call_later(left, self._take_step, self._expire, run, context=Context())
                self.take = self._take_unless_expired
            if "on_failure" in options:
                run.follow_up = follow_up_of(options["on_failure"])
                run.follow_up.options = {"group": options.get("group", "")} | run.follow_up.options
            if (delay := seconds_until(options.get("at", options.get("delay", 0)))) > 0:
                run.holds, run.parked = run.holds + 1, []
                self._set_timer(run, None, delay)
        self._own(run, nodes, rank, options.get("group", ""))
        return run

    def start(self, run: MemoryRun[Any], token: CancelToken | None) -> None:
        """Let a run that was just added go as far as it can."""
        if self._doubtful:
            self._take_step(self._judge)
        if token is not None and run.root.finished_at is None:
            run.token = callbacks_of(token)
            run.token.add(run.cancel)
        self._dispatcher.fill()

    def _own(self, run: MemoryRun[Any], nodes: Sequence[Node], rank: int, group: str) -> None:
        """Take jobs, each listed after its dependencies, and have them wait for those."""
        now, queue = time(), self._dispatcher.identity
        self.claimed += len(nodes)
        for node in nodes:
            node.owner, node.queue, node.enqueued_at = run, queue, now
            node.status, node.rank, node.pending = ENQUEUED, rank, 0
            rank += 1
            if group or node.options or node.is_data:
                self._classify(node, group)
            for dependency in node.dependencies:
                self._wait_for(dependency, node)
            if self._hub.listeners:
                self._hub.emit(node, ENQUEUED)
            if not node.pending:
                self._unblock(node)

    def _classify(self, node: Node, group: str) -> None:
        node.group, node.limits = node.options.get("group", group), self._dispatcher.binder.limits(node)
        if (node.group or node.limits) and isinstance(self.ready, ReadySet):
            self.ready = Turns(self._dispatcher, self.ready, self._take_step)
            self.take = self._take_unless_expired

    def _take_unless_expired(self) -> Node | None:
        """Start a run for good, or find that it has expired while a blocked loop kept its timer from saying so."""
        if (node := self.ready.pop()) is not None and (expiry := node.owner.expiry) is not None:
            if expiry.when() <= self._dispatcher.loop.time():
                node.owner.reason = None if node.owner.cancelled else "expired"
                node.owner.cancel()
            expiry.cancel()
            node.owner.expiry = None
        return node

    def _expire(self, run: MemoryRun[Any]) -> None:
        if not run.cancelled:
            run.cancelled, run.reason = True, "expired"
            self._cancel(run)

    def _wake(self, run: MemoryRun[Any]) -> None:
        for node, attempt in self._dispatcher.active.items():
            if node.owner is run:
                self._woken.add(node)
                attempt.wake()
        for delayed in list(run.timers or ()):
            self._end_delay(run, delayed)

    def _wait_for(self, dependency: Node, node: Node) -> None:
        run: MemoryRun[Any] = node.owner
        if dependency.finished_at is None and dependency.owner is run:
            if dependency.dependents is None:
                dependency.dependents = []
            dependency.dependents.append(node)
        else:
            run.flawless, run.shared = False, run.shared or {}
            if dependency not in run.shared:
                watcher = functools.partial(self.call_soon, self._stop_waiting_for, dependency, run)
                if not dependency.watch(watcher):
                    return
                run.shared[dependency] = (watcher, [])
            run.shared[dependency][1].append(node)
        node.pending += 1

    def _stop_waiting_for(self, shared: Node, run: MemoryRun[Any]) -> None:
        if run.shared is not None and shared in run.shared:
            watcher, dependents = run.shared.pop(shared)
            shared.unwatch(watcher)
            self._release(dependents)

    def _release(self, dependents: Sequence[Node]) -> None:
        for node in dependents:
            node.pending -= 1
            if not node.pending:
                self._unblock(node)

    def _unblock(self, node: Node) -> None:
        run: MemoryRun[Any] = node.owner
        if run.holds:
            node.pending = 1
            run.parked.append(node)
        elif run.flawless and node.replacement is None and not run.cancelled:
            self.ready.push(node)
        else:
            self._doubtful.append(node)

    def _lift_hold(self, run: MemoryRun[Any]) -> None:
        run.holds -= 1
        if run.holds == 0:
            self._release(run.parked)
            del run.parked

    def _set_timer(self, run: MemoryRun[Any], node: Node | None, delay: float) -> None:
        run.timers = run.timers or {}
        run.timers[node] = self._dispatcher.loop.call_later(
            delay, self._take_step, self._end_delay, run, node, context=Context()
        )

    def _end_delay(self, run: MemoryRun[Any], node: Node | None) -> None:
        if run.timers is not None:
            run.timers.pop(node).cancel()
        if node is None:
            self._lift_hold(run)
        else:  # a retry goes behind the jobs that are ready, or ones that fail without end would starve them
            self._rank += RANKS_A_RUN
            node.rank = self._rank + node.rank // RANKS_A_PRIORITY * RANKS_A_PRIORITY
            self._release([node])

    def _judge(self) -> None:
        """Make each doubtful job ready, or end it. A loop, since one failure can skip a million jobs."""
        while self._doubtful:
            node = self._doubtful.popleft()
            spoilers = (each for each in node.dependencies if rules.spoils(each.status, each in node.tolerated))
            cause = node.replacement or next(spoilers, None)
            replacement = None if node.replacement is None else node.replacement.status
            verdict = rules.verdict(node.owner.cancelled, cause is not None, replacement)
            if verdict is None:
                self.ready.push(node)
            else:
                self._finish(node, verdict, cause.as_input() if cause and verdict is not JobStatus.CANCELLED else None)

    def _finish(self, node: Node, status: JobStatus, outcome: Any, duration: float | None = None) -> None:
        run: MemoryRun[Any] = node.owner
        if run.reason is not None:
            outcome = Failure(node.id, node.name, rules.cancellation(node.name, run.reason))
        if self._woken:
            self._woken.discard(node)
        node.outcome, node.status, node.finished_at = outcome, status, time()
        self.ended[status] += 1
        if self._hub.listeners:
            self._hub.emit(node, status, duration, None if status is SUCCEEDED or outcome is None else outcome.error)
        if node is run.root:
            self._retire(run)
        elif status is not SUCCEEDED:
            run.flawless = False
        node.owner = node.replacement = None
        if node.dependents is not None:
            self._release(node.dependents)
            node.dependents = None
        node.tell_watchers()

    def _retire(self, run: MemoryRun[Any]) -> None:
        run.root.kept_run = ref(run)  # weak, so that a finished run is no cycle
        if run.expiry is not None:
            run.expiry.cancel()
        if run.follow_up is not None and not run.cancelled and run.root.status is not SUCCEEDED:
            top = given_failure(run.follow_up, run.root.outcome)
            with OWNERSHIP:
                run.context.copy().run(self.add, expand(top, _refuse_unfinished), top.options, run.headers)
        run.nodes, run.context, run.follow_up = (), _NO_CONTEXT, None
        if run.token is not None:
            run.token.remove(run.cancel)
        del self.runs[run]
        if run.lane is not None and self.fault is None and (following := self._lanes.leave(run.lane, run)):
            self._lift_hold(following)
        if self.room_wanted or not self.runs:
            self._on_room()

    def _cancel(self, run: MemoryRun[Any]) -> None:
        """End the waits of a run that is marked cancelled. Its jobs then end in order, the root last."""
        self._judge()
        for node in [node for node in run.nodes if not node.pending and node.finished_at is None]:
            if (attempt := self._dispatcher.active.get(node)) is not None:
                attempt.interrupt()
            else:
                self._finish(node, JobStatus.CANCELLED, None)
                self.ready.discard(node)
        for delayed in list(run.timers or ()):
            self._end_delay(run, delayed)
        for shared in list(run.shared or ()):
            self._stop_waiting_for(shared, run)
        if run.holds > 0:
            run.holds = 1
            self._lift_hold(run)

    def cancel_all(self) -> None:
        """Cancel every run."""
        runs = [run for run in reversed(self.runs) if not run.cancelled]
        for run in runs:
            run.cancelled = True
        for run in runs:
            self._take_step(self._cancel, run)

    async def fetch(self, node: Node) -> None:
        """Do nothing: in memory, a job's data is at hand."""

    def policy(self, node: Node) -> RetryPolicy | None:
        binder = self._dispatcher.binder
        handlers = binder.handler(node).options.get("retry") if node.is_data else None
        return binder.policy(node.options.get("retry"), node.owner.root.options.get("retry"), handlers)

    def retimed(self, node: Node, timeout: float | None) -> None:
        """Do nothing: in memory, only the attempt watches its time."""

    def progressed(self, node: Node, progress: Progress) -> None:
        """Do nothing: in memory, progress is only an event."""

    def end(self, node: Node, outcome: Outcome) -> None:
        if node.limits and isinstance(self.ready, Turns):
            self.ready.release(node)
        if self.fault is not None:
            return
        if type(outcome) is Succeeded:
            if isinstance(outcome.value, MAY_HOLD_JOBS):
                self._returned(node, outcome)
            else:
                self._finish(node, SUCCEEDED, outcome.value, outcome.duration)
        elif type(outcome) is Failed:
            self._failed(node, outcome)
        elif type(outcome) is Snoozed:
            node.attempts, node.snoozes = node.attempts - 1, node.snoozes + 1
            self._put_off(node, JobStatus.SNOOZED, 0 if node in self._woken else outcome.delay, outcome.duration, None)
            self._woken.discard(node)
        elif node.owner.cancelled:
            self._finish(node, JobStatus.CANCELLED, None, outcome.duration)
        else:
            self.ready.push(node)
        if self._doubtful:
            self._judge()

    def _failed(self, node: Node, outcome: Failed) -> None:
        if outcome.retry_in is None:
            self._dispatcher.log_failure(node, outcome.error)
            self._finish(node, JobStatus.FAILED, Failure(node.id, node.name, outcome.error), outcome.duration)
        elif outcome.keeps_slot:
            node.status = JobStatus.RETRYING
        else:
            self._put_off(node, JobStatus.REQUEUED, outcome.retry_in, outcome.duration, outcome.error)

    def _put_off(
        self, node: Node, status: JobStatus, delay: float, duration: float | None, error: BaseException | None
    ) -> None:
        node.status, node.pending = status, 1
        if self._hub.listeners:
            self._hub.emit(node, status, duration, error)
        self._set_timer(node.owner, node, delay)

    def _returned(self, node: Node, outcome: Succeeded) -> None:
        try:
            if (graph := returned_graph(outcome.value)) is not None:
                self._replace(node, graph)
                return
        except rules.USER_ERRORS as error:
            self._failed(node, Failed(error, outcome.duration))
        else:
            self._finish(node, SUCCEEDED, outcome.value, outcome.duration)

    def _replace(self, node: Node, graph: Node) -> None:
        run: MemoryRun[Any] = node.owner
        with OWNERSHIP:
            if graph.status is NEW:
                nodes = expand(graph, _refuse_unfinished)
                for new in nodes:
                    self._dispatcher.binder.check(new)
                self._own(run, nodes, run.nodes[-1].rank + 1, graph.options.get("group", node.group))
                run.nodes = run.nodes if isinstance(run.nodes, list) else list(run.nodes)
                run.nodes += nodes
            else:
                _refuse_unfinished(graph)
        node.replacement = graph
        self._wait_for(graph, node)
        if not node.pending:
            self._unblock(node)

    def crashed(self, error: BaseException) -> None:
        """Fail every unfinished job directly, without the bookkeeping that has just proved wrong."""
        if self.fault is not None:
            return
        self.fault = error
        self._dispatcher.paused = True
        for run in self.runs:
            run.cancelled = True
        for attempt in self._dispatcher.active.values():
            attempt.interrupt()
        for run in list(self.runs):
            for timer in (run.timers or {}).values():
                timer.cancel()
            for node in sorted(run.nodes, key=lambda node: node is run.root):
                if node.finished_at is None:
                    node.dependents = None
                    self._finish(node, JobStatus.FAILED, Failure(node.id, node.name, error))
                node.tell_watchers()
        self.runs.clear()
        self._hub.publish_fault(error)
        self._on_room()
        with contextlib.suppress(Exception):  # a log handler that raises may be the fault
            self._dispatcher.log.critical("the queue has stopped on a fault of its own", exc_info=error)


def _refuse_unfinished(node: Node) -> None:
    if node.finished_at is None:
        raise GraphError(f"a returned graph may hold only new and finished jobs, but {node.name!r} is already enqueued")
