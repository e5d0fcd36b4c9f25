"""A cache queue's enqueues, on their way to shared commits."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextvars import Context
from typing import Any

import attrs

from tplqueue._dispatch.attempt import running_job
from tplqueue._dispatch.token import CancelToken
from tplqueue._dispatch.turnstile import Turnstile
from tplqueue._durable.announcer import Announcer
from tplqueue._durable.calls import Calls
from tplqueue._durable.client import Client
from tplqueue._durable.orders import Order
from tplqueue._durable.runs import SLOWEST_POLL, StoredRun, Tracker
from tplqueue.contracts.errors import CacheUnavailable, QueueFull
from tplqueue.contracts.rows import NewRun


@attrs.frozen
class _Parcel:
    runs: Sequence[NewRun]
    bounded: bool
    answer: asyncio.Future[list[str]]


class Intake:
    """Commits together all that arrives while the last commit is under way. What is refused fails alone."""

    def __init__(
        self, client: Client, tracker: Tracker, announcer: Announcer, call: Calls, check_open: Callable[[], None]
    ) -> None:
        self.producers = Turnstile()
        self._client = client
        self._tracker = tracker
        self._announcer = announcer
        self._call = call
        self._check_open = check_open
        self._parcels: list[_Parcel] = []
        self._sender: asyncio.Task[None] | None = None

    async def store(self, orders: Sequence[Order], token: CancelToken | None) -> list[StoredRun[Any]]:
        """Store orders in one transaction once there is room for them, and return their runs."""
        new = [order.run for order in orders if order.run is not None]
        expected = {order.root.id: self._tracker.expect(order) for order in orders if order.run is not None}
        for run in new:
            self._announcer.expect(run.rows)
        stored: list[str] = []
        try:
            stored = await self._admit(new, self._client._is_bounded()) if new else []
        finally:
            for run_id in expected.keys() - stored:
                self._tracker.forget(expected.pop(run_id))
                self._announcer.forget(run_id)
        for run_id, handle in expected.items():
            self._tracker.confirm(handle)
            self._announcer.stored(run_id)
        handles = []
        for order, run_id in zip(orders, self._client._conclude(orders, stored, committed=True), strict=True):
            handle = expected.get(run_id) or order.root._kept_run() or self._tracker.follow(run_id)
            if run_id == order.root.id:
                handle._stay_with(order.root)
            handles.append(handle)
            if token is not None:
                handle._obey(token)
        return handles

    async def _admit(self, runs: Sequence[NewRun], bounded: bool) -> list[str]:
        if not (bounded and self.producers.waiting):
            try:
                return await self._post(runs, bounded)
            except QueueFull:
                pass
        if (job := running_job()) is not None and await self._call(self._client._is_job_of, job, self._client.queue):
            return await self._post(runs, False)
        async with self.producers.turn(lambda: True):
            while True:
                began = time.monotonic()
                with self._tracker.listening() as until_an_ending:
                    try:
                        return await self._post(runs, bounded)
                    except QueueFull:
                        await asyncio.sleep(2 * (time.monotonic() - began))  # counting a long queue is not cheap
                        await until_an_ending(SLOWEST_POLL)

    def _post(self, runs: Sequence[NewRun], bounded: bool) -> asyncio.Future[list[str]]:
        self._check_open()
        loop = asyncio.get_running_loop()
        self._parcels.append(parcel := _Parcel(runs, bounded, loop.create_future()))
        if self._sender is None:
            self._sender = loop.create_task(self._send(), context=Context())
        return parcel.answer

    async def _send(self) -> None:
        try:
            while parcels := [parcel for parcel in self._parcels if not parcel.answer.done()]:
                self._parcels = []
                for parcel, answer in zip(parcels, await self._call(self._commit, parcels), strict=True):
                    if parcel.answer.done():
                        continue
                    if isinstance(answer, Exception):
                        parcel.answer.set_exception(answer)
                    else:
                        parcel.answer.set_result(answer)
        finally:
            self._sender = None

    def _commit(self, parcels: Sequence[_Parcel]) -> Sequence[list[str] | Exception]:
        runs: dict[str, NewRun] = {}
        for parcel in parcels:
            for run in parcel.runs:
                runs.setdefault(run.rows[0].run_id, run)  # enqueues of one root may overlap
        try:
            stored = self._client._store(list(runs.values()), any(parcel.bounded for parcel in parcels))
        except Exception as error:
            if len(parcels) == 1 or isinstance(error, CacheUnavailable):
                return [error] * len(parcels)
        else:
            ids = dict(zip(runs, stored, strict=True))
            return [[ids[run.rows[0].run_id] for run in parcel.runs] for parcel in parcels]
        answers: list[list[str] | Exception] = []
        full = None
        for parcel in parcels:  # once one finds no room, those behind it wait too, so that they keep their order
            answers.append(full if full is not None and parcel.bounded else self._commit([parcel])[0])
            full = answers[-1] if isinstance(answers[-1], QueueFull) else full
        return answers

    async def finish(self) -> None:
        """Wait for the commits that are under way."""
        if self._sender is not None:
            await asyncio.wait([self._sender])
