"""The ASGI application."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.types import Receive, Scope, Send

from tplqueue import CacheError, Kernel, RunNotFound
from tplqueue.contracts import Cache, unknown
from tplqueue_adapters.dashboard._feed import PAUSE, Feed, Topic
from tplqueue_adapters.dashboard._files import PageFiles
from tplqueue_adapters.dashboard._fleet import MOST_LISTED, Fleet
from tplqueue_adapters.dashboard._guard import Guard, Rules

_STATES = ("running", "waiting", "succeeded", "failed", "cancelled")
_ACTIONS = ("retry", "drop", "cancel")


class Dashboard:
    """An ASGI application that shows every queue of a cache, and retries, drops and cancels its runs.

    It needs a `token`, or else `without_token=True`. `hosts` are the only names that it answers to; with neither those
    nor a token, it answers only this machine. It connects on first use, and never creates a store.
    """

    def __init__(
        self,
        cache: str | Cache,
        *,
        token: str | None = None,
        without_token: bool = False,
        hosts: Iterable[str] = (),
        kernel: Kernel | None = None,
    ) -> None:
        self._rules = Rules(token, without_token, hosts)
        kernel = Kernel() if kernel is None else kernel
        self._owns_cache = isinstance(cache, str)
        self._cache = kernel.cache(cache) if isinstance(cache, str) else cache
        self._fleet = Fleet(self._cache, kernel)
        self._feed = Feed()
        self._app = Starlette(
            routes=[
                Route("/api/events", self._events),
                Route("/api/runs/{id}/{action}", self._act, methods=["POST"]),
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
        stream = self._feed.stream(self._topics(request))
        return StreamingResponse(stream, media_type="text/event-stream", headers={"x-accel-buffering": "no"})

    def _topics(self, request: Request) -> list[Topic]:
        query, topic, fleet = request.query_params, self._feed.topic, self._fleet
        topics = [topic("overview", fleet.overview), topic("chart", fleet.chart)]
        if "run" in query:
            topics.append(topic("run", fleet.run, query["run"]))
        if "runs" in query:
            if query["runs"] not in _STATES:
                raise HTTPException(400, unknown("state", query["runs"], _STATES))
            if (limit := query.get("limit", "50")) not in map(str, range(1, MOST_LISTED + 1)):
                raise HTTPException(400, f"limit must be a whole number from 1 to {MOST_LISTED}")
            topics.append(topic("runs", fleet.runs, query["runs"], query.get("queue", ""), int(limit)))
        return topics

    async def _act(self, request: Request) -> Response:
        self._rules.admit(request)
        run_id, action = request.path_params["id"], request.path_params["action"]
        if action not in _ACTIONS:
            raise HTTPException(404, unknown("action", action, _ACTIONS))
        try:
            answer = await run_in_threadpool(getattr(self._fleet.client, action), run_id)
        except RunNotFound as error:
            raise HTTPException(404, str(error)) from None
        except ValueError as error:
            raise HTTPException(409, str(error)) from None
        except CacheError as error:
            raise HTTPException(503, str(error)) from None
        finally:
            self._feed.outdate()
        if answer is False:
            raise HTTPException(409, f"run {run_id} has already ended")
        return Response(status_code=204)


async def _refusal(_: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return JSONResponse({"error": error.detail}, error.status_code, error.headers)
