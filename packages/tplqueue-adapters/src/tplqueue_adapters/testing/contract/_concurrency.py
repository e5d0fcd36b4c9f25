"""Locks. Each test holds both for a cache with one writer at a time and for one that locks rows."""

import time

from tplqueue.contracts import Cache, JobRow, Stage
from tplqueue_adapters.testing.contract._support import (
    DEADLINE,
    QUEUE,
    Topic,
    add,
    fetch,
    meanwhile,
    new_run,
    race,
    row,
    runs_of,
)

_ROUNDS = 10


def _dawdle() -> None:
    """Let other threads in between a read and its write."""
    time.sleep(0.001)


def _lease(cache: Cache, limit: int) -> list[JobRow]:
    with cache.transaction() as transaction:
        rows = transaction.ready(QUEUE, ["p", "s"], limit, lock=True)
        _dawdle()
        for job in rows:
            job.stage = Stage.LEASED
        transaction.save(rows)
    return rows


class Concurrency(Topic):
    def test_nobody_sees_a_write_that_is_not_committed(self, store: Cache) -> None:
        try:
            with store.transaction() as transaction:
                transaction.add([row("a")])
                assert transaction.get([("a", 0)], lock=False)
                seen = meanwhile(lambda: fetch(store, ("a", 0)))
                raise InterruptedError
        except InterruptedError:
            assert seen.result(DEADLINE) == []

    def test_each_read_sees_what_is_committed_by_then(self, store: Cache) -> None:
        with store.transaction() as transaction:
            assert transaction.get([("a", 0)], lock=False) == []
            writer = meanwhile(lambda: add(store, row("a")))
            if writer.done():
                assert transaction.get([("a", 0)], lock=False) == [row("a")]
        writer.result(DEADLINE)

    def test_a_locking_get_waits_for_the_holder_and_sees_its_changes(self, store: Cache) -> None:
        def lock() -> list[JobRow]:
            with store.transaction() as transaction:
                transaction.get([("a", 0), ("b", 0)], lock=False)
                return transaction.get([("a", 0), ("b", 0)], lock=True)

        add(store, row("a"), row("b"))
        with store.transaction() as transaction:
            transaction.get([("a", 0), ("b", 0)], lock=True)
            seen = meanwhile(lock)
            transaction.save([row("a", attempts=1)])
            transaction.delete([("b", 0)])
        assert seen.result(DEADLINE) == [row("a", attempts=1)]

    def test_a_locked_row_is_not_leased(self, store: Cache) -> None:
        add(store, row("a", sequence=1), row("b", sequence=2))
        with store.transaction() as transaction:
            transaction.get([("a", 0)], lock=True)
            leased = meanwhile(lambda: _lease(store, 9))
            transaction.save([row("a", stage=Stage.CANCELLED)])
        assert runs_of(leased.result(DEADLINE)) == ["b"]

    def test_racing_workers_lease_each_row_once(self, store: Cache) -> None:
        def drain(_: int) -> list[str]:
            leased: list[str] = []
            while len(leased) <= len(rows) and (batch := _lease(store, 3)):
                leased += runs_of(batch)
            return leased

        rows = [row(f"r{n}", sequence=n, payload_id="ps"[n % 2]) for n in range(12 * _ROUNDS)]
        add(store, *rows)
        leased = [run_id for share in race(drain) for run_id in share]
        assert sorted(leased) == sorted(runs_of(rows))

    def test_no_update_under_row_locks_is_lost_or_deadlocks(self, store: Cache) -> None:
        def count(place: int) -> None:
            for _ in range(_ROUNDS):
                with store.transaction() as transaction:
                    # Half lock in one call and half in several, which deadlocks unless the order of keys is kept.
                    batches = [keys] if place % 2 else [[key] for key in keys]
                    rows = [job for batch in batches for job in transaction.get(batch, lock=True)]
                    _dawdle()
                    for job in rows:
                        job.attempts += 1
                    transaction.save(rows)

        keys = [("b", 0), ("c", 0), ("a", 1)]
        add(store, *(row(*key) for key in sorted(keys)))
        race(count)
        assert [job.attempts for job in fetch(store, *keys)] == [4 * _ROUNDS] * 3

    def test_a_lanes_lock_admits_one_transaction_at_a_time(self, store: Cache) -> None:
        def count(place: int) -> None:
            for _ in range(_ROUNDS):
                with store.transaction() as transaction:
                    transaction.lock_lanes(QUEUE, sorted(["m", "n", "az"[place % 2]]))
                    (head,) = transaction.lane_heads(QUEUE, ["m"])
                    _dawdle()
                    head.attempts += 1
                    transaction.save([head])

        add(store, row("a", lane="m"))
        race(count)
        assert fetch(store, ("a", 0))[0].attempts == 4 * _ROUNDS

    def test_a_limits_lock_admits_one_transaction_at_a_time(self, store: Cache) -> None:
        def count(place: int) -> None:
            for _ in range(_ROUNDS):
                with store.transaction() as transaction:
                    transaction.lock_limits(sorted(["m", "n", "az"[place % 2]]))
                    (holder,) = transaction.permit_holders()
                    _dawdle()
                    holder.attempts += 1
                    transaction.save([holder])

        add(store, row("a", stage=Stage.LEASED, permits='["m"]'))
        race(count)
        assert fetch(store, ("a", 0))[0].attempts == 4 * _ROUNDS

    def test_no_two_transactions_take_the_same_row_of_a_group(self, store: Cache) -> None:
        def take(_: int) -> list[str]:
            taken = []
            for _ in range(_ROUNDS):
                with store.transaction() as transaction:
                    (job,) = transaction.ready_of_groups(QUEUE, ["p"], 0, ["g"], 1, lock=True)
                    _dawdle()
                    job.stage = Stage.LEASED
                    transaction.save([job])
                taken.append(job.run_id)
            return taken

        ids = [f"r{n:02}" for n in range(4 * _ROUNDS)]
        add(store, *(row(run_id, group="g", sequence=n) for n, run_id in enumerate(ids)))
        assert sorted(run_id for taken in race(take) for run_id in taken) == ids

    def test_of_racing_swaps_from_one_value_one_wins(self, store: Cache) -> None:
        def climb(_: int) -> list[int]:
            won = []
            for step in range(_ROUNDS):
                with store.transaction() as transaction:
                    if transaction.swap_mark(QUEUE, "cursor", "m", str(step) if step else None, str(step + 1)):
                        won.append(step)
                    _dawdle()
            return won

        assert sorted(step for won in race(climb) for step in won) == list(range(_ROUNDS))

    def test_sweeping_spares_an_expired_mark_that_is_being_taken_again(self, store: Cache) -> None:
        def sweep() -> int:
            with store.transaction() as transaction:
                return transaction.sweep_marks(QUEUE, 9)

        with store.transaction() as transaction:
            transaction.swap_mark(QUEUE, "key", "k", None, "old", transaction.now() - 3600)
        with store.transaction() as transaction:
            assert transaction.swap_mark(QUEUE, "key", "k", None, "new")
            swept = meanwhile(sweep)
        assert swept.result(DEADLINE) == 0
        with store.transaction() as transaction:
            assert transaction.marks(QUEUE, "key") == {"k": "new"}

    def test_racing_transactions_share_no_sequence_number(self, store: Cache) -> None:
        def draw(_: int) -> list[int]:
            numbers: list[int] = []
            for _ in range(_ROUNDS):
                with store.transaction() as transaction:
                    numbers += transaction.next_sequence(3)
                    _dawdle()
            return numbers

        shares = race(draw)
        assert all(share == sorted(share) for share in shares)
        assert len({number for share in shares for number in share}) == 4 * _ROUNDS * 3

    def test_racing_inserts_of_one_key_store_one_run(self, store: Cache) -> None:
        answers = race(lambda place: [store.insert([new_run(f"r{n}x{place}", key=f"k{n}")])[0] for n in range(_ROUNDS)])
        assert answers == [answers[0]] * 4
        with store.transaction() as transaction:
            assert sorted(runs_of(transaction.ready(QUEUE, ["p"], 999, lock=False))) == sorted(answers[0])

    def test_racing_batches_whose_keys_come_in_opposite_orders_do_not_deadlock(self, store: Cache) -> None:
        def insert(place: int) -> list[str]:
            runs = [new_run(f"r{n}x{place}", key=f"k{n}") for n in range(5 * _ROUNDS)]
            step = 1 if place % 2 else -1
            return store.insert(runs[::step])[::step]

        answers = race(insert)
        assert answers == [answers[0]] * 4
