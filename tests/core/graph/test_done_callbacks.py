from tests.core.helpers import NEVER, Tries, boom, echo, outcome
from tplqueue import Job, JobRoot


async def test_a_callback_hears_of_every_kind_of_end_before_the_runs_waiter(queue):
    ended = []
    jobs = [Job(echo), Job(boom, retry=Tries(3))]
    skipped, cancelled = JobRoot(echo, jobs), JobRoot(echo, delay=NEVER)
    for job in (*jobs, skipped, cancelled):
        job.add_done_callback(lambda job: ended.append((job.status, job.attempts)))
    await outcome(await queue.enqueue(skipped))
    run = await queue.enqueue(cancelled)
    run.cancel()
    await outcome(run)
    assert ended == [("succeeded", 1), ("failed", 3), ("skipped", 0), ("cancelled", 0)]


async def test_a_callback_added_after_the_end_is_called_at_once(queue):
    ended, root = [], JobRoot(echo)
    await (await queue.enqueue(root))
    root.add_done_callback(ended.append)
    assert ended == [root]


async def test_a_callback_that_raises_is_logged_and_harms_nothing(queue, caplog):
    root = JobRoot(echo, 1)
    root.add_done_callback(lambda job: 1 / 0)
    assert await (await queue.enqueue(root)) == 1
    assert await (await queue.enqueue(JobRoot(echo, 2))) == 2
    assert "ZeroDivisionError" in caplog.text


async def test_a_callback_may_enqueue_into_the_same_queue(queue):
    first, second = JobRoot(echo), JobRoot(echo, 2)
    first.add_done_callback(lambda job: queue.enqueue_nowait(second))
    await queue.enqueue(first)
    await queue.join()
    assert second.result() == 2
