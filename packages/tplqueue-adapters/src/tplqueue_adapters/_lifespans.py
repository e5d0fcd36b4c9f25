"""One lifespan for several queues of a kernel."""

import contextlib
from collections.abc import AsyncIterator

from tplqueue import Kernel


@contextlib.asynccontextmanager
async def one_lifespan(kernel: Kernel, queues: int) -> AsyncIterator[None]:
    """Each queue holds its kernel's lifespans, and the first to close would end services that the others use."""
    if queues == 1:
        yield
        return
    async with kernel.lifespan():
        vars(kernel)["lifespan"] = contextlib.nullcontext
        try:
            yield
        finally:
            del vars(kernel)["lifespan"]
