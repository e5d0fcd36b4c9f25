"""Keep a store of the current format for each database: `python -m tests.adapters.formats.make [FOLDER]`.

Real workers fill it, and are killed. Then its times are moved into the past, and this machine's names taken out.
"""

import asyncio
import contextlib
import itertools
import json
import logging
import multiprocessing
import re
import sqlite3
import subprocess
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

from tests.adapters.formats import app, later
from tests.adapters.formats.app import Double, Flaky, Fragile, Header, Join, Say, Slow, Split
from tests.servers import Postgres, program
from tests.system.fleet import wait_until
from tplqueue import (
    CacheQueue,
    Client,
    CursorMove,
    DataJob,
    DataJobRoot,
    Kernel,
    ParallelQueue,
    current_job,
    handler,
    hookimpl,
)
from tplqueue.contracts import Stage
from tplqueue_adapters.caches._sql.schema import FORMAT
from tplqueue_adapters.retry import ExponentialBackoff
from tplqueue_adapters.schedules import SchedulePass

KEPT_AT = datetime(2020, 1, 2, 12, tzinfo=UTC)
AGES = timedelta(days=365_000)
PARTS = ("payload", "edges", "result", "error", "follow-up", *(f"attempt {place}" for place in range(10)))


@handler
async def hang(payload: Slow):
    current_job().progress(3, 10)
    await asyncio.Event().wait()


@handler
def fail(payload: Fragile):
    raise LookupError(f"no {payload.text}")


class Tenant:
    @hookimpl
    def tplqueue_middleware(self):
        return [self]

    def headers(self):
        return {"tenant": "north"}

    def around(self, job):
        return contextlib.nullcontext()


def work(url, name):
    async def main():
        kernel = Kernel([app.say, app.flake, app.double, app.split, app.join, hang, fail, later.nap])
        async with CacheQueue(url, ParallelQueue(name, 4), kernel=kernel, lease=3) as queue:
            await queue.wait_closed()

    logging.disable()  # its failures are meant
    asyncio.run(main())


def work_until(url, condition, queue="default"):
    worker = multiprocessing.get_context("spawn").Process(target=work, args=(url, queue))
    worker.start()
    try:
        wait_until(condition)
    finally:
        worker.kill()
        worker.join()


def rows_of(transaction, run_ids):
    return [row for run_id in run_ids for row in transaction.of_run(run_id, list(Stage), None)]


def fill(url, cache):
    client = Client(cache, keep_keys=AGES)
    xml = Client(cache, serializer="xml")

    def rows():
        with cache.transaction() as transaction:
            return rows_of(transaction, runs.values())

    def all_are_stuck():
        busy = [row for row in rows() if row.stage in (Stage.ARRIVED, Stage.READY, Stage.LEASED)]
        return [row.progress is not None for row in busy] == [True]

    def joined(*jobs, **options):
        return DataJobRoot(Join()).after(*jobs, **options)

    runs = {"cancelled": client.enqueue(joined(DataJob(Say("never"))))}
    client.cancel(runs["cancelled"])
    runs |= {
        "succeeded": client.enqueue(Say("żółć 🙂"), key="kept"),
        "succeeded in xml": xml.enqueue(Double(Decimal("0.10")), key="expired"),
        "dead": client.enqueue(joined(DataJob(Say("sound")), DataJob(Fragile("mended"), name="weak link"))),
        "backing off": client.enqueue(Flaky(2), retry=ExponentialBackoff(max_attempts=2, delay=3600)),
        "fanned out": client.enqueue(Split(), lane="orders"),
        "second in lane": client.enqueue(Say("second"), lane="orders"),
    }
    work_until(url, all_are_stuck)

    runs["leased"] = client.enqueue(joined(DataJob(Fragile("excuse")), DataJob(Slow("slow")), allow_failure=True))
    work_until(url, lambda: {Stage.OVERDUE, Stage.LEASED} <= {row.stage for row in rows()} and all_are_stuck())

    thrice = ExponentialBackoff(max_attempts=3, delay=0.001)
    runs |= {
        "third in lane": client.enqueue(Say("third"), lane="orders"),
        "delayed": client.enqueue(Say("later"), delay=3600),
        "ready in xml": xml.enqueue(Double(Decimal("9.90")), priority=5, timeout=600),
        "with a run's policy": client.enqueue(Flaky(3), retry=thrice),
        "with a job's policy": client.enqueue(joined(DataJob(Flaky(2), retry=thrice))),
        "with headers": Client(cache, kernel=Kernel([Tenant()])).enqueue(Header("tenant")),
    }
    schedules = SchedulePass([app.nightly()])
    schedules.run(client, KEPT_AT - timedelta(days=1))
    (decision,) = schedules.run(client, KEPT_AT)
    runs["scheduled"] = decision.run_id
    client.move_cursors(CursorMove("runs", None, json.dumps(runs)))
    return runs


def disguise(transaction, runs):
    """Make every timer due whatever the date, and leave nothing that tells of this machine."""
    shift = KEPT_AT.timestamp() - transaction.now()
    rows = rows_of(transaction, runs.values())
    keys = [(row.run_id, row.number) for row in rows]
    blobs = transaction.read([(*key, part) for key in keys for part in PARTS])
    for row in rows:
        for name in ("enqueued_at", "due_at", "started_at", "finished_at", "expires_at"):
            if time := getattr(row, name):
                setattr(row, name, time + shift)
    transaction.delete(keys)  # since `save` leaves `enqueued_at` as it is
    transaction.add(rows)
    blobs = {key: re.sub(rb'(File \\")[^"]*/', rb"\1", data) for key, data in blobs.items()}
    transaction.write({key: re.sub(rb'("process": ")[^"]+', rb"\1example:1", data) for key, data in blobs.items()})

    about = json.loads(transaction.marks("default", "seen").popitem()[1])
    for queue, kind in itertools.product(("default", later.QUEUE), ("worker", "seen")):
        for name, value in transaction.marks(queue, kind).items():
            transaction.swap_mark(queue, kind, name, value, None)
        transaction.sweep_marks(queue, 100)  # those of workers that have expired
    worker = about | {"host": "example", "pid": 1, "last_seen": KEPT_AT.timestamp()}
    transaction.swap_mark(later.QUEUE, "seen", "w2", None, json.dumps(worker), (KEPT_AT + AGES).timestamp())
    transaction.swap_mark("default", "worker", "w1", None, json.dumps(worker), (KEPT_AT + AGES).timestamp())
    holder = runs["succeeded in xml"]
    assert transaction.swap_mark("default", "key", "expired", holder, holder, KEPT_AT.timestamp())


def make(url):
    with contextlib.closing(Kernel().cache(url)) as cache:
        runs = fill(url, cache) | later.fill(cache, lambda condition: work_until(url, condition, later.QUEUE))
        with cache.transaction() as transaction:
            disguise(transaction, runs)


def make_sqlite():
    with tempfile.TemporaryDirectory() as folder:
        make(f"sqlite:///{(path := Path(folder, 'jobs.db'))}")
        with contextlib.closing(sqlite3.connect(path)) as db:
            db.execute("VACUUM")  # free pages still hold what was taken out
        return path.read_bytes()


def make_postgres():
    with Postgres() as server, server.database() as url:
        make(url)
        options = ["--schema=tplqueue", "--inserts", "--no-owner", "--no-privileges", "--encoding=UTF8"]
        dump = subprocess.run([program("pg_dump"), *options, url], check=True, stdout=subprocess.PIPE).stdout
    # Out go comments, blank lines, psql's own commands, and timeouts that an older server may not know.
    return re.sub(rb"(?m)^(--.*|\\.*|SET \w+_timeout .*|)\n", b"", dump)


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent
    makers = {folder / f"{FORMAT}.sqlite": make_sqlite, folder / f"{FORMAT}.sql": make_postgres}
    if kept := [path.name for path in makers if path.exists()]:
        sys.exit(f"{kept[0]} is kept already, and stands for the stores that users have; a change needs a new format")
    for path, data in {path: maker() for path, maker in makers.items()}.items():
        path.write_bytes(data)
