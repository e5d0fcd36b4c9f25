import contextlib

import pytest

from tests.stored.helpers import worker_on
from tplqueue import Kernel, ParallelQueue


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def queues(request, tmp_path):
    """Opens queues that share handlers and limits, and that start paused: `async with queues(*handlers) as (a,)`."""
    url = (
        request.getfixturevalue("postgres_url") if request.param == "postgres" else f"sqlite:///{tmp_path / 'jobs.db'}"
    )

    @contextlib.asynccontextmanager
    async def make(*handlers, names=("default",), slots=4, config=None, retry=None):
        kernel = Kernel(handlers, config=config)
        async with contextlib.AsyncExitStack() as stack:
            made = []
            for name in names:
                if request.param == "memory":
                    queue = ParallelQueue(name, slots, kernel=kernel, paused=True, retry=retry)
                else:
                    queue = worker_on(
                        url, *handlers, name=name, slots=slots, config=config, paused=True, retry=retry, pulse=5
                    )
                made.append(await stack.enter_async_context(queue))
                stack.push_async_callback(queue.aclose, 0)
            yield made

    return make
