"""The program of a supervised process."""

import asyncio
import contextlib
import os
import signal
import sys
from pathlib import Path

import psutil

from tplqueue import CacheError, QueueClosed, TplqueueError, run_loop
from tplqueue_adapters._logs import start_logging
from tplqueue_adapters.supervisor._channel import Channel
from tplqueue_adapters.supervisor._messages import Fault, Loaded, Milestone
from tplqueue_adapters.supervisor._metrics import counting
from tplqueue_adapters.supervisor._serving import Serving
from tplqueue_adapters.supervisor._settings import Settings
from tplqueue_adapters.supervisor._signals import STOP_SIGNALS
from tplqueue_adapters.supervisor._table import Table


def work(settings: Settings, table_file: int, channel: Channel) -> None:
    """Load the application and serve its queues."""
    os.set_inheritable(table_file, False)
    for number in STOP_SIGNALS:  # there is nothing to save until the queues open
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    try:
        _work(settings, Table(table_file), channel)
    except (TplqueueError, ValueError) as error:
        channel.send(Fault(str(error), lasting=isinstance(error, CacheError | QueueClosed)))
        sys.exit(1)


def _work(settings: Settings, table: Table, channel: Channel) -> None:
    application = settings.load()
    start_logging(settings.log_format)
    cache = application.kernel.cache(application.cache)
    if repr(cache) == "memory://":
        channel.send(Milestone.UNSHARED)
        return
    serving = Serving(application, settings, table, channel.send, _supervisor_runs)
    file = Path(cache.path) if application.cache.lower().startswith("sqlite") and hasattr(cache, "path") else None
    variables = {name: value for name, value in os.environ.items() if name.startswith("PG")}
    channel.send(Loaded(serving.terms, application.cache, file, variables))
    with counting(serving.queues, settings, channel.send):
        run_loop(_serve(serving, channel))


async def _serve(serving: Serving, channel: Channel) -> None:
    loop = asyncio.get_running_loop()

    def take_orders() -> None:
        for order in channel.arrived():
            serving.obey(order)
        if not channel.is_open:
            loop.remove_reader(channel.socket)

    loop.add_reader(channel.socket, take_orders)
    take_orders()
    try:
        await serving.run()
    finally:
        loop.remove_reader(channel.socket)


def _supervisor_runs() -> bool:
    with contextlib.suppress(psutil.Error):
        return psutil.Process(os.getppid()).status() != psutil.STATUS_STOPPED
    return True
