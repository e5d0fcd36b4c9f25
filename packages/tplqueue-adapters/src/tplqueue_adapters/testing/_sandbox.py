"""A real worker on a store in memory, whose clock jumps instead of waiting."""

import asyncio
import bisect
import contextlib
import math
import time
from collections.abc import Callable, Coroutine, Iterable
from datetime import timedelta
from typing import Any, Self, TypeVar

from tplqueue import CacheQueue, Client, JobEvent, JobFailed, JobStatus, Kernel, ParallelQueue, PluginError, Rate
from tplqueue.contracts import Duration, RetrySpec, Stage, backing_off_with, seconds
from tplqueue_adapters.config import Queues
from tplqueue_adapters.tasks import App, TaskJob
from tplqueue_adapters.tasks._config import app_config
from tplqueue_adapters.tasks._routing import check_queue, routed
from tplqueue_adapters.tasks._task import as_call
from tplqueue_adapters.tasks.transport import overriding
from tplqueue_adapters.testing._sandbox_transport import SandboxTransport

T = TypeVar("T")

_LEASE = timedelta(days=36_500)  # no jump of the clock may cost the worker a lease
_LOOK_EVERY = 0.001
_DEFAULTS = {"max_parallelism": 8, "retry": None, "timeout": None, "serializer": "json"}
_UNDER_WAY = (Stage.ARRIVED, Stage.LEASED, Stage.OVERDUE)


class Sandbox:
    """Runs stored graphs as a worker does, through the serializer and the ledger, but skips its waits.

    It loads `plugins` as a `Kernel` does, but fires no schedules; a kernel is used as it is. `queue`,
    `max_parallelism`, `retry` and `timeout` are a `ParallelQueue`'s. Nothing runs between calls, and a call that takes
    longer than `patience` in real time raises `TimeoutError`.

    Given an `App`, or plugins that hold one, it works on all the app's queues, and catches the app's enqueues from now
    until it is closed. An `App` alone comes with its configuration.
    """

    def __init__(
        self,
        plugins: Iterable[object] | Kernel | App,
        queue: str = "default",
        *,
        max_parallelism: int | None = 8,
        retry: RetrySpec | None = None,
        timeout: Duration | None = None,
        serializer: str = "json",
        patience: Duration | None = 30,
    ) -> None:
        from tplqueue_adapters.testing._sandbox_cache import SandboxCache  # so that the rest of the kit needs no extra

        config = app_config() if isinstance(plugins, App) else None
        plugins = [plugins] if isinstance(plugins, App) else plugins
        # Whether a schedule fired would depend on the hour at which the test ran, and on a race with each jump.
        kernel = plugins if isinstance(plugins, Kernel) else Kernel(plugins, disable=["schedules"], config=config)
        self.kernel = kernel
        """The kernel, to `provide` services to."""
        self._patience = math.inf if patience is None else seconds(patience, "patience", zero=False)
        self._skipped = 0.0
        self._ran_at: list[float] = []  # the times that the clock jumped from, where jobs had run
        self._events_at_jump = 0
        self._cache = SandboxCache(clock=self._now)
        self._apps = kernel.declared(App)
        self._queue, self._clients = queue, dict[str, Client]()
        self._options: dict[str, Any] = {"retry": retry, "timeout": timeout, "max_parallelism": max_parallelism}
        self._serializer = serializer
        self.client = self._client_of(queue)
        """A client on the sandbox's store, for the code under test to enqueue with, and the test to look with."""
        self.events: list[JobEvent] = []
        """The worker's events so far."""
        self._catching = contextlib.ExitStack()
        if self._apps:
            self._catching.enter_context(overriding(SandboxTransport(kernel, self._client_of), self._apps))

    def close(self) -> None:
        """Stop catching the app's enqueues. Leaving a `with` block does this too."""
        self._catching.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _queues(self) -> list[str]:
        configured = self.kernel.config["queues"] if self._apps else ()
        return list(dict.fromkeys([self._queue, *(name for app in self._apps for name in app.queues), *configured]))

    def _client_of(self, queue: str) -> Client:
        if queue not in self._clients:
            check_queue(queue, self._queues())
            self._clients[queue] = (
                self._new_worker(queue).client
                if self._apps
                else Client(self._cache, queue, kernel=self.kernel, serializer=self._serializer)
            )
        return self._clients[queue]

    def _new_worker(self, queue: str) -> CacheQueue:
        terms: dict[str, Any] = {"lease": _LEASE, "grace": 0, "keep_finished": None}
        if not self._apps:
            slots = ParallelQueue(queue, kernel=self.kernel, **self._options)
            return CacheQueue(self._cache, slots, serializer=self._serializer, **terms)
        given = self._options | {"serializer": self._serializer}
        changed: dict[str, Any] = {name: value for name, value in given.items() if value != _DEFAULTS[name]}
        return Queues(self.kernel, cache=self._cache, names=self._queues()).cache_queue(queue, **terms, **changed)

    @property
    def skipped(self) -> timedelta:
        """How far the clock has jumped in all."""
        return timedelta(seconds=self._skipped)

    def _now(self) -> float:
        return time.time() + self._skipped

    def run(self, root: object, **options: Any) -> Any:
        """Enqueue a graph or a bare payload, `drain`, and return its result. `options` are those of `enqueue`."""
        return _blocking("run", lambda: self.arun(root, **options))

    def drain(self, duration: Duration | None = None) -> None:
        """Run all that is stored and all that it enqueues. Then raise `JobFailed` if any of those runs has failed.

        With a `duration`, move the clock on by just that much, and leave what is due later. Paused jobs are left too.
        """
        _blocking("drain", lambda: self.adrain(duration))

    async def arun(self, root: object, **options: Any) -> Any:
        """Do `run` on the current event loop."""
        queue = self._queue
        root, given = as_call(root, options)
        options = dict(given)
        if self._apps and isinstance(root, TaskJob):
            queue, options = routed(root, options, queue)
        run_id = self._client_of(queue).enqueue(root, **options)
        await self.adrain()
        if self.client.info(run_id).finished_at is None:
            raise RuntimeError(f"run {run_id} cannot end during a pause; call client.resume(), or enqueue and drain()")
        return self._result(run_id)

    async def adrain(self, duration: Duration | None = None) -> None:
        """Do `drain` on the current event loop."""
        until = None if duration is None else self._now() + seconds(duration, "duration")
        clients = [self._client_of(queue) for queue in self._queues()]
        earlier = {(letter.id, letter.finished_at) for client in clients for letter in client.dead_letters()}
        workers, self._cache.limits_consulted = [self._new_worker(client.queue) for client in clients], False
        with backing_off_with(self._back_off):
            async with contextlib.AsyncExitStack() as stack:
                if len(workers) > 1:
                    await stack.enter_async_context(self.kernel.lifespan())
                for worker in workers:
                    worker.subscribe(self.events.append)
                    await stack.enter_async_context(worker)
                await self._wait_until_idle(workers, until)
        for client in clients:
            for letter in reversed(client.dead_letters()):
                if (letter.id, letter.finished_at) not in earlier:
                    self._result(letter.id)
        ready = {payload_id for client in clients for payload_id in client.statistics().ready_by_payload}
        if unhandled := sorted(ready - self.kernel.handlers().keys()):
            raise PluginError(f"no handler for {', '.join(map(repr, unhandled))}; give it or its module to the Sandbox")

    async def _back_off(self, delay: float) -> None:
        self._skipped += delay
        await asyncio.sleep(0)

    async def _wait_until_idle(self, workers: list[CacheQueue], until: float | None) -> None:
        deadline = time.monotonic() + self._patience
        stops = [asyncio.create_task(worker.wait_closed()) for worker in workers]
        try:
            while self._has_work([worker.name for worker in workers], until):
                if time.monotonic() > deadline:
                    raise TimeoutError(
                        f"the sandbox still has work after {self._patience:g} s, so a job hangs, or retries or "
                        "snoozes for ever; give drain() a duration, or the sandbox more patience"
                    )
                for stopped in (await asyncio.wait(stops, timeout=_LOOK_EVERY))[0]:
                    return stopped.result()
        finally:
            for stopped in stops:
                stopped.cancel()

    def _has_work(self, queues: list[str], until: float | None) -> bool:
        """Say whether the workers have more to do. If only timers and rates are left, jump to the first."""
        cache = self._cache
        with cache.transaction() as transaction:
            if any(transaction.timed(queue, _UNDER_WAY, None, 1) for queue in queues):
                cache.limits_consulted = False
                return True
        consulted, handlers = cache.limits_consulted, self.kernel.handlers()
        statistics = {queue: self._client_of(queue).statistics() for queue in queues}
        with cache.transaction() as transaction:  # it holds the one connection, so the workers cannot move
            if any(transaction.timed(queue, _UNDER_WAY, None, 1) for queue in queues):
                return True
            bound, stops = None if until is None else max(until, self._now()), []
            for queue in queues:
                transaction.notify(queue)
            for queue, counts in statistics.items():
                handled = [key for key in handlers if not (counts.queue_paused or key in counts.paused_payloads)]
                rates = [each.limit for each in counts.limits if each.waiting and isinstance(each.limit, Rate)]
                stops += [row.due_at or 0.0 for row in transaction.timed(queue, [Stage.DELAYED], bound, 1)]
                if handled and (
                    transaction.ready(queue, handled, 1, lock=False)
                    or transaction.ready_groups(queue, handled, 1, "", None)
                ):
                    if not (consulted and rates):
                        return True
                    if until is None or self._now() < until:
                        stops.append(min(*map(self._next_start, rates), until or math.inf))
            # An expiry is no reason to move the clock, but one that the clock reaches must come in its turn.
            reach = max(min(stops, default=until or 0.0), self._now())
            stops += [root.expires_at or 0.0 for queue in queues for root in transaction.expiring(queue, reach, 1)]
            if (target := min(stops, default=until)) is not None:
                self._jump(target)
        return bool(stops)

    def _next_start(self, rate: Rate) -> float:
        """Return the first time at which a rate can let another job start: an interval after some job ran."""
        now = self._now()
        place = bisect.bisect(self._ran_at, now - rate.interval)
        return (self._ran_at[place] if place < len(self._ran_at) else now) + rate.interval

    def _jump(self, target: float) -> None:
        now = self._now()
        if len(self.events) != self._events_at_jump:
            self._ran_at.append(now)
        self._skipped += max(0.0, target - now)
        self._events_at_jump, self._cache.limits_consulted = len(self.events), False

    def _result(self, run_id: str) -> Any:
        try:
            return self.client.result(run_id, 0)
        except JobFailed as failure:
            for event in self.events:  # the store keeps only text, and a test wants the exception itself
                if event.job_id == failure.job_id and event.status is JobStatus.FAILED and event.error is not None:
                    failure.__cause__ = event.error
            raise


def _blocking(name: str, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        raise RuntimeError(f"{name}() would block the event loop; in an async test, await a{name}()")
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:  # which leaves the thread's own loop as it is
        return runner.run(work())
