"""The boxes and arrows that stand for a run."""

import functools
import random
from collections import Counter
from typing import ClassVar

import attrs
import pytest

from tests.stored.helpers import App, Orphan, Step, eventually, job, root, worker_on
from tplqueue import Client, DataJob, DataJobRoot, Kernel
from tplqueue_adapters.dashboard._graph import draw


@attrs.frozen
class Split:
    payload_id: ClassVar[str] = "split"


@attrs.frozen
class Merge:
    payload_id: ClassVar[str] = "merge"


def drawn(client, run_id):
    return draw(client.info(run_id), client.jobs(run_id, outline=True))


def shape(boxes):
    """Each box as its rank, payload id and size, and the payload ids of its inputs."""
    ids = {box["key"]: box["payload_id"] for box in boxes}
    return sorted(
        (box["rank"], box["payload_id"], sum(box["counts"].values()), sorted(ids[key] for key in box["inputs"]))
        for box in boxes
    )


@pytest.mark.parametrize("width", [6, 1_200])
def test_a_fan_out_is_one_box_that_counts_all_its_jobs_and_keeps_its_arrows(client, width):
    split = DataJob(Split())
    merge = DataJob(Merge()).after(*(DataJob(Step("part")).after(split) for _ in range(width)))
    assert shape(drawn(client, client.enqueue(DataJobRoot(Orphan()).after(merge)))) == [
        (0, Orphan.payload_id, 1, ["merge"]),
        (1, "merge", 1, [Step.payload_id]),
        (2, Step.payload_id, width, ["split"]),
        (3, "split", 1, []),
    ]


async def test_a_large_graph_that_a_job_returned_leads_to_that_job(cache_url, client, app):
    app.returns["r"] = lambda: DataJob(Merge()).after(*(DataJob(Split()) for _ in range(1_100)))
    run_id = client.enqueue(root("r"))
    async with worker_on(cache_url, app.step):
        await eventually(lambda: "merge" in client.info(run_id).payloads)
    boxes = drawn(client, run_id)
    assert shape(boxes) == [(0, Step.payload_id, 1, ["merge"]), (1, "merge", 1, ["split"]), (2, "split", 1_100, [])]
    assert [box["wait"].obstacle for box in boxes] == ["dependency", "dependency", "worker"]


def test_a_short_chain_of_one_payload_id_is_drawn_job_by_job_and_a_long_one_as_a_box():
    client = Client(Kernel().cache("memory://"))

    def chain(length):
        last = functools.reduce(lambda before, _: job("link").after(before), range(length - 1), job("link"))
        return [(rank, size) for rank, _, size, _ in shape(drawn(client, client.enqueue(root("r").after(last))))]

    assert chain(9) == [(rank, 1) for rank in range(10)]
    assert chain(200) == [(0, 1), (1, 200)]


@pytest.mark.parametrize("length", [100, 1_100])
def test_no_arrow_runs_backwards_in_a_long_chain_with_one_odd_step(length):
    client = Client(Kernel().cache("memory://"))
    steps = [DataJob(Merge() if place == 40 else Split()) for place in range(length)]
    boxes = drawn(client, client.enqueue(root("r").after(functools.reduce(lambda a, b: b.after(a), steps))))
    ranks = {box["key"]: box["rank"] for box in boxes}
    assert all(ranks[key] > box["rank"] for box in boxes for key in box["inputs"])
    if length == 100:
        assert shape(boxes)[1:] == [(1, "split", 59, ["merge"]), (2, "merge", 1, ["split"]), (3, "split", 40, [])]


@pytest.mark.parametrize("seed", range(12))
def test_in_any_graph_each_job_is_counted_once_and_arrows_lead_towards_the_root(seed):
    chance, jobs = random.Random(seed), []
    for _ in range(chance.choice([5, 40, 150, 1_100])):
        inputs = chance.sample(jobs, min(len(jobs), chance.randrange(3)))
        jobs.append(DataJob(chance.choice([Split(), Merge(), Orphan()])).after(*inputs))
    client = Client(Kernel().cache("memory://"))
    run_id = client.enqueue(DataJobRoot(Merge()).after(*jobs))
    boxes = drawn(client, run_id)
    ranks = {box["key"]: box["rank"] for box in boxes}
    assert sum((Counter(box["counts"]) for box in boxes), Counter()) == client.info(run_id).counts
    assert all(ranks[key] > box["rank"] for box in boxes for key in box["inputs"])
    assert len(ranks) == len(boxes) <= 80


async def test_a_box_and_its_jobs_name_the_limit_that_they_wait_for(cache_url):
    config = {"limits": {"api": {"rate": 1, "per": 3600, "payload_ids": ["*"]}}}
    async with worker_on(cache_url, App().step, config=config) as queue:
        run = await queue.enqueue(root("last").after(job("a"), job("b")))

        def limited():
            return [box for box in drawn(queue.client, run.id) if box["wait"] and box["wait"].limit]

        await eventually(limited)
        (box, *_) = limited()
    assert (box["wait"].limit, box["jobs"][0]["wait"].limit) == ("api", "api")
