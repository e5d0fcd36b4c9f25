"""Acting on all the runs that a filter matches, in transactions short enough for workers to go on between them."""

import functools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tplqueue._client.search import Search, place_of
from tplqueue._client.store import Store
from tplqueue._ledger.transitions import Ledger
from tplqueue.contracts.rows import JobRow

BETWEEN_BATCHES = 0.02  # for other writers, where there is one lock
_PAGE = 5_000
_JOBS_A_BATCH = 1_000


class _Match(NamedTuple):
    queue: str
    enqueued_at: float
    sequence: int
    run_id: str
    lane: str | None
    size: int


def act_on_all(
    store: Store, search: Search, change: Callable[[Ledger, list[JobRow]], int], *, backwards: bool = False
) -> int:
    """Change the locked roots in the order of their enqueues, and return the sum of the answers."""

    def on_batch(batch: Sequence[_Match], ledger: Ledger) -> int:
        ledger.queue, keys = batch[0].queue, [(match.run_id, 0) for match in batch]
        ledger.lock_keys({match.lane for match in batch}, sorted(keys))
        return change(ledger, [ledger.rows[key] for key in keys if key in ledger.rows])

    done = 0
    for number, batch in enumerate(_batches(sorted(_matches(store, search), reverse=backwards))):
        time.sleep(number and BETWEEN_BATCHES)
        done += store.act(functools.partial(on_batch, batch))
    return done


def _matches(store: Store, search: Search) -> Iterator[_Match]:
    after = None
    while True:
        with store.transaction() as transaction:
            roots = search.roots(transaction, _PAGE, after)
        yield from (_Match(r.queue, r.enqueued_at, r.sequence, r.run_id, r.lane, r.size) for r in roots)
        if len(roots) < _PAGE:
            return
        after = place_of(roots[-1])


def _batches(matches: Sequence[_Match]) -> Iterator[list[_Match]]:
    batch: list[_Match] = []
    jobs = 0
    for match in matches:
        if batch and (jobs + match.size > _JOBS_A_BATCH or match.queue != batch[0].queue):
            yield batch
            batch, jobs = [], 0
        batch.append(match)
        jobs += match.size
    if batch:
        yield batch
