import asyncio
import functools
import threading
from datetime import UTC, datetime

import pytest

from tests.core.helpers import echo, noop, settle
from tplqueue import FifoQueue, GraphError, Job, JobRoot, JobStatus, ParallelQueue


async def test_job_arguments_are_replaced_by_their_results(queue):
    root = JobRoot(lambda *args: args, Job(echo, 1), "plain", Job(len, Job(echo, "abc")))
    assert await (await queue.enqueue(root)) == (1, "plain", 3)


@pytest.mark.parametrize("kind", [list, tuple])
async def test_a_sequence_of_jobs_is_replaced_by_their_results(queue, kind):
    root = JobRoot(echo, kind(Job(echo, n) for n in range(3)))
    assert await (await queue.enqueue(root)) == kind([0, 1, 2])


async def test_a_list_without_jobs_is_passed_as_it_is(queue):
    values = [1, 2]
    assert await (await queue.enqueue(JobRoot(echo, values))) is values


async def test_a_job_given_twice_runs_once_and_fills_both_places(queue):
    calls = []
    job = Job(lambda: calls.append(1) or 7)
    root = JobRoot(lambda *args: args, job, job, [job]).after(job)
    assert await (await queue.enqueue(root)) == (7, 7, [7])
    assert calls == [1]


async def test_keyword_arguments_go_through_partial(queue):
    root = JobRoot(functools.partial(int, base=2), Job(functools.partial(echo, value="101")))
    assert await (await queue.enqueue(root)) == 5


async def test_an_awaitable_returned_by_a_plain_callable_is_awaited(queue):
    assert await (await queue.enqueue(JobRoot(lambda: echo(5)))) == 5


async def test_an_object_with_an_async_call_method_is_a_job_body(queue):
    class Body:
        async def __call__(self):
            return 5

    assert await (await queue.enqueue(JobRoot(Body()))) == 5


async def test_plain_functions_run_on_a_thread_and_coroutines_on_the_loop(queue):
    async def on_loop():
        return threading.get_ident()

    assert await (await queue.enqueue(on_loop)) == threading.get_ident()
    assert await (await queue.enqueue(threading.get_ident)) != threading.get_ident()


async def test_after_orders_without_passing_a_result(queue, gate):
    root = JobRoot(lambda *args: args).after(Job(gate.hold, "ignored"))
    run = await queue.enqueue(root)
    await gate.reached()
    await settle()
    assert root.started_at is None
    gate.open()
    assert await run == ()


def test_after_returns_the_job_and_then_returns_the_next():
    a, b, c = Job(noop), Job(noop), Job(noop)
    assert b.after(a) is b
    assert b.then(c) is c
    assert [list(job.dependencies) for job in (a, b, c)] == [[], [a], [b]]


def test_a_new_job_has_a_name_and_an_id_and_nothing_else():
    job = Job(noop)
    assert (job.name, job.status) == ("noop", JobStatus.NEW)
    assert Job(noop, name="mine").name == "mine"
    assert isinstance(job.id, str)
    assert job.id == job.id != Job(noop).id
    assert [job.queue_id, job.enqueued_at, job.started_at, job.finished_at] == [None] * 4
    with pytest.raises(asyncio.InvalidStateError):
        job.result()


@pytest.mark.parametrize(
    "attribute",
    ["id", "name", "status", "dependencies", "queue_id", "enqueued_at", "started_at", "finished_at"],
)
def test_job_attributes_are_read_only(attribute):
    with pytest.raises(AttributeError):
        setattr(Job(noop), attribute, None)


async def test_a_finished_job_tells_its_owner_times_and_result(queue):
    before = datetime.now(UTC)
    job = Job(echo, 3)
    root = JobRoot(echo, job)
    run = await queue.enqueue(root)
    await run
    assert (job.status, job.queue_id, job.result()) == (JobStatus.SUCCEEDED, queue.id, 3)
    assert before <= job.enqueued_at <= job.started_at <= job.finished_at <= root.started_at
    assert (run.id, run.status) == (root.id, JobStatus.SUCCEEDED)


def test_a_body_that_is_not_callable_is_refused():
    with pytest.raises(TypeError, match="42"):
        Job(42)


def test_a_blank_job_name_is_refused():
    with pytest.raises(ValueError, match="name"):
        Job(noop, name=" ")


async def test_only_a_root_is_enqueued(queue):
    job = Job(noop)
    with pytest.raises(GraphError, match="only a root"):
        await queue.enqueue(job)
    assert job.queue_id is None


@pytest.mark.parametrize(
    "link",
    [
        lambda root: Job(noop, root),
        lambda root: Job(noop, [root]),
        lambda root: Job(noop).after(root),
        lambda root: root.then(Job(noop)),
    ],
    ids=["argument", "list", "after", "then"],
)
def test_a_plain_job_cannot_depend_on_a_root(link):
    with pytest.raises(GraphError):
        link(JobRoot(noop))


def test_a_refused_after_adds_none_of_its_jobs():
    job = Job(noop)
    with pytest.raises(GraphError):
        job.after(Job(noop), JobRoot(noop))
    assert not job.dependencies


async def test_a_root_can_depend_on_a_root(queue):
    assert await (await queue.enqueue(JobRoot(echo, JobRoot(echo, 1)))) == 1


async def test_an_inner_root_cannot_ask_for_another_lane(queue):
    with pytest.raises(GraphError, match="lane"):
        await queue.enqueue(JobRoot(echo, JobRoot(echo, lane="a"), lane="b"))


async def test_an_enqueued_job_takes_no_new_dependency(queue):
    queue.pause()
    job = Job(noop)
    root = JobRoot(noop, job)
    await queue.enqueue(root)
    for enqueued in (job, root):
        with pytest.raises(GraphError):
            enqueued.after(Job(noop))


async def test_a_cycle_is_refused_with_its_path_and_changes_nothing(queue):
    a, b, c, bystander = (Job(noop, name=name) for name in ("alpha", "beta", "gamma", "bystander"))
    root = JobRoot(noop).after(bystander, a)
    a.after(b.after(c.after(a)))
    with pytest.raises(GraphError, match=r"alpha.*(beta.*gamma|gamma.*beta).*alpha"):
        await queue.enqueue(root)
    assert {(job.status, job.queue_id) for job in (a, bystander, root)} == {(JobStatus.NEW, None)}
    assert queue.statistics().runs == 0
    assert await (await queue.enqueue(JobRoot(echo, bystander))) is None


async def test_a_job_cannot_depend_on_itself(queue):
    async def attempt():
        job = Job(noop, name="selfish")
        await queue.enqueue(JobRoot(noop).after(job.after(job)))

    with pytest.raises(GraphError, match="selfish"):
        await attempt()


async def test_expansion_is_depth_first_with_dependencies_first():
    order = []

    def step(name):
        return Job(order.append, name)

    left = step("left").after(step("left 1"), step("left 2"))
    right = step("right").after(step("right 1"))
    async with FifoQueue("one") as queue:
        await queue.enqueue(JobRoot(order.append, "root").after(left, right))
    assert order == ["left 1", "left 2", "left", "right 1", "right", "root"]


async def test_the_jobs_below_a_diamond_start_once_each(queue):
    starts = []
    a, b, c, d = (Job(starts.append, name) for name in "ABCD")
    d.after(b.after(a), c.after(a))
    await (await queue.enqueue(JobRoot(starts.append, "E").after(d)))
    assert "".join(starts) in {"ABCDE", "ACBDE"}


async def test_stacked_diamonds_are_not_walked_once_per_path():
    job = Job(echo)
    for _ in range(100):
        job = Job(echo).after(Job(echo).after(job), Job(echo).after(job))
    async with ParallelQueue("diamonds") as queue:
        await queue.enqueue(JobRoot(echo, job))
    assert queue.statistics().succeeded == 302
