"""The ASGI application."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.types import Receive, Scope, Send

from tplqueue import Kernel
from tplqueue.contracts import Cache, unknown
from tplqueue_adapters.dashboard._actions import Actions
from tplqueue_adapters.dashboard._feed import PAUSE, Feed, Topic
from tplqueue_adapters.dashboard._files import PageFiles
from tplqueue_adapters.dashboard._filters import filter_in, number_in
from tplqueue_adapters.dashboard._fleet import Fleet
from tplqueue_adapters.dashboard._guard import Guard, Rules
from tplqueue_adapters.dashboard._lists import Lists
from tplqueue_adapters.dashboard._run import RunReader


class Dashboard:
    """An ASGI application that shows every queue of a cache, and acts on its queues and runs.

    It needs a `token`, or else `without_token=True`. `hosts` are the only names that it answers to; with neither those
    nor a token, it answers only this machine. It connects on first use, and never creates a store. Payloads and
    results are shown only with `show_data=True`.
    """

    def __init__(
        self,
        cache: str | Cache,
        *,
        token: str | None = None,
        without_token: bool = False,
        hosts: Iterable[str] = (),
        show_data: bool = False,
        kernel: Kernel | None = None,
    ) -> None:
        self._rules = Rules(token, without_token, hosts)
        kernel = Kernel() if kernel is None else kernel
        self._owns_cache = isinstance(cache, str)
        self._cache = kernel.cache(cache) if isinstance(cache, str) else cache
        self._fleet = Fleet(self._cache, kernel)
        self._lists = Lists(self._fleet)
        self._reader = RunReader(self._fleet.client, show_data=show_data)
        self._feed = Feed()
        self._app = Starlette(
            routes=[
                Route("/api/events", self._events),
                *Actions(self._fleet, self._feed, self._rules).routes,
                Mount("/", PageFiles()),
            ],
            middleware=[Middleware(Guard, self._rules)],
            exception_handlers={HTTPException: _refusal},
            lifespan=self._lifespan,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await self._app(scope, receive, send)

    def close(self) -> None:
        """Let go of the connections, unless the cache was given as an object. A later request connects again."""
        if self._owns_cache:
            self._cache.close()

    @contextlib.asynccontextmanager
    async def _lifespan(self, _: Starlette) -> AsyncIterator[None]:
        """Keep the chart while no browser is open. A mounted application is given no lifespan, and does without."""

        async def keep_counting() -> None:
            while True:
                self._feed.topic("chart", self._fleet.chart).latest()
                await asyncio.sleep(PAUSE)

        counting = asyncio.create_task(keep_counting())
        try:
            yield
        finally:
            counting.cancel()
            self.close()

    async def _events(self, request: Request) -> Response:
        self._rules.admit(request)
        stream = self._feed.stream(self._topics(request.query_params))
        return StreamingResponse(stream, media_type="text/event-stream", headers={"x-accel-buffering": "no"})

    def _topics(self, query: Mapping[str, str]) -> list[Topic]:
        """Return what every page needs, and the topics that `show` names."""
        fleet, lists, where = self._fleet, self._lists, filter_in(query)
        offered: dict[str, tuple[Callable[..., object], *tuple[Any, ...]]] = {
            "overview": (fleet.overview,),
            "chart": (fleet.chart,),
            "schedules": (fleet.schedules,),
            "lanes": (fleet.lanes,),
            "runs": (lists.runs, where, query.get("after"), query.get("order") == "oldest"),
            "count": (lists.count, where),
            "causes": (lists.causes, where),
            "search": (lists.search, query.get("text", "")),
            "run": (self._reader.run, query.get("id", ""), number_in(query, "job")),
        }
        names = dict.fromkeys(["overview", "chart", *query.get("show", "").split()])
        for name in names.keys() - offered.keys():
            raise HTTPException(400, unknown("topic", name, offered))
        return [self._feed.topic(name, *offered[name]) for name in names]


async def _refusal(_: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return JSONResponse({"error": error.detail}, error.status_code, error.headers)
