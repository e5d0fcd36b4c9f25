"""`tplqueue worker`."""

import asyncio
import contextlib
import logging
import math
import multiprocessing
import os
import sys
import threading
import time
from typing import Any

import click

from tplqueue import CacheQueue, Kernel, QueueClosed, run_loop
from tplqueue_adapters._pasted import duration
from tplqueue_adapters._text import printable
from tplqueue_adapters.cli._options import Target, modules_argument, with_target
from tplqueue_adapters.cli._signals import stop_requests
from tplqueue_adapters.config import Queues
from tplqueue_adapters.observers import PrometheusObserver

_GRACE = 30.0
_LAST_WORDS = 2.0  # seconds for exit handlers, when jobs have been left behind

log = logging.getLogger("tplqueue.worker")


@click.command(short_help="Run stored jobs.")
@modules_argument
@with_target
@click.option("--parallelism", metavar="N", type=click.IntRange(1), show_default="8", help="How many jobs run at once.")
@click.option(
    "--lease", metavar="DURATION", type=duration, show_default="30", help="How soon a dead worker's jobs are free."
)
@click.option("--grace", metavar="DURATION", type=duration, show_default="30", help="Running jobs' time at a stop.")
@click.option("--until-empty", is_flag=True, help="Exit once the queue has no unfinished run.")
@click.option("--metrics-port", metavar="PORT", type=click.IntRange(0, 65535), help="Serve Prometheus metrics.")
@click.option("--metrics-host", metavar="HOST", default="127.0.0.1", help="The address to serve them on.")
def worker(
    target: Target,
    modules: tuple[str, ...],
    parallelism: int | None,
    lease: float | None,
    grace: float | None,
    until_empty: bool,
    metrics_port: int | None,
    metrics_host: str,
) -> None:
    """Run stored jobs, with the handlers of the installed plugins and of each MODULE, or the configured ones.

    Ctrl-C or SIGTERM gives running jobs their grace and hands back the rest. A second one hands them back at once.
    """
    _, kernel = target.cache, target.load(modules)  # a missing cache is reported before a slow import
    # This does nothing if the application has set up logging itself.
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    flags = {"max_parallelism": parallelism, "lease": lease, "grace": grace}
    given: dict[str, Any] = {key: value for key, value in flags.items() if value is not None}
    queues = Queues(kernel)
    grace = given["grace"] = queues.options(target.queue, **given).get("grace", _GRACE)
    queue = queues.cache_queue(target.queue, **given)
    if metrics_port is not None:
        metrics = PrometheusObserver(port=metrics_port, host=metrics_host, client=queue.client)
        queue.subscribe(click.get_current_context().with_resource(metrics))
    sys.exit(run_loop(_serve(queue, kernel, math.inf if grace is None else grace, until_empty)))


async def _serve(queue: CacheQueue, kernel: Kernel, grace: float, until_empty: bool) -> int:
    with stop_requests() as (first, second):
        work = asyncio.create_task(_work(queue, kernel, until_empty))
        if await _ends_before(work, first):
            work.result()
            return 0
        with contextlib.suppress(QueueClosed):
            queue.pause()
        log.info("stopping: running jobs have %g s; signal again to hand them back now", grace)
        deadline = time.monotonic() + grace
        work.cancel()  # which leaves the queue's block, and so closes it
        if not await _ends_before(work, second):
            await queue.aclose(0)
            await asyncio.wait([work])
        status = 128 + first.result() if until_empty else 0  # a script must not take a stop for an empty queue
        if second.done() or time.monotonic() >= deadline:
            _leave_soon(status)
        if not work.cancelled():
            work.result()
        return status


async def _ends_before(work: asyncio.Future[Any], signal: asyncio.Future[Any]) -> bool:
    await asyncio.wait([work, signal], return_when=asyncio.FIRST_COMPLETED)
    return work.done()


async def _work(queue: CacheQueue, kernel: Kernel, until_empty: bool) -> None:
    async with queue:
        if handled := sorted(kernel.handlers()):
            log.info("working on the queue %r, for %s", queue.name, printable(", ".join(handled)))
        else:
            log.warning("working on the queue %r with no handlers; name the module that holds them", queue.name)
        await (queue.join() if until_empty else queue.wait_closed())


def _leave_soon(status: int) -> None:
    """Python waits at exit for executors' threads and processes, whose jobs now belong to other workers."""

    def leave() -> None:
        for child in multiprocessing.active_children():
            child.kill()
        os._exit(status)

    sys.stdout.flush()
    timer = threading.Timer(_LAST_WORDS, leave)
    timer.daemon = True
    timer.start()
