"""Payloads of real size, and of many kinds."""

import asyncio
import base64
import random
import resource
import sys
import time
from functools import partial
from typing import ClassVar

import attrs

from tplqueue import Client

from .checks import WrongWork, each_ran_once
from .children import within
from .distance import FAR, away
from .harness import JOBS_PER_SECOND, Comparison, Unit
from .slots import JOB_SECONDS
from .stored import BATCH, all_succeeded, worker

LARGE = 4_000_000


@attrs.frozen
class Text:
    payload_id: ClassVar[str] = "bench.text/v1"
    index: int
    text: str


def enqueue_texts(url, indexes, size):
    """Each text is random, so that no store can compress it much or share it."""
    chance, step = random.Random(0), min(BATCH, 4 * LARGE // size)
    with Client(url) as client:
        for start in range(0, len(indexes), step):
            batch = indexes[start : start + step]
            client.enqueue_many(Text(n, base64.b64encode(chance.randbytes(size * 3 // 4)).decode()) for n in batch)


async def seconds_to_drain(url, *handlers):
    async with worker(url, *handlers, paused=True) as queue:
        start = time.perf_counter()
        queue.resume()
        await queue.join()
        return time.perf_counter() - start


def drain_texts(url, jobs, characters):
    """Return the jobs a second, and this process's peak of resident megabytes."""
    ran, lengths = [], []

    async def read(payload: Text):
        ran.append(payload.index)
        lengths.append(len(payload.text))
        if len(payload.text) == LARGE:
            await asyncio.sleep(JOB_SECONDS)

    seconds = asyncio.run(seconds_to_drain(url, read))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    each_ran_once(ran, jobs)
    if sum(lengths) != characters:
        raise WrongWork(f"the jobs were given {sum(lengths)} characters of {characters}")
    return jobs / seconds, peak / 1e6


def rate_far_away(database, jobs, size):
    with database.empty_store() as url, away(url, FAR) as (far, _):
        within(30, enqueue_texts, url, range(jobs), size)
        rate, _ = within(60, drain_texts, far, jobs, jobs * size)
        all_succeeded(url, jobs)
    return rate


def payload_size(settings):
    jobs = settings.size(1_000)
    for database in settings.on("PostgreSQL"):
        yield Comparison(
            title=f"PostgreSQL 20 ms away, drain {jobs:,} jobs",
            unit=JOBS_PER_SECOND,
            label="40 KB payloads",
            ours=partial(rate_far_away, database, jobs, 40_000),
            peers={"30 KB payloads": partial(rate_far_away, database, jobs, 30_000)},
            goal=0.6,
            aim=0.75,
        )


def peak_megabytes(database, tiny, large):
    with database.empty_store() as url:
        within(30, enqueue_texts, url, range(tiny), 4)
        within(120, enqueue_texts, url, range(tiny, tiny + large), LARGE)
        _, peak = within(90, drain_texts, url, tiny + large, 4 * tiny + LARGE * large)
        all_succeeded(url, tiny + large)
    return peak


def peak_memory(settings):
    tiny, large = settings.size(3_000), settings.size(400)
    for database in settings.databases:
        yield Comparison(
            title=f"{database.name}, a worker's peak memory for {large:,} payloads of 4 MB after {tiny:,} tiny jobs",
            unit=Unit("MB"),
            ours=partial(peak_megabytes, database, tiny, large),
            goal=400,
            aim=200,
            max_rounds=1,
        )


def drain_kinds(url, kinds, jobs):
    ran = []

    def kind_and_handler(number):
        kind = attrs.make_class(
            f"Kind{number}", {"index": attrs.field(type=int)}, class_body={"payload_id": f"bench.kind{number}/v1"}
        )

        async def note(payload: kind):
            ran.append(payload.index)

        return kind, note

    classes, handlers = zip(*map(kind_and_handler, range(kinds)), strict=True)
    with Client(url) as client:
        for start in range(0, jobs, BATCH):
            client.enqueue_many(classes[index % kinds](index) for index in range(start, min(start + BATCH, jobs)))
    seconds = asyncio.run(seconds_to_drain(url, *handlers))
    each_ran_once(ran, jobs)
    all_succeeded(url, jobs)
    return jobs / seconds


def rate_of_kinds(database, kinds, jobs):
    with database.empty_store() as url:
        return within(60, drain_kinds, url, kinds, jobs)


def payload_ids(settings):
    kinds, jobs = settings.size(1_000), settings.size(20_000)
    for database in settings.on("PostgreSQL"):
        yield Comparison(
            title=f"PostgreSQL, drain {jobs:,} jobs of many kinds",
            unit=JOBS_PER_SECOND,
            label=f"{kinds:,} payload ids",
            ours=partial(rate_of_kinds, database, kinds, jobs),
            peers={"one payload id": partial(rate_of_kinds, database, 1, jobs)},
            goal=0.6,
            aim=0.9,
        )
