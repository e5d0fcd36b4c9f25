"""Handlers and producers for the races of snoozes, keys and follow-ups. As a program, it is one producer."""

import asyncio
import contextlib
import json
import os
import random
import signal
import sys
import time
from pathlib import Path
from typing import ClassVar

import attrs

from tests.system.journal import Journal
from tplqueue import CacheQueue, Client, DataJob, DataJobRoot, Kernel, ParallelQueue, Snooze, current_job, handler

KEYS = ("a", "b", "c")


@attrs.frozen
class Approval:
    payload_id: ClassVar[str] = "life.approval"
    name: str


@attrs.frozen
class Touch:
    payload_id: ClassVar[str] = "life.touch"
    name: str
    fails: bool = False


@handler
async def approval(payload: Approval):
    approved = Journal().count("approved", payload.name)
    Journal().note("looked", payload.name)
    await asyncio.sleep(random.Random(payload.name).random() * 0.02)
    if not approved:
        raise Snooze(3600)


@handler
async def touch(payload: Touch):
    Journal().note("start", payload.name, run=current_job().root_id)
    await asyncio.sleep(0.002)
    Journal().note("end", payload.name, run=current_job().root_id)
    if payload.fails:
        raise RuntimeError("as asked")


def produce(seed, options):
    """Enqueue on a few keys at once, as lone jobs, graphs and batches, in lanes and out of them."""
    chance, url = random.Random(seed), os.environ["TPLQUEUE_CACHE"]
    with Client(url) as client, contextlib.ExitStack() as stack:
        if options.pop("connection", False):
            import psycopg

            options["connection"] = stack.enter_context(psycopg.connect(url, autocommit=True))
        Journal().note("ready", seed)
        while not Path("go").exists():
            time.sleep(0.005)
        for _ in range(25):
            keys = chance.sample(KEYS, chance.randint(1, len(KEYS)))
            roots = [DataJobRoot(Touch(key), key=key, lane=chance.choice([None, None, "x", "y"])) for key in keys]
            for root, key in zip(roots, keys, strict=True):
                root.after(*(DataJob(Touch("part")) for _ in range(chance.choice([0, 0, 2]))))
                Journal().note("change", key)
            for key, run_id in zip(keys, client.enqueue_many(roots, **options), strict=True):
                Journal().note("enqueued", key, run=run_id)


async def die_at_a_failures_commit(hook):
    from tests.stored.helpers import Troubled

    cache = Troubled(os.environ["TPLQUEUE_CACHE"])
    setattr(cache, hook, lambda rows: any(r.stage == "failed" for r in rows) and os.kill(os.getpid(), signal.SIGKILL))
    async with CacheQueue(cache, ParallelQueue("default", 1), kernel=Kernel([touch]), lease=1) as queue:
        await queue.join()


if __name__ == "__main__":
    if sys.argv[1] == "produce":
        produce(sys.argv[2], json.loads(sys.argv[3]))
    else:
        asyncio.run(die_at_a_failures_commit(sys.argv[1]))
