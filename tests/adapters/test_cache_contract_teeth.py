"""The contract suite must fail caches that are subtly wrong."""

import contextlib

import attrs
import pytest

from tplqueue.contracts import Cache
from tplqueue_adapters.caches.sqlite import MemoryCache
from tplqueue_adapters.testing.contract import CacheContract


class Faithful:
    """Passes each call on to a real transaction."""

    def __init__(self, real):
        self.real = real

    def __getattr__(self, name):
        return getattr(self.real, name)

    @classmethod
    @contextlib.contextmanager
    def begin(cls, cache):
        with cache.transaction() as real:
            yield cls(real)


class Wrapper(Cache):
    def __init__(self, kind):
        self.kind = kind
        self.real = MemoryCache()

    def open(self, *, create):
        self.real.open(create=create)

    def close(self):
        self.real.close()

    def transaction(self):
        return self.kind.begin(self.real)


class CommitsEachCall(Faithful):
    """So it neither locks nor rolls back."""

    def __getattr__(self, name):
        def call(*args, **options):
            with self.real.transaction() as transaction:
                return getattr(transaction, name)(*args, **options)

        return call

    @classmethod
    def begin(cls, cache):
        return contextlib.nullcontext(cls(cache))


class RoundsTimes(Faithful):
    def save(self, rows):
        self.real.save([attrs.evolve(row, due_at=row.due_at and round(row.due_at, 6)) for row in rows])


class ForgetsTheToken(Faithful):
    def save(self, rows):
        self.real.save([attrs.evolve(row, token=None) for row in rows])


class GroupsRowsByTooFewFields(Faithful):
    def save(self, rows):
        firsts = {}
        for row in rows:
            first = firsts.setdefault(attrs.astuple(attrs.evolve(row, run_id="", number=0, id="", token=None)), row)
            self.real.save([attrs.evolve(row, token=first.token)])


class DropsEmptyBlobs(Faithful):
    def write(self, blobs):
        self.real.write({key: data for key, data in blobs.items() if data})


class CutsBlobsAtNul(Faithful):
    def write(self, blobs):
        self.real.write({key: data.partition(b"\0")[0] for key, data in blobs.items()})


class TakesPayloadIdsInTurn(Faithful):
    def ready(self, queue, payload_ids, limit, *, lock, after=None):
        return [row for one in payload_ids for row in self.real.ready(queue, [one], limit, lock=lock, after=after)][
            :limit
        ]


class SharesTheLimitBetweenStages(Faithful):
    def timed(self, queue, stages, until, limit, *, latest=False):
        return self.real.timed(queue, stages, until, limit, latest=latest)[:limit]


class NeverExpiresMarks(Faithful):
    def swap_mark(self, queue, kind, name, old, new, expires_at=None):
        return self.real.swap_mark(queue, kind, name, old, new)


class ListsByTimeAlone(Faithful):
    """So a page that ends among the runs of one enqueue would lose the rest."""

    def roots(self, query, limit, *, oldest=False):
        return self.real.roots(attrs.evolve(query, below=(query.below[0], "")), limit, oldest=oldest)


class RestartsItsSequence(Faithful):
    def next_sequence(self, count):
        return range(1, count + 1)


@pytest.mark.parametrize(
    ("kind", "check"),
    [
        (CommitsEachCall, CacheContract.test_nobody_sees_a_write_that_is_not_committed),
        (CommitsEachCall, CacheContract.test_racing_workers_lease_each_row_once),
        (CommitsEachCall, CacheContract.test_no_update_under_row_locks_is_lost_or_deadlocks),
        (CommitsEachCall, CacheContract.test_a_lanes_lock_admits_one_transaction_at_a_time),
        (RoundsTimes, CacheContract.test_times_keep_every_digit),
        (ForgetsTheToken, CacheContract.test_save_stores_each_changing_field_of_just_that_row),
        (GroupsRowsByTooFewFields, CacheContract.test_one_save_may_mix_large_groups_of_like_rows_with_unique_ones),
        (DropsEmptyBlobs, CacheContract.test_an_empty_blob_is_not_a_missing_one),
        (CutsBlobsAtNul, CacheContract.test_any_bytes_come_back_as_bytes),
        (SharesTheLimitBetweenStages, CacheContract.test_timed_gives_the_earliest_or_latest_of_each_stage),
        (NeverExpiresMarks, CacheContract.test_an_expired_mark_is_absent_before_it_is_swept),
        (ListsByTimeAlone, CacheContract.test_roots_and_their_counts_are_what_the_query_matches),
        (RestartsItsSequence, CacheContract.test_sequence_numbers_rise),
    ],
)
def test_a_broken_cache_fails_where_a_faithful_one_passes(kind, check):
    check(CacheContract(), Wrapper(Faithful))
    with pytest.raises(AssertionError):
        for _ in range(20):  # a race may by chance go the right way
            check(CacheContract(), Wrapper(kind))


def test_a_cache_that_orders_within_each_payload_id_only_fails():
    check = CacheContract().test_ready_goes_by_priority_sequence_and_number_across_payload_ids
    check(Wrapper(Faithful), lock=True)
    with pytest.raises(AssertionError):
        check(Wrapper(TakesPayloadIdsInTurn), lock=True)


def test_a_cache_that_does_not_roll_back_fails():
    check = CacheContract().test_a_block_that_raises_is_undone
    check(Wrapper(Faithful), LookupError)
    with pytest.raises(AssertionError):
        check(Wrapper(CommitsEachCall), LookupError)
