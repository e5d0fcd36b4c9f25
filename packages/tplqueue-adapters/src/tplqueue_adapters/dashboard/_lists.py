"""Lists of runs, over all queues. Every call blocks."""

import contextlib
import functools
from collections.abc import Iterator
from datetime import datetime

import attrs
from starlette.exceptions import HTTPException

from tplqueue import LetterGroup, RunNotFound, RunSummary
from tplqueue_adapters.caches import without_migrating
from tplqueue_adapters.dashboard._filters import Filter
from tplqueue_adapters.dashboard._fleet import Fleet
from tplqueue_adapters.dashboard._run import error_of

PAGE = 50
_TRACEBACK_IN_LIST = 4_000


@contextlib.contextmanager
def _asking() -> Iterator[None]:
    """Read, and blame the address for a state or a page that the client does not know."""
    try:
        with without_migrating():
            yield
    except ValueError as error:
        raise HTTPException(400, str(error)) from None


class Lists:
    """Finds runs by a filter, or by what is typed into the search box."""

    def __init__(self, fleet: Fleet) -> None:
        self._client, self._where = fleet.client, fleet.where
        # A dead letter never changes. If it is retried and fails again, it has ended at another time.
        self._error = functools.lru_cache(20 * PAGE)(self._read_error)

    @_asking()
    def runs(self, given: Filter, after: str | None, oldest_first: bool) -> dict[str, object]:
        """Return a page of runs. In a list of dead letters, each comes with the error that failed it."""
        where = self._where(given)
        page = self._client.find(PAGE, after=after, oldest_first=oldest_first, **where)
        runs = []
        for run in page.runs:
            with contextlib.suppress(RunNotFound):  # dropped just now
                extra = self._error(run.id, run.finished_at) if where.get("state") == "failed" else {}
                runs.append(attrs.asdict(run) | extra)
        return {"runs": runs, "next": page.next}

    def _read_error(self, run_id: str, _: datetime | None) -> dict[str, object]:
        errors = self._client.info(run_id).errors
        if not errors:  # retried just now
            return {}
        error = error_of(errors[0])
        if len(error["traceback"]) > _TRACEBACK_IN_LIST:
            error["traceback"] = "…" + error["traceback"][-_TRACEBACK_IN_LIST:]
        return {"error": error}

    @_asking()
    def count(self, given: Filter) -> int:
        """Count the runs that match."""
        return self._client.count(**self._where(given))

    @_asking()
    def causes(self, given: Filter) -> list[LetterGroup]:
        """Count the dead letters that match by queue, payload id and cause."""
        return self._client.dead_letter_groups(**self._where(given))

    @_asking()
    def search(self, text: str) -> dict[str, list[RunSummary] | bool]:
        """Return the first runs with this id, prefix of an id, key or lane."""
        runs = self._client.search(text, PAGE + 1)
        return {"runs": runs[:PAGE], "more": len(runs) > PAGE}
