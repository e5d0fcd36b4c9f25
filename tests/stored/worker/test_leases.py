"""Workers that go silent. A test cuts their line, and another worker's clock races to the end of the lease."""

from tests.core.helpers import NEVER, Gate
from tests.stored.helpers import (
    Orphan,
    Step,
    dying_worker,
    ended,
    eventually,
    job,
    let_leases_run_out,
    root,
    statuses,
    tries,
    worker_on,
)
from tplqueue import JobStatus


async def test_a_live_worker_keeps_moving_the_end_of_its_lease(line, app):
    cache, ends, gate = line(), [], app.gate("long")
    cache.after_commit = lambda rows: ends.extend(row.due_at for row in rows if row.stage == "leased")
    async with worker_on(cache, app.step, lease=0.3) as queue:
        run = await queue.enqueue(Step("long"))
        await eventually(lambda: gate.calls and ends[-1] > ends[0] + 0.3)
        gate.open()
        assert await ended(run) == "long"
    assert app.calls == ["long"]


async def test_a_lost_lease_costs_no_attempt(worker, line, app, client):
    gate, run_id = app.gate("a"), client.enqueue(root("b").after(job("a")))
    async with dying_worker(line, client, app.step):
        await gate.reached()
    gate.open()
    async with worker() as queue:
        assert await ended(await queue.get(run_id)) == "b(a)"
    assert app.attempts["a"] == [1, 1]


async def test_a_worker_whose_job_was_reclaimed_changes_nothing_and_cancels_its_copies(
    worker, line, app, client, recorder, caplog
):
    cache, gates = line(), {"returns": Gate(), "runs on": Gate()}

    async def stale(payload: Step):
        return await gates[payload.label].hold("stale")

    run_ids = client.enqueue_many(map(Step, gates))
    async with worker_on(cache, stale) as old:
        old.subscribe(recorder)
        for gate in gates.values():
            await gate.reached()
        cache.cut()
        gates["returns"].open()
        await let_leases_run_out(line(), client)
        async with worker() as new:
            await new.join()
        cache.mend()
        await eventually(lambda: gates["runs on"].interrupted)
    assert [client.result(run_id) for run_id in run_ids] == ["returns", "runs on"]
    assert not [event for event in recorder.events if event.status.finished]
    assert "was lost to another worker" in caplog.text


async def test_a_lease_that_is_long_overdue_holds_until_others_have_given_notice(line, app, client):
    holder, other, gate = line(), line(), app.gate("a")
    run_id = client.enqueue(Step("a"))
    async with worker_on(holder, app.step):
        await gate.reached()
        holder.cut()
        gate.open()
        other.ahead = NEVER  # as after an outage of that length
        async with worker_on(other, app.step) as queue:
            assert await ended(await queue.enqueue(Step("b"))) == "b"
            holder.mend()
            assert await ended(await queue.get(run_id)) == "a"
    assert app.calls == ["a", "b"]


async def test_a_job_that_kills_its_workers_is_given_up_and_its_neighbour_is_not(worker, line, app, client):
    killer_gate, neighbour_gate = app.gate("killer"), app.gate("neighbour")
    killer, neighbour = client.enqueue_many([root("killer", retry=tries(9)), root("neighbour")])
    for deaths in (1, 2):
        async with dying_worker(line, client, app.step):
            await eventually(lambda deaths=deaths: killer_gate.calls == neighbour_gate.calls == deaths)
    for deaths in (3, 4, 5):
        assert client.dead_letters() == []
        async with dying_worker(line, client, app.step):
            await eventually(lambda deaths=deaths: killer_gate.calls == deaths)
            assert client.statistics().running == 1
    (letter,) = client.dead_letters()
    assert (letter.id, neighbour_gate.calls) == (killer, 2)
    assert "died or froze 3 times" in str(letter.errors[0].error)
    neighbour_gate.open()
    killer_gate.open()
    async with worker() as queue:
        assert await ended(await queue.get(neighbour)) == "neighbour"
        client.retry(killer)
        assert await ended(await queue.get(killer)) == "killer"
    assert {*app.attempts["killer"], *app.attempts["neighbour"]} == {1}


async def test_a_lease_that_is_lost_before_its_job_starts_is_no_loss_alone(line, app, client):
    gate = app.gate("a")
    client.enqueue(Step("a"))
    for deaths in (1, 2):
        async with dying_worker(line, client, app.step):
            await eventually(lambda deaths=deaths: gate.calls == deaths)
    cache = line()

    def lose_the_answer(rows):
        if any(row.alone for row in rows):
            cache.cut()
            raise cache.error

    cache.after_commit = lose_the_answer
    async with worker_on(cache, app.step) as queue:
        for is_last in (False, False, True):
            await eventually(lambda: cache.error)
            await let_leases_run_out(line(), client)
            assert client.dead_letters() == []
            if is_last:
                queue.pause()
            cache.mend()
    for deaths in (3, 4, 5):
        assert (gate.calls, client.dead_letters()) == (deaths - 1, [])
        async with dying_worker(line, client, app.step):
            await eventually(lambda deaths=deaths: gate.calls == deaths)
    assert len(client.dead_letters()) == 1


async def test_a_suspect_that_only_waited_on_a_dead_worker_is_not_blamed(line, app, client):
    gate, busy = app.gate("suspect"), Gate()

    async def occupy(payload: Orphan):
        await busy.hold()

    client.enqueue(Step("suspect"))
    for deaths in (1, 2):
        async with dying_worker(line, client, app.step):
            await eventually(lambda deaths=deaths: gate.calls == deaths)
    for deaths in (1, 2, 3):
        neighbour = client.enqueue(Orphan(), priority=1)
        async with dying_worker(line, client, app.step, occupy):
            await eventually(lambda deaths=deaths: busy.calls == deaths and client.statistics().running == 2)
        client.cancel(neighbour)
    assert (gate.calls, client.dead_letters()) == (2, [])


async def test_a_suspect_waits_until_its_worker_runs_nothing_else(worker, line, app, client):
    gate, busy = app.gate("suspect"), Gate()

    async def occupy(payload: Orphan):
        await busy.hold()

    suspect = client.enqueue(Step("suspect"))
    for deaths in (1, 2):
        async with dying_worker(line, client, app.step):
            await eventually(lambda deaths=deaths: gate.calls == deaths)
    gate.open()
    client.enqueue(Orphan(), priority=1)
    async with worker(occupy) as queue:
        await busy.reached()
        await eventually(lambda: client.statistics().running == 2)
        assert gate.calls == 2
        busy.open()
        assert await ended(await queue.get(suspect)) == "suspect"


async def test_a_cancelled_run_ends_when_its_dead_workers_lease_does(line, app, client):
    gate, run_id = app.gate("a"), client.enqueue(root("b").after(job("a")))
    cache = line()
    async with worker_on(cache, app.step):
        await gate.reached()
        cache.cut()
        client.cancel(run_id)
        await let_leases_run_out(line(), client)
        assert statuses(client, run_id) == dict.fromkeys("ab", JobStatus.CANCELLED)
        cache.mend()


async def test_a_stale_outcome_is_refused_while_the_new_holder_still_runs(worker, line, app, client, caplog):
    cache, old_gate, new_gate = line(), Gate(), app.gate("a")

    async def stale(payload: Step):
        return await old_gate.hold("stale")

    run_id = client.enqueue(Step("a"))
    async with worker_on(cache, stale):
        await old_gate.reached()
        cache.cut()
        old_gate.open()
        await let_leases_run_out(line(), client)
        async with worker() as new:
            await new_gate.reached()
            cache.mend()
            await eventually(lambda: "was lost to another worker" in caplog.text)
            new_gate.open()
            assert await ended(await new.get(run_id)) == "a"
