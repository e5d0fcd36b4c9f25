"""A worker's sweep of the outboxes, for the runs whose producer died between its commit and forwarding them."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from django.db import connections

from tplqueue import CacheError
from tplqueue_adapters.django._cache import ProjectCache, log

_PAUSE = 1.0


@contextlib.asynccontextmanager
async def sweeping(caches: Sequence[ProjectCache]) -> AsyncIterator[None]:
    """Sweep once before the block, so that a worker does not take its queue for empty, and then every second."""
    loop, thread = asyncio.get_running_loop(), ThreadPoolExecutor(1, "tplqueue-outbox")
    opened: set[ProjectCache] = set()

    def sweep() -> None:
        for cache in caches:
            if cache not in opened and next(cache.outboxes(), None) is not None:
                try:
                    cache.open(create=True)
                except CacheError as error:
                    log.warning("cannot sweep the outbox: %s", error)
                    continue
                opened.add(cache)
            cache.forward()

    async def keep_sweeping() -> None:
        while True:
            await asyncio.sleep(_PAUSE)
            await loop.run_in_executor(thread, sweep)

    task = None
    try:
        await loop.run_in_executor(thread, sweep)
        task = asyncio.create_task(keep_sweeping())
        yield
    finally:
        if task is not None:
            task.cancel()
        thread.submit(connections.close_all)
        thread.shutdown(wait=False)
