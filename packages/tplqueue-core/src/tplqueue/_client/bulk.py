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
    place: tuple[float, int]
    run_id: str
    lane: str | None
    size: int


def act_on_all(
    store: Store, search: Search, change: Callable[[Ledger, list[JobRow]], int], *, backwards: bool = False
) -> int:
    """Change the locked roots in the order of their enqueues, and return the sum of the answers.

    `backwards` takes each lane from its back to its head instead.
    """

    def on_batch(batch: Sequence[_Match], ledger: Ledger) -> int:
        ledger.queue, keys = batch[0].queue, [(match.run_id, 0) for match in batch]
        others = [(each.run_id, n) for each in batch if each.size <= _JOBS_A_BATCH for n in range(1, each.size)]
        ledger.lock_keys({match.lane for match in batch}, sorted(keys) + sorted(others))
        roots = [root for root in map(ledger.rows.get, keys) if root is not None and search.matches(root)]
        return change(ledger, roots)

    done = 0
    for number, batch in enumerate(_batches(sorted(_matches(store, search, backwards)))):
        time.sleep(number and BETWEEN_BATCHES)
        done += store.act(functools.partial(on_batch, batch))
    return done


def _matches(store: Store, search: Search, backwards: bool) -> Iterator[_Match]:
    after = None
    while True:
        with store.transaction() as transaction:
            roots = search.roots(transaction, _PAGE, after)
        for root in roots:
            # A retry gives a run a later `sequence`, which is what its lane goes by once the head has gone.
            place = (root.has_turn, -root.sequence) if backwards else (root.enqueued_at, root.sequence)
            yield _Match(root.queue, place, root.run_id, root.lane, root.size)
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
