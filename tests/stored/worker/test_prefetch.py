"""Leasing ahead of the slots, and reading data ahead of the jobs."""

import asyncio
import threading

import pytest

from tests.core.helpers import PATIENCE, Gate
from tests.stored.helpers import Orphan, Step, ended, eventually, job, root, worker_on
from tplqueue import DataJob, DataJobRoot
from tplqueue._worker.holdings import Holdings
from tplqueue._worker.prefetch import Prefetch


@pytest.mark.parametrize(
    ("slots", "commit", "duration", "job_bytes", "ahead"),
    [
        pytest.param(8, 0.001, 1, 0, 0, id="long jobs need none"),
        pytest.param(8, 0.005, 0.02, 0, 6, id="enough for three commits"),
        pytest.param(8, 0.06, 0.005, 0, 8, id="never more than one a slot"),
        pytest.param(8, 0.001, 0.002, 0, 200, id="unless they are very short"),
        pytest.param(8, 0.001, 0.00001, 0, 1000, id="and then a thousand at most"),
        pytest.param(8, 0.001, 0.00001, 4 * 2**20, 4, id="within a budget of bytes"),
    ],
)
def test_how_far_a_worker_leases_ahead(slots, commit, duration, job_bytes, ahead):
    prefetch = Prefetch(slots)
    prefetch.job_bytes = job_bytes
    for _ in range(40):
        prefetch.observe_commit(commit)
        prefetch.observe([duration] * 50, 100)
    assert (prefetch.ahead(100), prefetch.ahead(101)) == (pytest.approx(ahead, abs=ahead // 100), 0)


async def test_jobs_leased_ahead_of_a_long_one_go_to_an_idle_worker(worker, app, client):
    long = app.gate("long")
    client.enqueue_many([*[Step("quick")] * 200, Step("long"), *[Step("behind")] * 20])
    async with worker(slots=1):
        await long.reached()
        async with worker():
            await eventually(lambda: app.calls.count("behind") == 20)


async def test_a_job_of_higher_priority_goes_ahead_of_those_that_were_leased_ahead(cache_url, client, monkeypatch):
    order, leased_at, recorded = [], [], Holdings.recorded

    async def step(payload: Step):
        order.append(payload.label)
        if len(order) == 300:
            client.enqueue(Step("urgent"), priority=1)
        await asyncio.sleep(0.001)

    def note_lease(self, reports, granted, *others):
        recorded(self, reports, granted, *others)
        if any(lease.row.priority for lease in granted):
            leased_at.append(len(order))

    monkeypatch.setattr(Holdings, "recorded", note_lease)
    client.enqueue_many([Step("plain")] * 600)
    async with worker_on(cache_url, step, slots=4) as queue:
        await queue.join()
    assert order.index("urgent") - leased_at[-1] <= 4  # those that had slots, of some 150 that wait


async def test_leases_are_renewed_while_a_jobs_data_is_being_read(line, app, client):
    cache, reading, done, renewals = line(), threading.Event(), threading.Event(), []

    def stall(keys):
        if any(part == "result" for *_, part in keys):
            reading.set()
            done.wait(PATIENCE)

    cache.before_read = stall
    cache.after_commit = lambda rows: renewals.extend(row for row in rows if reading.is_set() and row.stage == "leased")
    run_id = client.enqueue(root("join").after(*(job(f"part {number}") for number in range(60))))
    async with worker_on(cache, app.step, lease=0.4) as queue:
        await eventually(lambda: len(renewals) > 3)
        done.set()
        assert (await ended(await queue.get(run_id))).count("part") == 60


async def test_a_job_whose_lease_was_lost_while_its_data_was_read_does_not_start(worker, line, app, client, caplog):
    cache, reading, done, stale = line(), threading.Event(), threading.Event(), Gate()

    def stall(_):
        reading.set()
        cache.cut()
        done.wait(PATIENCE)

    async def step(payload: Step):
        await stale.hold()

    cache.before_read = stall
    run_id = client.enqueue(Step("large " * 100))
    async with worker_on(cache, step, lease=0.3):
        await eventually(reading.is_set)
        async with worker() as other:
            await ended(await other.get(run_id))
        done.set()
        await eventually(lambda refusals=cache.refusals: cache.refusals > refusals + 3)
        cache.mend()
        await eventually(lambda: "was lost" in caplog.text)
    assert stale.calls == 0


async def test_large_payloads_and_inputs_reach_their_own_jobs(worker, monkeypatch):
    monkeypatch.setattr("tplqueue._worker.loader.MOST_BYTES", 10_000)
    labels = [f"{number}:" * (number * 97) for number in range(1, 30)]
    async with worker() as queue:
        runs = await queue.enqueue_many([DataJobRoot(Step(label)).after(DataJob(Step(label[1:]))) for label in labels])
        assert [await ended(run) for run in runs] == [f"{label}({label[1:]})" for label in labels]


async def test_a_large_graph_is_encoded_away_from_the_loop(worker, monkeypatch):
    threads = set()

    async def plan(payload: Orphan):
        return job("join").after(*(job("part") for _ in range(300)))

    async with worker(plan) as queue:
        serializer = type(queue.client._store.kernel.serializer())
        dumps = serializer.dumps

        def noting(self, value, kind):
            threads.update([threading.current_thread()] * (kind is Step))
            return dumps(self, value, kind)

        monkeypatch.setattr(serializer, "dumps", noting)
        await ended(await queue.enqueue(DataJobRoot(Orphan()).after(*(job("first") for _ in range(300)))))
    assert threads and threading.current_thread() not in threads
