"""What a cache queue's observers see."""

from collections import Counter

from tests.core.helpers import BoomError
from tests.stored.helpers import Orphan, Step, ended, job, root, tries
from tplqueue import JobStatus, Progress, current_job


def story(recorder, name):
    return " ".join(event.status for event in recorder.events if event.name == name)


async def test_events_follow_a_job_from_storing_to_its_end(queue, recorder):
    queue.subscribe(recorder)
    immediate = {"kind": "split", "max_attempts": 2, "immediate_delay": 0}
    graph = root("r").after(job("delayed", 1, retry=tries(2)), job("immediate", 1, retry=immediate))
    await ended(await queue.enqueue(graph))
    await queue.aclose()
    assert story(recorder, "r") == "stored enqueued running succeeded"
    assert story(recorder, "delayed") == "stored enqueued running requeued enqueued running succeeded"
    assert story(recorder, "immediate") == "stored enqueued running retrying running succeeded"
    assert {(event.root_id, event.queue_id, event.queue) for event in recorder.events} == {
        (graph.id, queue.id, "default")
    }
    requeued = next(event for event in recorder.events if event.status is JobStatus.REQUEUED)
    assert (requeued.attempt, type(requeued.error), requeued.is_root) == (1, BoomError, False)
    last = recorder.events[-1]
    assert (last.job_id, last.is_root, last.attempt, last.duration > 0) == (graph.id, True, 1, True)


async def test_every_job_of_a_failed_run_ends_once_and_the_root_last(queue, app, recorder):
    queue.subscribe(recorder)
    app.returns["list"] = lambda: job("sum").after(job("good"), job("bad", fails=1))
    await ended(await queue.enqueue(root("r").after(job("list"))))
    await queue.aclose()
    endings = [(event.name, event.status) for event in recorder.events if event.status.finished]
    assert sorted(endings[:2]) == [("bad", "failed"), ("good", "succeeded")]
    assert endings[2:] == [("sum", "skipped"), ("list", "skipped"), ("r", "skipped")]
    assert story(recorder, "sum") == "stored skipped"


async def test_an_ending_is_published_only_once_it_is_committed(queue, client):
    seen = []
    queue.subscribe(lambda event: event.status.finished and seen.append(client.info(event.root_id).status))
    await queue.enqueue_many([Step("a")] * 10)
    await queue.join()
    await queue.aclose()
    assert seen == [JobStatus.SUCCEEDED] * 10


async def test_each_process_publishes_its_own_part(worker, queue, recorder):
    produced = []
    queue.subscribe(recorder)
    async with worker(paused=True) as producer:
        producer.subscribe(lambda event: produced.append(event.status))
        await ended(await producer.enqueue(root("a"), key="k"))
        await producer.enqueue(root("not stored"), key="k")
    await queue.aclose()
    assert (produced, story(recorder, "a")) == ([JobStatus.STORED], "enqueued running succeeded")


async def test_a_cancel_through_the_queues_client_is_published(worker, recorder):
    async with worker(paused=True) as queue:
        queue.subscribe(recorder)
        queue.client.cancel((await queue.enqueue(root("b").after(job("a")))).id)
    assert [f"{event.name} {event.status}" for event in recorder.events[2:]] == ["a cancelled", "b cancelled"]


async def test_a_job_that_is_handed_back_has_not_ended(queue, app, recorder):
    queue.subscribe(recorder)
    gate = app.gate("a")
    await queue.enqueue(root("a"))
    await gate.reached()
    await queue.aclose()
    assert story(recorder, "a") == "stored enqueued running requeued"


async def test_every_progress_report_is_an_event(worker, recorder):
    def count(payload: Orphan):
        for done in range(3):
            current_job().progress(done, 3)

    async with worker(count) as queue:
        queue.subscribe(recorder)
        await ended(await queue.enqueue(Orphan()))
    assert [event.progress for event in recorder.events if event.progress] == [Progress(done, 3) for done in range(3)]


async def test_an_observer_that_raises_costs_no_acknowledgement(queue, recorder, client):
    queue.subscribe(lambda event: 1 / 0)
    queue.subscribe(recorder)
    await queue.enqueue_many([Step("a")] * 5)
    await queue.join()
    await queue.aclose()
    assert client.statistics().succeeded == Counter(event.status for event in recorder.events)["succeeded"] == 5


async def test_a_failure_is_in_the_events_of_the_jobs_that_it_ends(queue, app, recorder):
    queue.subscribe(recorder)
    app.returns["replaced"] = lambda: job("bad", fails=1)
    error = await ended(await queue.enqueue(root("r").after(job("replaced"))))
    await queue.aclose()
    endings = [(event.name, event.status, event.error) for event in recorder.events if event.status.finished]
    cause = error.__cause__
    assert endings == [("bad", "failed", cause), ("replaced", "failed", cause), ("r", "skipped", cause)]
