"""Each database's quicker way to insert stores just what core's `insert_runs` does."""

import copy
import random
import time
from concurrent.futures import ThreadPoolExecutor

import attrs
import pytest

from tplqueue import DuplicateKey
from tplqueue.contracts import Cache, NewRun, Stage
from tplqueue_adapters.caches.postgres import PostgresCache
from tplqueue_adapters.caches.sqlite import SqliteCache
from tplqueue_adapters.caches.sqlite._lone import SPARE_NUMBERS
from tplqueue_adapters.testing.contract._support import AWKWARD, row

KEYS = [*AWKWARD, *(f"key{n}" for n in range(60))]


def random_run(rng, run_id):
    rows = [
        row(
            run_id,
            number,
            name=rng.choice([None, *AWKWARD]),
            payload=rng.choice([None, *AWKWARD]),
            lane=rng.choice([None, *AWKWARD]),
            priority=rng.choice([0, -(2**31), 2**31 - 1]),
            stage=rng.choice([Stage.READY, Stage.BLOCKED, Stage.DELAYED]),
            due_at=rng.choice([None, 0.0, 0.25, 1e6]),
            held=rng.random() < 0.5,
            pending=rng.randrange(3),
        )
        for number in range(rng.randint(1, 3))
    ]
    parts = [(run_id, job.number, part) for job in rows for part in ("payload", "edges")]
    blobs = {part: rng.randbytes(rng.choice([0, 1, 40])) for part in parts if rng.random() < 0.7}
    return NewRun(rows, blobs, rng.choice([None, rng.choice(KEYS)]), rng.choice([None, -60, 3600]), rng.random() < 0.2)


def answer(insert, cache, batch):
    try:
        return insert(cache, copy.deepcopy(batch))
    except DuplicateKey as error:
        return error.key, error.run_id


def contents(cache, runs):
    """Return all that is stored, with the clock and the gaps in the sequence taken out."""
    keys = [(job.run_id, job.number) for run in runs for job in run.rows]
    with cache.transaction() as transaction:
        rows = sorted(transaction.get(keys, lock=False), key=lambda job: (job.sequence, job.number))
        assert all(0 <= transaction.now() + 1 - job.enqueued_at < 600 for job in rows)
        rows = [
            attrs.evolve(job, sequence=0, enqueued_at=0, due_at=job.due_at and round(job.due_at - job.enqueued_at, 3))
            for job in rows
        ]
        blobs = transaction.read([(*key, part) for key in keys for part in ("payload", "edges")])
        return rows, blobs, transaction.marks("q", "key")


def test_random_batches_get_the_same_answers_from_the_postgres_function(postgres, postgres_url):
    rng = random.Random(5)
    runs, refusals = [], 0
    with postgres.database() as other_url:
        caches = by_function, by_core = PostgresCache(postgres_url), PostgresCache(other_url)
        for cache in caches:
            cache.open(create=True)
        for _ in range(150):
            batch = rng.sample(runs, min(len(runs), rng.randrange(3)))  # as after an answer that was lost
            for _ in range(rng.randint(1, 4)):
                runs.append(run := random_run(rng, f"r{len(runs)}"))
                batch.append(run)
            rng.shuffle(batch)
            expected = answer(Cache.insert, by_core, batch)
            assert answer(PostgresCache.insert, by_function, batch) == expected
            refusals += isinstance(expected, tuple)
            pruned = [(job.run_id, job.number) for job in rng.choice(runs).rows]
            for cache in caches:
                with cache.transaction() as transaction:
                    transaction.delete(pruned)
        stored = contents(by_core, runs)
        assert contents(by_function, runs) == stored
        assert refusals > 5 and all(len(part) > 20 for part in stored)
        for cache in caches:
            cache.close()


@pytest.fixture
def on_sqlite(tmp_path):
    caches = []

    def opened(name):
        caches.append(cache := SqliteCache(tmp_path / name))
        cache.open(create=True)
        return cache

    yield opened
    for cache in caches:
        cache.close()


def test_lone_runs_of_sqlite_producers_that_take_turns_are_stored_alike_and_in_order(on_sqlite):
    rng = random.Random(6)
    producers, by_core = [on_sqlite("quick.db"), on_sqlite("quick.db")], on_sqlite("core.db")
    runs = []
    for streak in [SPARE_NUMBERS + 5, *(rng.randint(1, 6) for _ in range(60))]:
        producer = rng.choice(producers)
        for _ in range(streak):
            run = random_run(rng, f"r{len(runs)}")
            runs.append(run if streak < 3 else NewRun([attrs.evolve(run.rows[0], due_at=None)], {}))
            for each in (runs[-1], *rng.sample(runs, streak == 6)):  # again, as after an answer that was lost
                assert answer(SqliteCache.insert, producer, [each]) == answer(Cache.insert, by_core, [each])
    assert contents(producers[0], runs) == contents(by_core, runs)
    with producers[0].transaction() as transaction:
        roots = transaction.get([(run.rows[0].run_id, 0) for run in runs], lock=False)
    assert len({root.sequence for root in roots}) == len(roots)


def test_a_delay_on_sqlite_counts_from_when_the_lock_is_got(on_sqlite):
    ours, theirs = on_sqlite("jobs.db"), on_sqlite("jobs.db")
    ours.insert([NewRun([row("first")], {})])
    with ThreadPoolExecutor(1) as pool, theirs.transaction() as transaction:
        transaction.get([("first", 0)], lock=True)
        pool.submit(ours.insert, [NewRun([row("later", stage=Stage.DELAYED, due_at=60.0)], {})])
        time.sleep(0.1)
        freed_at = transaction.now()
    with ours.transaction() as transaction:
        assert transaction.get([("later", 0)], lock=False)[0].due_at >= freed_at + 60


def test_numbers_that_a_sqlite_transaction_set_aside_are_not_used_if_it_was_undone(on_sqlite):
    ours, theirs = on_sqlite("jobs.db"), on_sqlite("jobs.db")
    with pytest.raises(ZeroDivisionError), ours.transaction() as transaction:
        transaction.next_sequence(1)
        raise ZeroDivisionError
    for cache, run_id in ((theirs, "a"), (theirs, "b"), (theirs, "c"), (ours, "d")):
        cache.insert([NewRun([row(run_id)], {})])
    with ours.transaction() as transaction:
        assert [job.run_id for job in transaction.ready("q", ["p"], 9, lock=False)] == list("abcd")
