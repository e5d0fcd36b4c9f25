from datetime import timedelta

import pytest

from tests.core.helpers import NEVER, BoomError, Tries, boom, echo, fail_until, outcome, settle
from tplqueue import (
    Job,
    JobRoot,
    JobStatus,
    Kernel,
    NoRetry,
    ParallelQueue,
    PermanentError,
    Retry,
    current_job,
    hookimpl,
)


class Policies:
    @hookimpl
    def tplqueue_retry_policies(self):
        return {"tries": Tries}


@pytest.fixture
def kernel():
    config = {"retry_policies": {"patient": {"kind": "tries", "max_attempts": 3}}}
    return Kernel([Policies()], entry_points=False, config=config)


@pytest.mark.parametrize(
    ("of_job", "of_root", "of_queue", "expected"),
    [
        (Tries(2), Tries(3), Tries(4), 2),
        (None, Tries(3), Tries(4), 3),
        (None, None, Tries(4), 4),
        (None, None, None, 1),
        (NoRetry(), Tries(3), Tries(4), 1),
    ],
)
async def test_the_nearest_policy_decides(of_job, of_root, of_queue, expected):
    attempts = []

    async def body():
        attempts.append(current_job().attempt)
        raise BoomError

    async with ParallelQueue("test", retry=of_queue) as queue:
        await queue.enqueue(JobRoot(echo, Job(body, retry=of_job), retry=of_root))
    assert attempts == list(range(1, expected + 1))


async def test_each_job_has_its_own_budget(queue):
    root = JobRoot(echo, [Job(fail_until, 3), Job(fail_until, 3)], retry=Tries(3))
    assert await (await queue.enqueue(root)) == [3, 3]


async def test_a_roots_policy_covers_a_returned_graph(queue):
    assert await (await queue.enqueue(JobRoot(lambda: Job(fail_until, 2), retry=Tries(2)))) == 2


async def test_a_policy_is_given_the_attempt_that_failed_and_its_error(queue):
    asked = []

    class Curious:
        def decide(self, attempt, error):
            asked.append((attempt, type(error)))
            return Retry(0) if attempt == 1 else None

    await outcome(await queue.enqueue(JobRoot(boom, retry=Curious())))
    assert asked == [(1, BoomError), (2, BoomError)]


@pytest.mark.parametrize("kind", [PermanentError, SystemExit])
async def test_a_permanent_error_skips_the_retries(queue, kind):
    async def body():
        raise kind(current_job().attempt)

    error = await outcome(await queue.enqueue(JobRoot(body, retry=Tries(5))))
    assert error.__cause__.args == (1,)


@pytest.mark.parametrize(
    ("immediate", "status", "running"), [(True, JobStatus.RETRYING, 1), (False, JobStatus.REQUEUED, 0)]
)
async def test_only_an_immediate_retry_keeps_its_slot(queue, immediate, status, running):
    root = JobRoot(boom, retry=Tries(2, NEVER, immediate))
    await queue.enqueue(root)
    await settle()
    assert (root.status, queue.statistics().running) == (status, running)


@pytest.mark.parametrize("immediate", [False, True])
async def test_a_retry_waits_for_its_delay(queue, immediate):
    root = JobRoot(fail_until, 2, retry=Tries(2, 0.05, immediate))
    await (await queue.enqueue(root))
    assert root.finished_at - root.enqueued_at >= timedelta(milliseconds=45)


@pytest.mark.parametrize("decide", [lambda *_: 1 / 0, lambda *_: "soon"], ids=["raises", "nonsense"])
async def test_a_broken_policy_is_logged_and_the_job_fails_with_its_own_error(queue, caplog, decide):
    policy = type("Broken", (), {"decide": decide})()
    error = await outcome(await queue.enqueue(JobRoot(boom, retry=policy)))
    assert isinstance(error.__cause__, BoomError)
    assert "ZeroDivisionError" in caplog.text or "soon" in caplog.text


@pytest.mark.parametrize("spec", ["patient", {"kind": "tries", "max_attempts": 3}])
async def test_a_policy_can_be_a_name_or_a_descriptor_at_every_level(kernel, spec):
    async with ParallelQueue("test", kernel=kernel) as queue:
        root = JobRoot(echo, Job(fail_until, 3, retry=spec))
        assert await (await queue.enqueue(root)) == 3
        assert await (await queue.enqueue(JobRoot(fail_until, 3), retry=spec)) == 3
    async with ParallelQueue("test", kernel=kernel, retry=spec) as queue:
        assert await (await queue.enqueue(JobRoot(fail_until, 3))) == 3


@pytest.mark.parametrize(
    ("spec", "culprit"),
    [
        ("hasty", "hasty"),
        ({"kind": "fibonacci"}, "fibonacci"),
        ({"max_attempts": 3}, "kind"),
        ({"kind": "tries", "max_attempts": 3, "dealy": 1}, "dealy"),
    ],
)
async def test_an_unknown_policy_is_refused_before_anything_is_enqueued(kernel, spec, culprit):
    with pytest.raises(ValueError, match=culprit):
        ParallelQueue("test", kernel=kernel, retry=spec)
    innocent = Job(echo)
    async with ParallelQueue("test", kernel=kernel) as queue:
        with pytest.raises(ValueError, match=culprit):
            await queue.enqueue(JobRoot(echo, [innocent, Job(echo, retry=spec)]))
    assert (innocent.status, innocent.queue_id) == (JobStatus.NEW, None)


async def test_an_unknown_policy_in_a_returned_graph_fails_the_job(queue):
    error = await outcome(await queue.enqueue(JobRoot(lambda: Job(echo, retry="hasty"))))
    assert "hasty" in str(error.__cause__)


def test_a_retry_is_frozen_and_counts_in_seconds():
    retry = Retry(timedelta(minutes=1))
    assert (retry.delay, retry.immediate) == (60.0, False)
    with pytest.raises(AttributeError):
        retry.delay = 1
    with pytest.raises(ValueError, match="nan"):
        Retry(float("nan"))
