"""Finding any run, in pages."""

import enum
import random
from datetime import datetime, timedelta

import numpy as np
import pytest

from tests.core.helpers import NEVER
from tests.stored.helpers import Orphan, Step, ended, eventually, job, root
from tplqueue import Client


def pages(client, size, **options):
    page = client.find(size, **options)
    runs = list(page.runs)
    while page.next is not None:
        page = client.find(size, after=page.next, **options)
        assert page.runs
        runs += page.runs
    return runs


async def test_every_filter_agrees_with_a_plain_sieve(worker, client, app):
    rng, gate = random.Random(19), app.gate("busy")
    async with worker() as queue:
        for number in range(60):
            payload = rng.choice([Step("a"), Step("a"), Step("a", fails=1), Orphan()])
            options = {name: rng.choice([None, "x", "y"]) for name in ("name", "group")}
            options |= rng.choice([{}, {"delay": NEVER}, {"key": f"k{number}"}, {"lane": "x"}])
            run = await queue.enqueue(payload, **options)
            if rng.random() < 0.2:
                client.cancel(run.id)
        await queue.enqueue_many([Step("busy")] * 2, group="x")
        await eventually(lambda: gate.calls == 2 and client.statistics().ready_by_payload.keys() <= {Orphan.payload_id})
        queue.pause()
        await eventually(lambda: client.statistics().running == 2)
        everything = pages(client, 7)
        assert len({run.id for run in everything}) == 62
        assert [run.enqueued_at for run in everything] == sorted((run.enqueued_at for run in everything), reverse=True)
        assert {run.state for run in everything} == {"running", "waiting", "succeeded", "failed", "cancelled"}
        for _ in range(60):
            fields = rng.sample(["state", "payload_id", "name", "key", "lane", "group", "cause"], rng.randint(1, 3))
            where = {name: value for name in fields if (value := getattr(rng.choice(everything), name))}
            expected = [run.id for run in everything if all(getattr(run, name) == where[name] for name in where)]
            assert [run.id for run in pages(client, 4, **where)] == expected, where
            assert [run.id for run in pages(client, 4, oldest_first=True, **where)] == expected[::-1], where
            assert client.count(**where) == len(expected), where


def test_since_is_inclusive_and_until_is_not(client):
    ids = [client.enqueue(Step("a")) for _ in range(20)]
    for place, run_id in enumerate(ids):
        time = client.info(run_id).enqueued_at
        assert (client.count(until=time), client.count(since=time)) == (place, 20 - place)
    assert not client.count(since=client.now() + timedelta(days=1))


def test_a_list_can_span_queues(cache_url, client):
    with Client(cache_url, "other") as other:
        ids = [each.enqueue(Step("a")) for each in (client, other) * 3]
    assert [run.id for run in pages(client, 2, queues=client.queues())] == ids[::-1]
    assert client.count() == 3


def test_runs_behind_others_in_a_lane_are_listed(client):
    ids = client.enqueue_many([Step("a")] * 3, lane="x")
    assert [(run.id, run.wait.behind) for run in client.runs("waiting")] == [
        (ids[0], None),
        *((i, ids[0]) for i in ids[1:]),
    ]


async def test_one_search_takes_an_id_its_prefix_a_key_or_a_lane(queue, cache_url, client):
    wide = await queue.enqueue(root("wide").after(job("a"), job("b")), key="order 17")
    await ended(wide)
    with Client(cache_url, "other") as other:
        in_lane = other.enqueue_many([Step("a")] * 2, lane="50%_'\\")
    for text in (wide.id, f" {wide.id.upper()} ", wide.id[:20], "order 17", "order 17 "):
        assert [run.id for run in client.search(text)] == [wide.id]
    assert [run.id for run in client.search("50%_'\\")] == in_lane
    assert len(client.search(wide.id[:4])) > 1
    for text in ("", "order", "%", "\0", "\ud800", "x" * 100_000):
        assert client.search(text) == []


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ({"kee": "a"}, "did you mean 'key'"),
        ({"key": 17}, "key must be a string"),
        ({"state": "dead"}, "unknown state"),
        ({"since": datetime.fromisoformat("2030-01-01")}, "time zone"),
        ({"after": "1; DROP"}, "the page before"),
    ],
)
def test_a_bad_filter_is_refused(client, where, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        client.find(**where)


def test_a_key_that_is_also_the_start_of_many_ids_is_found_first(client):
    others = client.enqueue_many([Step("a")] * 3)
    digits = others[1][:4]  # ids begin with their time, so those of a few days share these
    meant = client.enqueue(Step("a"), key=digits)
    assert client.search(digits, 2)[0].id == meant
    client.enqueue(Step("a"), key=meant)
    assert client.search(meant, 1)[0].id == meant


def test_stand_ins_find_what_plain_values_find(client):
    words = enum.Enum("Words", {"KEY": "order-17", "STATE": "waiting"}, type=str)
    run_id = client.enqueue(Step("a"), key=words.KEY)
    assert [run.id for run in client.search(words.KEY)] == [run.id for run in client.runs(words.STATE)] == [run_id]
    assert client.data(run_id, np.arange(1)) == client.data(run_id, [0]) != []
