"""What the buttons do."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from tplqueue import CacheError, DuplicateKey, RunFilter, RunNotFound
from tplqueue.contracts import unknown
from tplqueue_adapters.caches import without_migrating
from tplqueue_adapters.dashboard._feed import Feed
from tplqueue_adapters.dashboard._filters import filter_in, number_in
from tplqueue_adapters.dashboard._fleet import Fleet
from tplqueue_adapters.dashboard._guard import Rules

_ON_RUNS = ("retry", "drop", "cancel", "wake")
_ON_QUEUES = ("pause", "resume")
_MOST_COMPARED = 10_000


class Actions:
    """Each action blocks, and has every page read afresh."""

    def __init__(self, fleet: Fleet, feed: Feed, rules: Rules) -> None:
        self._fleet, self._feed, self._rules = fleet, feed, rules
        self.routes = [
            self._route("/api/runs/{id}/{action}", self._on_run),
            self._route("/api/count", self._count),
            self._route("/api/count/earlier", self._count_earlier),
            self._route("/api/all/{action}", self._on_all),
            self._route("/api/queue/{action}", self._on_queue),
        ]

    def _route(self, path: str, act: Callable[[Request], object]) -> Route:
        async def endpoint(request: Request) -> Response:
            self._rules.admit(request)
            try:
                answer = await run_in_threadpool(without_migrating()(act), request)
            except RunNotFound as error:
                raise HTTPException(404, str(error)) from None
            except (ValueError, DuplicateKey) as error:
                raise HTTPException(409, str(error)) from None
            except CacheError as error:
                raise HTTPException(503, str(error)) from None
            finally:
                self._feed.outdate()
            return Response(status_code=204) if answer is None else JSONResponse(answer)

        return Route(path, endpoint, methods=["POST"])

    def _on_run(self, request: Request) -> None:
        run_id = request.path_params["id"]
        if getattr(self._fleet.client, _action(request, _ON_RUNS))(run_id) is False:
            raise HTTPException(409, f"run {run_id} has already ended")

    def _count(self, request: Request) -> dict[str, float]:
        """Return what a confirmation says, and the `until` that keeps later runs out of what was confirmed."""
        where, now = self._where(request), self._fleet.client.now()
        where["until"] = min(now, where.get("until", now))
        return {"count": self._fleet.client.count(**where), "until": where["until"].timestamp()}

    def _count_earlier(self, request: Request) -> dict[str, int]:
        """Count the dead letters of a letter's lane that it would overtake if it were retried alone."""
        client = self._fleet.client
        run = client.info(request.query_params.get("id", ""))
        if run.lane is None or (ended := run.finished_at) is None:
            return {"count": 0}
        lane: RunFilter = {"queues": [run.queue], "lane": run.lane, "state": "failed"}
        # Those that were enqueued in one call have one time, and have ended in their order.
        together = lane | {"since": run.enqueued_at, "until": run.enqueued_at + timedelta(milliseconds=1)}
        others = client.find(_MOST_COMPARED, oldest_first=True, **together).runs
        ahead = sum((each.enqueued_at, each.finished_at or ended) < (run.enqueued_at, ended) for each in others)
        return {"count": ahead + client.count(**lane | {"until": run.enqueued_at})}

    def _on_all(self, request: Request) -> dict[str, int]:
        action, where, client = _action(request, _ON_RUNS), self._where(request), self._fleet.client
        if (confirmed := number_in(request.query_params, "count")) is None or not where.keys() >= {"until", "state"}:
            raise HTTPException(400, "acting on many runs takes a state, and the count and until that were confirmed")
        # A run that was enqueued in time may have failed since the count, and a drop cannot be undone.
        spared = {"as_of": client.now()} if action == "drop" else {}
        if spared and (count := client.count(**where)) > confirmed:
            raise HTTPException(409, f"{count:,} match by now, so none was dropped; look again")
        return {"count": getattr(client, f"{action}_all")(**spared, **where)}

    def _on_queue(self, request: Request) -> None:
        action, query = _action(request, _ON_QUEUES), request.query_params
        getattr(self._fleet.client_of(query.get("queue", "")), action)(query.get("payload_id"))

    def _where(self, request: Request) -> dict[str, Any]:
        return self._fleet.where(filter_in(request.query_params))


def _action(request: Request, known: tuple[str, ...]) -> str:
    if (action := str(request.path_params["action"])) not in known:
        raise HTTPException(404, unknown("action", action, known))
    return action
