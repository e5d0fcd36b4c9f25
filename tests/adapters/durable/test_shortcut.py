"""The success of a run of one job is recorded without reading its row, and that must change nothing."""

import random
import threading

import attrs
import pytest

from tests.adapters.durable.helpers import Step
from tests.core.helpers import PATIENCE
from tplqueue import Client, Kernel
from tplqueue._durable.cycle import Request, run_cycle
from tplqueue._durable.ledger import Ledger
from tplqueue._durable.reports import News, Report
from tplqueue._durable.shortcut import Overtaken
from tplqueue.contracts import Stage


@pytest.fixture
def cache(cache_url):
    cache = Kernel().cache(cache_url)
    yield cache
    cache.close()


def leased(cache, count, queue="default"):
    Client(cache, queue).enqueue_many([Step("lone")] * count)
    with cache.transaction() as transaction:
        return Ledger(transaction, queue).lease([Step.payload_id], count, "token", 30, True)


def record(cache, reports, hopeful=True):
    with cache.transaction() as transaction:
        return run_cycle(transaction, Request(reports[0].row.queue, reports, hopeful=hopeful))


def comparable(row):
    assert row.started_at <= row.finished_at == row.due_at
    own = {"run_id", "id", "queue", "sequence", "enqueued_at", "started_at", "finished_at", "due_at"}
    return attrs.asdict(row, filter=lambda field, _: field.name not in own)


@pytest.mark.parametrize("seed", range(6))
def test_the_shortcut_leaves_what_the_long_way_does(cache, seed):
    def outcome(hopeful):
        chance = random.Random(seed)
        rows = leased(cache, 3, f"queue {hopeful}")
        with cache.transaction() as transaction:  # what lost leases and renewals leave in a row
            since = {"losses": chance.randrange(4), "alone": chance.random() < 0.5, "progress": "[1, 9]", "attempts": 1}
            transaction.save([attrs.evolve(row, **since) for row in rows])
        data, result_of = chance.choice([(None, None), (b"7", ""), (b"{}", Step.payload_id)])
        attempts, progress = chance.randint(2, 5), chance.choice([None, "[9, 9]"])
        reports = [Report(row, News.SUCCEEDED, attempts, progress, data=data, result_of=result_of) for row in rows]
        ledger = record(cache, reports, hopeful).ledger
        assert bool(ledger.rows) is not hopeful
        with cache.transaction() as transaction:
            stored = transaction.get([(row.run_id, 0) for row in rows], lock=False)
            results = transaction.read([(row.run_id, 0, "result") for row in rows])
        return [*map(comparable, stored + ledger.ended)], list(results.values()), len(ledger.let_go)

    assert outcome(hopeful=True) == outcome(hopeful=False)


def test_one_cancelled_run_sends_its_whole_batch_the_long_way(cache):
    reports = [Report(row, News.SUCCEEDED, 1, None) for row in leased(cache, 3)]
    Client(cache).cancel(reports[1].row.run_id)
    with pytest.raises(Overtaken):
        record(cache, reports)
    ended = record(cache, reports, hopeful=False).ledger.ended
    assert [row.stage for row in ended] == [Stage.SUCCEEDED, Stage.CANCELLED, Stage.SUCCEEDED]


def test_a_reclaim_that_commits_while_the_shortcut_waits_for_its_lock_stands(postgres, postgres_url):
    cache, overtaken = Kernel().cache(postgres_url), threading.Event()
    (row,) = leased(cache, 1)

    def acknowledge():
        try:
            record(cache, [Report(attrs.evolve(row), News.SUCCEEDED, 1, None)])
        except Overtaken:
            overtaken.set()

    worker = threading.Thread(target=acknowledge)
    with cache.transaction() as transaction:
        transaction.save([attrs.evolve(row, token="theirs")])
        transaction.now()  # which sends the write
        worker.start()
        while worker.is_alive() and not postgres.execute("SELECT 1 FROM pg_locks WHERE NOT granted"):
            transaction.count_runs("default", 1)  # or the server would end an idle transaction
    worker.join(PATIENCE)
    with cache.transaction() as transaction:
        (stored,) = transaction.get([(row.run_id, 0)], lock=False)
    cache.close()
    assert (overtaken.is_set(), stored.stage, stored.token) == (True, Stage.LEASED, "theirs")
