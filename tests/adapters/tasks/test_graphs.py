"""A graph of tasks gives the same result in memory and in each cache."""

import asyncio
import random
from datetime import date
from decimal import Decimal

import pytest

from tests.adapters.tasks import shop
from tests.adapters.tasks.shop import Double, Receipt, alert, bill, count, describe, echo, fail, read, takings, total
from tests.stored.helpers import eventually
from tplqueue import CacheQueue, DataJob, DataJobRoot, GraphError, JobFailed, Kernel, ParallelQueue
from tplqueue_adapters.tasks import App
from tplqueue_adapters.tasks.transport import CacheTransport, overriding


@pytest.fixture(params=["memory", "sqlite", "postgres"])
async def run(request, tmp_path):
    queue = ParallelQueue("default", 4, kernel=Kernel([shop]))
    if request.param == "memory":

        async def in_memory(root):
            return await asyncio.wait_for(await queue.enqueue(root), 30)

        async with queue:
            yield in_memory
        return

    async def stored(root):
        return await (await shop.app.aenqueue(root)).aresult(30)

    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else f"sqlite:///{tmp_path}/jobs.db"
    with overriding(transport := CacheTransport(url)):
        async with CacheQueue(url, queue):
            yield stored
    transport.close()


async def test_arguments_and_results_keep_their_types(run):
    assert await run(bill.job(17, due=date(2031, 2, 3))) == Receipt(17, Decimal("9.50"), date(2031, 2, 3))
    assert await run(takings.job((bill.job(1), Receipt(2, Decimal(1), date.min), bill.job(3)))) == Decimal(20)


async def test_a_job_may_be_given_twice_and_beside_values(run):
    three = count.job("abc")
    assert await run(total.job([three, 10, three, count.job("z")], extra=three)) == 20


async def test_a_task_that_returns_a_job_fans_out(run):
    assert await run(total.job([read.job("to be or not")])) == 109


async def test_tasks_and_data_jobs_depend_on_each_other(run):
    inner = DataJob(Double(1)).after(count.job("abc"))
    assert await run(DataJobRoot(Double(0)).after(total.job([inner]))) == 16


async def test_the_values_of_a_dict_may_be_jobs(run):
    first, *_ = await run(echo.job({"z": count.job("ab"), "m": 5, "a": count.job("c")}))
    assert list(first.items()) == [("z", 2), ("m", 5), ("a", 1)]


def test_a_tuple_of_fixed_length_takes_only_jobs_or_only_values():
    @App().task
    def move(to: tuple[int, str] | None): ...

    assert len(move.job((count.job("a"), count.job("b"))).dependencies) == 2
    with pytest.raises(TypeError, match="'to' is a tuple of fixed length"):
        move.job((count.job("a"), "b"))


async def test_a_job_that_only_comes_before_is_no_argument(run):
    assert await run(total.job([count.job("ab")]).after(count.job("long one"))) == 2


async def test_every_kind_of_parameter_takes_values_and_jobs(run):
    one = count.job("a")
    assert await run(echo.job("x")) == ["x", 2, [], "none", 0, {}]
    given = echo.job(one, {"k": None}, 5, one, payload_id="p", inputs=one, first=one, other=7)
    assert await run(given) == [1, {"k": None}, [5, 1], "p", 1, {"first": 1, "other": 7}]


async def test_a_failed_argument_fails_the_run_unless_it_is_allowed_to(run):
    with pytest.raises(JobFailed, match="broken"):
        await run(total.job([fail.job("broken")]))
    jobs = [count.job("ab"), fail.job("broken")]
    assert await run(describe.job(jobs).after(*jobs, allow_failure=True)) == ["2", fail.payload_id]


async def test_a_follow_up_gets_the_failure_and_its_own_arguments(run):
    shop.alerts.clear()
    follow_up = alert.job(count.job("four")).after(count.job("unrelated"))
    with pytest.raises(JobFailed):
        await run(fail.using(on_failure=follow_up).job("broken"))
    await eventually(lambda: shop.alerts)
    [(about, error)] = shop.alerts
    assert about == 4
    assert "broken" in error


async def test_a_task_that_needs_a_failure_says_so_when_it_has_none(run):
    with pytest.raises(JobFailed, match="no failure for its parameter 'failure'"):
        await run(alert.job(1))


async def test_random_graphs_add_up_as_plain_calls_do(run):
    chance = random.Random(20)
    for _ in range(5):
        made = [(count.job("x" * size), size) for size in range(4)] + [(7, 7)]
        for _ in range(8):
            items, (extra, worth) = chance.choices(made, k=chance.randrange(5)), chance.choice(made)
            made.append((total.job([job for job, _ in items], extra), total([size for _, size in items], worth)))
        assert await run(made[-1][0]) == made[-1][1]


def test_the_options_of_a_run_are_refused_inside_a_graph():
    with pytest.raises(GraphError, match="root"):
        total.job([count.using(key="k").job("a")])


async def test_a_job_runs_in_memory_with_no_kernel():
    async with ParallelQueue("any", 2) as queue:
        job = total.job([count.job("abc")])
        assert await (await queue.enqueue(job)) == job.result() == 3
