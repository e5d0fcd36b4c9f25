"""What the kept stores hold from format 2 on, in a queue of its own. The released code cannot import this."""

import json
from datetime import UTC, datetime
from typing import ClassVar
from unittest import mock

import attrs

from tests.adapters.formats.app import Flaky, Join, Say
from tplqueue import Client, CursorMove, DataJob, DataJobRoot, Snooze, current_job, handler
from tplqueue._ledger.transitions import Ledger
from tplqueue._ledger.waiting import wake_request

QUEUE = "later"


@attrs.frozen
class Nap:
    payload_id: ClassVar[str] = "kept.nap/v1"


@handler
def nap(payload: Nap):
    if not current_job().snoozes:
        raise Snooze(3600)
    return f"snoozes: {current_job().snoozes}"


def fill(cache, work_until):
    client = Client(cache, QUEUE)
    debounced = {"key": "debounced", "if_exists": "replace", "delay": 3600, "max_delay": 7200}
    runs = {
        "snoozed": client.enqueue(Nap()),
        "replaced": client.enqueue(Say("first"), **debounced),
        "replacement": client.enqueue(Say("last"), **debounced),
        "expiring": client.enqueue(Say("too late"), delay=3600, expires=7200),
        "woken": client.enqueue(Say("early"), at=datetime(2999, 1, 1, tzinfo=UTC)),
    }
    work_until(lambda: client.jobs(runs["snoozed"])[0].snoozes and client.info(runs["expiring"]).expires_at)
    runs |= {
        "followed": client.enqueue(Flaky(2), on_failure=Say("alarm"), group="north"),
        "singleton": client.enqueue(Say("alone"), key="only", key_until="finished", group="south"),
    }
    (runs["wake request"],) = cache.insert([wake_request(QUEUE, runs["woken"])])
    runs["cancelling"] = client.enqueue(DataJobRoot(Join()).after(*(DataJob(Say("never")) for _ in range(5))))
    with mock.patch("tplqueue._ledger.transitions.CANCEL_BATCH", 2), cache.transaction() as transaction:
        ledger = Ledger(transaction, QUEUE)  # one batch, as from a client that then died
        ledger.lock_keys(set(), [(runs["cancelling"], 0)])
        ledger.cancel(runs["cancelling"])
        ledger.settle()
    client.pause("kept.paused/v1")
    client.move_cursors(CursorMove("runs", None, json.dumps(runs)))
    return runs
