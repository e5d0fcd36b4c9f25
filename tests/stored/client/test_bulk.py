"""Dead letters by cause, and acting on all that a filter matches."""

import attrs
import pytest

from tests.core.helpers import NEVER
from tests.stored.helpers import Orphan, Step, ended, eventually, job, root
from tplqueue import Client, DataJobRoot, LetterGroup
from tplqueue.contracts import Stage, cause_of


@pytest.mark.parametrize(
    ("summary", "cause"),
    [
        ("ValueError: order 17 has no line 3", "ValueError: order … has no line …"),
        ("OSError: [Errno 2] No such file: '/a/b.pdf'", "OSError: [Errno 2] No such file: …"),
        ("Refused: HTTP 503 from https://a.example/7\nbody", "Refused: HTTP 503 from …:…"),
        ("S3Error: no mailbox a@b.example", "S3Error: no mailbox …"),
        ("TimeoutError: job 'Ann Lee.pdf' timed out after 0.5 s", "TimeoutError: job timed out after 0.5 s"),
        (f"TimeoutError: job {'a' * 300!r} timed out after 10 s", "TimeoutError: job timed out after 10 s"),
        ("ReadTimeout: timed out after 3.0172 s", "ReadTimeout: timed out after … s"),
        ("KeyError: 'email'", "KeyError: 'email'"),
    ],
)
def test_a_cause_leaves_out_what_is_particular_to_one_case(summary, cause):
    assert cause_of(summary) == cause.replace("…:…", "…")


@pytest.fixture
async def letters(worker, app):
    """Three letters of one cause in a lane, two of another, and a success."""
    labels = ["late 1", "late 2", "late 3"]
    app.broken.update([*labels, "odd"])
    async with worker() as queue:
        await queue.enqueue_many([Step(labels[0]), root("top").after(job(labels[1])), Step(labels[2])], lane="x")
        await queue.enqueue_many([Step("odd"), root("odd", key="k"), Step("fine")])
        await queue.join()
    app.broken.clear()
    app.calls.clear()


@pytest.mark.usefixtures("letters")
async def test_one_kind_is_retried_in_its_lanes_order_and_the_other_dropped(worker, client, app):
    late, odd = groups = client.dead_letter_groups()
    assert groups == [
        LetterGroup("default", Step.payload_id, "BoomError: late …", 3),
        LetterGroup("default", Step.payload_id, "BoomError: odd", 2),
    ]
    assert (client.retry_all(cause=late.cause), client.dead_letter_groups()) == (3, [odd])
    assert client.drop_all() == 2
    async with worker() as queue:
        await queue.join()
    assert app.calls == ["late 1", "late 2", "top", "late 3"]
    assert (client.count(), client.count(state="succeeded")) == (4, 4)
    assert client.info(client.enqueue(Step("again"), key="k")).state == "waiting"


async def test_more_letters_than_a_batch_keep_their_order(worker, client, app, monkeypatch):
    monkeypatch.setattr("tplqueue._client.bulk._JOBS_A_BATCH", 4)
    monkeypatch.setattr("tplqueue._client.bulk._PAGE", 5)
    app.broken.update(labels := [str(number) for number in range(23)])
    async with worker() as queue:
        roots = list(map(root, labels))
        assert len({each.id for each in reversed(roots)}) == 23  # so the ids run against the order
        await queue.enqueue_many(roots, lane="x")
        await queue.join()
        app.broken.clear()
        assert client.retry_all(lane="x") == 23
        await queue.join()
    assert app.calls == labels * 2


async def test_of_two_dead_singletons_one_is_retried(worker, client):
    async with worker() as queue:
        for _ in range(2):
            await queue.enqueue(Step("a", 9), key="k", key_until="finished")
            await queue.join()
    assert (client.retry_all(), client.count(state="failed")) == (1, 1)


async def test_cancel_and_wake_take_only_what_matches(queue, client, app):
    await queue.enqueue_many([Step("a"), Step("b")], group="woken", delay=NEVER)
    await queue.enqueue_many([Orphan(), Step("behind"), root("top").after(job("part"))], lane="x")
    assert client.cancel_all(lane="x") == 3
    assert client.wake_all(group="woken") == 2
    await queue.join()
    assert sorted(app.calls) == ["a", "b"]
    assert client.cancel_all() == 0


def test_an_action_that_does_not_suit_the_state_is_refused(client):
    with pytest.raises(ValueError, match="only failed runs can be dropped"):
        client.drop_all(state="succeeded")
    with pytest.raises(ValueError, match="only unfinished runs can be cancelled"):
        client.cancel_all(state="failed")


def change(cache, run_id, **fields):
    with cache.transaction() as transaction:
        transaction.save([attrs.evolve(transaction.get([(run_id, 0)], lock=True)[0], **fields)])


async def test_a_cancel_lets_no_run_of_a_lane_through_though_one_was_retried(queue, line, app, monkeypatch):
    monkeypatch.setattr("tplqueue._client.bulk._JOBS_A_BATCH", 1)
    await queue.enqueue(Step("retried", 9), lane="x")
    await queue.join()
    await queue.enqueue(Orphan(), lane="x")
    client = Client(cache := line())
    await eventually(lambda: client.statistics().ready)
    client.retry_all()
    stages = []
    cache.after_commit = lambda rows: stages.extend(row.stage for row in rows)
    assert client.cancel_all() == 2
    assert Stage.READY not in stages


def test_a_letter_that_has_failed_anew_for_another_cause_is_not_dropped(line, monkeypatch):
    monkeypatch.setattr("tplqueue._client.bulk._JOBS_A_BATCH", 1)
    client, other = Client(cache := line()), line()
    ids = client.enqueue_many([Step("a"), Step("b")])
    for run_id in ids:
        change(other, run_id, stage=Stage.FAILED, due_at=1.0, finished_at=1.0, cause="Harmless")
    cache.on_call = lambda: Client(other).count() == 1 and change(other, ids[1], cause="Grave")
    assert client.drop_all(cause="Harmless") == 1


async def test_a_group_counts_runs_that_have_a_name_with_those_that_go_by_it(queue, client):
    await queue.enqueue_many([Step("a", 9), DataJobRoot(Step("a", 9), name=Step.payload_id)])
    await queue.join()
    assert [group.count for group in client.dead_letter_groups(name=Step.payload_id)] == [2]


def test_only_a_dead_letter_is_found_by_its_cause(line):
    client = Client(cache := line())
    change(cache, client.enqueue(Step("a")), cause="E")  # as when one of a root's dependencies has failed
    assert (client.find(cause="E").runs, client.count(cause="E"), client.cancel_all(cause="E")) == ((), 0, 0)


async def test_a_drop_spares_a_letter_that_died_after_it_was_counted(queue, client):
    late = await queue.enqueue(Step("late", 1), delay=NEVER)
    await ended(await queue.enqueue(Step("early", 1)))
    counted_at = client.now()
    late.wake()
    await ended(late)
    assert client.drop_all(as_of=counted_at) == 1
    assert [letter.id for letter in client.dead_letters()] == [late.id]
