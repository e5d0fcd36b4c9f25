"""The handlers of a fleet's workers. They write to the journal, and wait at gates, which are files."""

import asyncio
import os
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import ClassVar

import attrs

import tplqueue
from tests.system.journal import Journal


@attrs.frozen
class Step:
    """Runs on a thread, pays no heed to being cancelled, and returns its process id."""

    payload_id: ClassVar[str] = "fleet.step"
    name: str
    gate: str | None = None
    failures: int = 0
    seconds: float = 0


@attrs.frozen
class AsyncStep(Step):
    payload_id: ClassVar[str] = "fleet.async"


@attrs.frozen
class BlockingStep(Step):
    payload_id: ClassVar[str] = "fleet.blocking"


@attrs.frozen
class PooledStep(Step):
    """Runs in the loop's default executor, which Python waits for at exit."""

    payload_id: ClassVar[str] = "fleet.pooled"


@attrs.frozen
class ForkedStep(Step):
    payload_id: ClassVar[str] = "fleet.forked"


@attrs.frozen
class Poison(Step):
    payload_id: ClassVar[str] = "fleet.poison"


def _begin(step):
    job = tplqueue.current_job()
    Journal().note("start", step.name, attempt=job.attempt)
    if job.attempt <= step.failures:
        raise RuntimeError(f"attempt {job.attempt} fails")
    job.progress(1, 3)


def is_open(gate):
    return gate is None or Path(gate).exists() or Path(f"{gate}.{os.getpid()}").exists()


def _end(step):
    Journal().note("end", step.name)
    return os.getpid()


@tplqueue.handler
def on_a_thread(step: Step):
    _begin(step)
    time.sleep(step.seconds)
    while not is_open(step.gate):
        time.sleep(0.01)
    return _end(step)


@tplqueue.handler
async def on_the_loop(step: AsyncStep):
    _begin(step)
    try:
        while not is_open(step.gate):
            await asyncio.sleep(0.01)
    except asyncio.CancelledError:
        Journal().note("cancelled", step.name)
        raise
    return _end(step)


@tplqueue.handler
async def blocking_the_loop(step: BlockingStep):
    return on_a_thread(step)


@tplqueue.handler
async def in_the_default_executor(step: PooledStep):
    return await asyncio.to_thread(on_a_thread, step)


@tplqueue.handler
async def in_a_forked_process(step: ForkedStep):
    pool = ProcessPoolExecutor(1, get_context("fork"))
    try:
        return await asyncio.wrap_future(pool.submit(on_a_thread, step))
    finally:
        pool.shutdown(wait=False)


@tplqueue.handler
def poison(step: Poison):
    _begin(step)
    time.sleep(step.seconds)
    os._exit(13)
