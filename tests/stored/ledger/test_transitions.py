"""Each transition of a stored job: what its row was, what happened, and what the row becomes."""

import attrs
import pytest

from tests.stored.helpers import Step, job, root
from tplqueue import Client, Kernel
from tplqueue._ledger import dead_letters
from tplqueue._ledger.reports import Report, ReportKind
from tplqueue._ledger.transitions import Ledger

HELD = {"stage": "leased", "token": "ours", "lease": 30.0, "due_at": 20}
OVERDUE = HELD | {"stage": "overdue", "due_at": -1}
ERROR = b'{"summary": "OSError"}'
DEAD = {"stage": "failed", "finished_at": 1.0, "due_at": -5, "attempts": 3}


def reported(kind, token="ours", **fields):
    return lambda ledger, row: ledger.record(
        Report(attrs.evolve(row, token=token), ReportKind[kind], 1, None, **fields)
    )


def fired(ledger, row):
    ledger.fire((row.run_id, row.number))


def cancelled(ledger, row):
    ledger.cancel(row.run_id)


def leased(ledger, row):
    ledger.lease([row], "ours", 30)


# `due_at` is in seconds from now.
TABLE = {
    "a ready job is leased": ({}, leased, HELD),
    "a renewal": (HELD | {"due_at": 1}, reported("STILL_HELD"), HELD),
    "a late renewal": (OVERDUE, reported("STILL_HELD"), HELD),
    "a success": (HELD | {"losses": 1}, reported("SUCCEEDED"), {"stage": "succeeded", "attempts": 1, "losses": 0}),
    "a failure": (HELD, reported("FAILED", data=ERROR), {"stage": "failed", "attempts": 1}),
    "a delayed retry": (HELD, reported("REQUEUED", delay=60), {"stage": "delayed", "due_at": 60}),
    "a hand-back": (HELD | {"losses": 1}, reported("HANDED_BACK"), {"stage": "ready", "losses": 1}),
    "a stale report": (HELD, reported("SUCCEEDED", token="old"), HELD | {"attempts": 0}),
    "a repeated report": (DEAD | {"token": "ours"}, reported("SUCCEEDED"), {"stage": "failed", "attempts": 3}),
    "a success after a cancel": (HELD | {"cancelled": True}, reported("SUCCEEDED"), {"stage": "cancelled"}),
    "a delay that is not over": ({"stage": "delayed", "due_at": 60}, fired, {"stage": "delayed", "due_at": 60}),
    "a delay that is over": ({"stage": "delayed", "due_at": -1}, fired, {"stage": "ready", "due_at": None}),
    "a missed renewal": (HELD | {"due_at": -1}, fired, {"stage": "overdue", "due_at": 10, "token": "ours"}),
    "a notice that has run out": (OVERDUE, fired, {"stage": "ready", "token": None, "losses": 1}),
    "a notice that nobody watched": (OVERDUE | {"due_at": -60}, fired, {"stage": "overdue", "due_at": 10}),
    "a suspect's loss in company": (OVERDUE | {"losses": 2}, fired, {"stage": "ready", "losses": 2}),
    "a loss alone": (OVERDUE | {"losses": 2, "alone": True}, fired, {"stage": "ready", "losses": 3, "alone": False}),
    "the third loss alone": (OVERDUE | {"losses": 4, "alone": True}, fired, {"stage": "failed"}),
    "a cancel of a ready job": ({}, cancelled, {"stage": "cancelled"}),
    "a cancel of a delayed run": ({"stage": "delayed", "due_at": 60, "held": True}, cancelled, {"stage": "cancelled"}),
    "a cancel of a held job": (HELD, cancelled, HELD | {"cancelled": True}),
    "a cancel of an ended run": (DEAD, cancelled, {"stage": "failed", "cancelled": False}),
    "a retry": (
        DEAD,
        lambda ledger, row: dead_letters.retry(ledger, [row]),
        {"stage": "ready", "attempts": 0, "finished_at": None},
    ),
}


@pytest.fixture
def cache(cache_url):
    cache = Kernel().cache(cache_url)
    yield cache
    cache.close()


def apply(cache, key, before, event):
    with cache.transaction() as transaction:
        (row,), now = transaction.get([key], lock=True), transaction.now()
        transaction.save(
            [row := attrs.evolve(row, **before | {"due_at": before.get("due_at") and now + before["due_at"]})]
        )
        ledger = Ledger(transaction, "default")
        ledger.lock([row])
        event(ledger, ledger.rows[key])
        ledger.settle()
        rows = transaction.of_run(key[0], list(type(row.stage)), None)
    return [attrs.asdict(row) | {"due_at": row.due_at and pytest.approx(row.due_at - now, abs=5)} for row in rows]


def test_the_transitions_of_one_job(cache):
    for name, (before, event, after) in TABLE.items():
        run_id = Client(cache).enqueue(Step(name))
        (row,) = apply(cache, (run_id, 0), before, event)
        assert {field: row[field] for field in after} == after, name
        with cache.transaction() as transaction:
            transaction.delete([(run_id, 0)])


@pytest.mark.parametrize(
    ("kind", "allow_failure", "stage"),
    [
        ("SUCCEEDED", False, "ready"),
        ("FAILED", False, "skipped"),
        ("FAILED", True, "ready"),
        ("REQUEUED", True, "blocked"),
    ],
)
def test_what_an_outcome_makes_of_the_jobs_dependent(cache, kind, allow_failure, stage):
    run_id = Client(cache).enqueue(root("b").after(job("a"), allow_failure=allow_failure))
    assert apply(cache, (run_id, 1), HELD, reported(kind, data=ERROR))[0]["stage"] == stage
