"""The success of a run of one job is recorded without reading its row, and that must change nothing."""

import math
import random
import threading

import attrs
import pytest

from tests.core.helpers import PATIENCE
from tests.stored.helpers import Step
from tplqueue import Client, DataJobRoot, Kernel
from tplqueue._ledger.reports import Report, ReportKind
from tplqueue._ledger.selection import Demand
from tplqueue._ledger.transitions import Ledger
from tplqueue._worker.transaction import Request, transact
from tplqueue.contracts import Conflict, Stage


@pytest.fixture
def cache(cache_url):
    cache = Kernel().cache(cache_url)
    yield cache
    cache.close()


def leased(cache, count, queue="default", in_lanes=False):
    """Lease runs of one job. In lanes, each has another behind it."""
    lanes = [str(number) for number in range(count)] * 2 if in_lanes else [None] * count
    Client(cache, queue).enqueue_many(DataJobRoot(Step("lone"), lane=lane) for lane in lanes)
    with cache.transaction() as transaction:
        transact(transaction, Request(queue, timers=True))
        Ledger(transaction, queue).lease(
            rows := transaction.ready(queue, [Step.payload_id], count, lock=True), "token", 30
        )
        return rows


def record(cache, reports):
    with cache.transaction() as transaction:
        return transact(transaction, Request(reports[0].row.queue, reports))


def comparable(row):
    assert row.started_at <= row.finished_at == row.due_at
    own = {"run_id", "id", "queue", "sequence", "enqueued_at", "started_at", "finished_at", "due_at"}
    return attrs.asdict(row, filter=lambda field, _: field.name not in own)


@pytest.mark.parametrize("seed", range(6))
def test_rows_taken_on_trust_end_as_rows_that_were_read_do(cache, seed):
    def outcome(optimistic):
        chance = random.Random(seed)
        rows = leased(cache, 3, f"queue {optimistic}", in_lanes=seed % 2)
        with cache.transaction() as transaction:  # what lost leases and renewals leave in a row
            since = {"losses": chance.randrange(4), "alone": chance.random() < 0.5, "progress": "[1, 9]", "attempts": 1}
            transaction.save([attrs.evolve(row, **since) for row in rows])
        data, result_of = chance.choice([(None, None), (b"7", ""), (b"{}", Step.payload_id)])
        attempts, progress = chance.randint(2, 5), chance.choice([None, "[9, 9]"])
        reports = [
            Report(row, ReportKind.SUCCEEDED, attempts, progress, data=data, result_of=result_of) for row in rows
        ]
        for row in [] if optimistic else rows:
            row.stage = Stage.SUCCEEDED  # as a failed transaction leaves it
        ledger = record(cache, reports).ledger
        assert (ledger.rows[rows[0].run_id, 0] is rows[0]) is optimistic
        with cache.transaction() as transaction:
            stored = transaction.get([(row.run_id, 0) for row in rows], lock=False)
            results = transaction.read([(row.run_id, 0, "result") for row in rows])
            following = transaction.ready(rows[0].queue, [Step.payload_id], 9, lock=False)
        assert [row.has_turn for row in following] == [True] * 3 * (seed % 2)
        return [*map(comparable, stored + ledger.ended)], list(results.values()), len(ledger.let_go)

    assert outcome(optimistic=True) == outcome(optimistic=False)


def test_one_cancelled_run_makes_its_whole_batch_be_read(cache):
    reports = [Report(row, ReportKind.SUCCEEDED, 1, None) for row in leased(cache, 3)]
    Client(cache).cancel(reports[1].row.run_id)
    with pytest.raises(Conflict):
        record(cache, reports)
    ended = record(cache, reports).ledger.ended
    assert [row.stage for row in ended] == [Stage.SUCCEEDED, Stage.CANCELLED, Stage.SUCCEEDED]


def test_a_reclaim_that_commits_while_an_optimistic_save_waits_for_its_lock_stands(postgres, postgres_url):
    cache, overtaken = Kernel().cache(postgres_url), threading.Event()
    (row,) = leased(cache, 1)

    def acknowledge():
        try:
            record(cache, [Report(attrs.evolve(row), ReportKind.SUCCEEDED, 1, None)])
        except Conflict:
            overtaken.set()

    worker = threading.Thread(target=acknowledge)
    with cache.transaction() as transaction:
        transaction.save([attrs.evolve(row, token="theirs")])
        transaction.count_runs("default", 1)  # which sends the write
        worker.start()
        while worker.is_alive() and not postgres.execute("SELECT 1 FROM pg_locks WHERE NOT granted"):
            transaction.count_runs("default", 1)  # or the server would end an idle transaction
    worker.join(PATIENCE)
    with cache.transaction() as transaction:
        (stored,) = transaction.get([(row.run_id, 0)], lock=False)
    cache.close()
    assert (overtaken.is_set(), stored.stage, stored.token) == (True, Stage.LEASED, "theirs")


@pytest.mark.parametrize("in_lanes", [False, True], ids=["nothing follows", "a lane moves on"])
def test_an_outcome_waits_for_a_look_at_a_drained_queue_only_if_it_makes_a_job_ready(cache, in_lanes):
    (row,) = leased(cache, 1, in_lanes=in_lanes)
    Client(cache).enqueue(Step("unannounced"))
    demand = Demand(most=8, payload_ids={(): [Step.payload_id]}, expects_none=True)
    request = Request("default", [Report(row, ReportKind.SUCCEEDED, 1, None)], demand=demand, token="next", lease=30)
    with cache.transaction() as transaction:
        selection = transact(transaction, request).selection
    assert (len(selection.rows), selection.retry_at) == ((2, math.inf) if in_lanes else (0, -math.inf))
