"""Each transition of a stored job: what its row was, what happened, and what the row becomes."""

import json

import attrs
import pytest

from tests.stored.helpers import Step, job, root
from tplqueue import Client, Kernel
from tplqueue._ledger import dead_letters
from tplqueue._ledger.reports import Report, ReportKind
from tplqueue._ledger.transitions import Ledger
from tplqueue._ledger.waiting import arrive, expire, wake

HELD = {"stage": "leased", "token": "ours", "lease": 30.0, "due_at": 20}
OVERDUE = HELD | {"stage": "overdue", "due_at": -1}
ERROR = b'{"summary": "OSError"}'
DEAD = {"stage": "failed", "finished_at": 1.0, "due_at": -5, "attempts": 3}
DELAYED = {"stage": "delayed", "due_at": 60}
ARRIVED = {"stage": "arrived", "held": True}
EXPIRED = {"expires_at": 1.0}


def notes(**fields):
    return {"notes": json.dumps(fields)}


def arrived(**options):
    def event(ledger, row):
        row.options = json.dumps(options)  # which a cache would not save
        arrive(ledger, row)

    return event


def reported(kind, token="ours", **fields):
    return lambda ledger, row: ledger.record(
        Report(attrs.evolve(row, token=token), ReportKind[kind], 1, None, **fields)
    )


def fired(ledger, row):
    ledger.fire((row.run_id, row.number))


def cancelled(ledger, row):
    ledger.cancel(row.run_id)


def retried(ledger, row):
    dead_letters.retry(ledger, [row])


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
    "a retry": (DEAD, retried, {"stage": "ready", "attempts": 0, "finished_at": None}),
    "a retry after the expiry": (DEAD | EXPIRED, retried, {"stage": "ready", "expires_at": None}),
    "a snooze": (HELD, reported("SNOOZED", delay=60), DELAYED | notes(snoozes=1, delayed_by="snooze")),
    "a snooze after a wake": (
        HELD | notes(woken=1.0),
        reported("SNOOZED", delay=60),
        {"stage": "delayed", "due_at": 0} | notes(snoozes=1, delayed_by="snooze"),
    ),
    "a snooze after a cancel": (HELD | {"cancelled": True}, reported("SNOOZED", delay=60), {"stage": "cancelled"}),
    "an unknown field": (HELD, reported("UNREADABLE"), {"stage": "delayed", "due_at": 0.5}),
    "a field that stays unknown": (
        HELD | {"attempts": 1} | notes(unreadable_since=1.0),
        reported("UNREADABLE"),
        {"stage": "failed"},
    ),
    "a wake of a delayed job": (DELAYED, wake, {"stage": "ready", "due_at": None}),
    "a wake of a delayed run": (DELAYED | {"held": True}, wake, {"stage": "ready", "held": False}),
    "a wake of a held job": (HELD, wake, HELD),
    "a wake of an ended run": (DEAD, wake, {"stage": "failed", "notes": None}),
    "an arrival before its time": (ARRIVED, arrived(at=1e11), {"stage": "delayed", "held": True}),
    "an arrival after its time": (ARRIVED, arrived(at=1.0), {"stage": "ready", "held": False}),
    "an arrival after a wake": (ARRIVED | notes(start_at=0.0), arrived(at=1e11), {"stage": "ready"}),
    "an arrival after its expiry": (ARRIVED, arrived(expires_at=1.0), {"stage": "cancelled"}),
    "an expiry": (EXPIRED, expire, {"stage": "cancelled"} | notes(reason="expired")),
    "an expiry that is not due": ({"expires_at": 1e11}, expire, {"stage": "ready", "expires_at": 1e11}),
    "an expiry after the start": (EXPIRED | {"started_at": 1.0}, expire, {"stage": "ready", "expires_at": None}),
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
