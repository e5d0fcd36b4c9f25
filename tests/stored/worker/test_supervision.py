"""What a worker offers to a supervisor, and what it does about stuck jobs without one."""

import pytest

from tests.core.helpers import BoomError, ThreadGate
from tests.stored.helpers import Orphan, Step, ended, eventually, root, tries, worker_on
from tplqueue import JobStatus, PermanentError, WorkerLeases


class Log:
    def __init__(self):
        self.calls, self.excuses = [], False

    def started(self, job_id, name, timeout):
        self.calls.append(("started", name, timeout))

    def called_off(self, job_id):
        self.calls.append("called off")

    def ended(self, job_id):
        self.calls.append("ended")

    def excuses_failures(self):
        return self.excuses


async def test_a_monitor_hears_of_each_attempt(worker, app):
    log, gate = Log(), app.gate("b")
    async with worker(monitor=log) as queue:
        await ended(await queue.enqueue(root("a", fails=1, retry=tries(2), timeout=9)))
        run = await queue.enqueue(root("b"))
        await gate.reached()
        run.cancel()
        await ended(run)
    assert log.calls == [*[("started", "a", 9), "ended"] * 2, ("started", "b", None), "called off", "ended"]


@pytest.mark.parametrize("retry", [None, {"kind": "split"}])
@pytest.mark.parametrize(("error", "attempts"), [(BoomError, 0), (PermanentError, 1)])
async def test_an_excused_failure_is_not_charged_unless_the_job_gave_up(worker, client, retry, error, attempts):
    log = Log()

    async def fail(payload: Orphan):
        log.excuses = True
        queue.pause()
        raise error

    async with worker(fail, monitor=log) as queue:
        run = await queue.enqueue(Orphan(), retry=retry)
        await eventually(lambda: "ended" in log.calls and not client.statistics().running)
    assert client.jobs(run.id)[0].attempts == attempts


async def test_a_dead_workers_jobs_are_freed_with_the_blame_that_each_has_earned(worker, line, app, client):
    cache, gates = line(), [app.gate(name) for name in ("killer", "hung", "healthy")]
    killer, hung, healthy = client.enqueue_many([root("killer"), root("hung"), root("healthy")])
    async with worker_on(cache, app.step) as dead:
        for gate in gates:
            await gate.reached()
        cache.cut()
        assert WorkerLeases(client, "another").release("never") == 0
        assert WorkerLeases(client, dead.id).release("SIGSEGV", lost={killer}, timed_out={hung: "too slow"}) == 3
        assert (client.statistics().workers, client.jobs(healthy)[0].error) == ((), None)
        assert str(client.jobs(killer)[0].error.error) == "ChildProcessError: SIGSEGV"
        dead.pause()
        cache.mend()
    for gate in gates:
        gate.open()
    async with worker() as queue:
        await queue.join()
    assert [client.result(killer), client.result(healthy)] == ["killer", "healthy"]
    assert (str(client.info(hung).errors[0].error), app.calls.count("hung")) == ("TimeoutError: too slow", 1)


async def test_a_supervisor_keeps_a_silent_workers_leases_and_learns_of_cancels(line, app, client):
    cache, later, gate = line(), line(), app.gate("a")
    run_id = client.enqueue(Step("a"))
    async with worker_on(cache, app.step) as silent:
        await gate.reached()
        cache.cut()
        renewed, later.ahead = [], 1000
        later.after_commit = renewed.extend
        leases = WorkerLeases(type(client)(later), silent.id)
        assert leases.renew() == set()
        assert renewed[0].due_at > client.now().timestamp() + 1000
        client.cancel(run_id)
        assert leases.renew() == {run_id}
        cache.mend()


async def test_a_job_that_has_timed_out_shows_as_stuck_and_is_charged_though_it_is_handed_back(
    worker, client, monkeypatch
):
    monkeypatch.setattr("tplqueue._worker.job_source._STUCK_AFTER", 0)
    monkeypatch.setattr("tplqueue._worker.lifecycle.WIND_DOWN", 0.01)
    gate, calls = ThreadGate(), []

    def hang(payload: Orphan):
        calls.append(1)
        gate.hold()

    run_id = client.enqueue(Orphan(), timeout=0.01)
    async with worker(hang):
        await eventually(lambda: [each.stuck for each in client.statistics().workers] == [(run_id,)])
    gate.open()
    async with worker(hang) as queue:
        assert "timed out after 0.01 s" in str(await ended(await queue.get(run_id)))
    assert calls == [1]


async def test_a_paused_worker_stays_listed_as_paused_but_one_that_only_produces_is_not_listed(worker, client):
    def listed():
        return [(each.id, each.paused) for each in client.statistics().workers]

    async with worker(paused=True), worker() as queue:
        await eventually(lambda: listed() == [(queue.id, False)])
        queue.pause()
        await eventually(lambda: listed() == [(queue.id, True)])
        queue.resume()
        await eventually(lambda: listed() == [(queue.id, False)])


@pytest.mark.parametrize("options", [{"only": ["test.s*"]}, {"skip": ["*orphan*"]}])
async def test_a_worker_takes_only_the_payload_ids_that_match_and_needs_no_others_services(worker, client, options):
    async def other(payload: Orphan, missing: Log):
        pass

    left = client.enqueue(Orphan())
    async with worker(other, **options) as queue:
        assert await ended(await queue.enqueue(Step("a"))) == "a"
        await eventually(lambda: client.statistics().workers)
        assert client.statistics().unhandled == {Orphan.payload_id: 1}
    assert client.info(left).status is JobStatus.STORED
