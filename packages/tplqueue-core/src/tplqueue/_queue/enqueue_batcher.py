"""A cache queue's enqueues, on their way to shared commits."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextvars import Context
from typing import Any

import attrs

from tplqueue._client.io_threads import IoThreads
from tplqueue._client.store import Store
from tplqueue._client.submission import Submission, insert
from tplqueue._dispatch.deadlock import in_job_of, running_job
from tplqueue._frontend.backpressure import ProducerLine
from tplqueue._frontend.token import CancelToken
from tplqueue._queue.events import StoredEvents
from tplqueue._queue.run_tracker import SLOWEST_POLL, RunTracker
from tplqueue._queue.stored_run import StoredRun
from tplqueue.contracts.errors import CacheUnavailable, QueueFull
from tplqueue.contracts.rows import NewRun


@attrs.frozen
class _Request:
    runs: Sequence[NewRun]
    bounded: bool
    answer: asyncio.Future[list[str]]


class EnqueueBatcher:
    """Commits together all that arrives while the last commit is under way. What is refused fails alone."""

    def __init__(
        self, store: Store, tracker: RunTracker, events: StoredEvents, io: IoThreads, check_open: Callable[[], None]
    ) -> None:
        self.producers = ProducerLine()
        self._store = store
        self._tracker = tracker
        self._events = events
        self._io = io
        self._check_open = check_open
        self._requests: list[_Request] = []
        self._sender: asyncio.Task[None] | None = None

    async def submit(self, submission: Submission, token: CancelToken | None) -> list[StoredRun[Any]]:
        """Store graphs in one transaction once there is room for them, and return their runs."""
        new = submission.runs
        expected = {graph.root.id: self._tracker.expect(graph) for graph in submission.graphs if graph.run is not None}
        for run in new:
            self._events.expect(run.rows)
        stored: list[str] = []
        try:
            stored = await self._admit(new, not in_job_of(self._store.identity)) if new else []
        finally:
            for run_id in expected.keys() - stored:
                self._tracker.forget(expected.pop(run_id))
                self._events.forget(run_id)
        for run_id, handle in expected.items():
            self._tracker.confirm(handle)
            self._events.stored(run_id)
        handles = []
        for graph, run_id in zip(submission.graphs, submission.conclude(stored, committed=True), strict=True):
            root = graph.root
            handle = expected.get(run_id) or (root.kept_run and root.kept_run()) or self._tracker.follow(run_id)
            if run_id == root.id:
                handle.stay_with(root)
            handles.append(handle)
            if token is not None:
                handle.obey(token)
        return handles

    async def _admit(self, runs: Sequence[NewRun], bounded: bool) -> list[str]:
        if not (bounded and self.producers.waiting):
            try:
                return await self._post(runs, bounded)
            except QueueFull:
                pass
        if (job := running_job()) is not None and await self._io(self._store.is_job_of, job, self._store.queue):
            return await self._post(runs, False)
        place = await self.producers.enter(lambda: True)
        try:
            while True:
                began = time.monotonic()
                with self._tracker.listening() as until_an_ending:
                    try:
                        return await self._post(runs, bounded)
                    except QueueFull:
                        await asyncio.sleep(2 * (time.monotonic() - began))  # counting a long queue is not cheap
                        await until_an_ending(SLOWEST_POLL)
        finally:
            self.producers.leave(place)

    def _post(self, runs: Sequence[NewRun], bounded: bool) -> asyncio.Future[list[str]]:
        self._check_open()
        loop = asyncio.get_running_loop()
        self._requests.append(request := _Request(runs, bounded, loop.create_future()))
        if self._sender is None:
            self._sender = loop.create_task(self._send(), context=Context())
        return request.answer

    async def _send(self) -> None:
        try:
            while requests := [request for request in self._requests if not request.answer.done()]:
                self._requests = []
                for request, answer in zip(requests, await self._io(self._commit, requests), strict=True):
                    if request.answer.done():
                        continue
                    if isinstance(answer, Exception):
                        request.answer.set_exception(answer)
                    else:
                        request.answer.set_result(answer)
        finally:
            self._sender = None

    def _commit(self, requests: Sequence[_Request]) -> Sequence[list[str] | Exception]:
        runs: dict[str, NewRun] = {}
        for request in requests:
            for run in request.runs:
                runs.setdefault(run.rows[0].run_id, run)  # enqueues of one root may overlap
        try:
            stored = insert(self._store, list(runs.values()), any(request.bounded for request in requests))
        except Exception as error:
            if len(requests) == 1 or isinstance(error, CacheUnavailable):
                return [error] * len(requests)
        else:
            ids = dict(zip(runs, stored, strict=True))
            return [[ids[run.rows[0].run_id] for run in request.runs] for request in requests]
        answers: list[list[str] | Exception] = []
        full = None
        for request in requests:  # once one finds no room, those behind it wait too, so that they keep their order
            answers.append(full if full is not None and request.bounded else self._commit([request])[0])
            full = answers[-1] if isinstance(answers[-1], QueueFull) else full
        return answers

    async def finish(self) -> None:
        """Wait for the commits that are under way."""
        if self._sender is not None:
            await asyncio.wait([self._sender])
