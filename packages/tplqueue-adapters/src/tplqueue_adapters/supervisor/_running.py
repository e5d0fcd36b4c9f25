"""Running a worker: under a supervisor wherever that is possible."""

import contextlib
import logging
import os
import sys

from tplqueue import run_loop
from tplqueue_adapters._logs import start_logging
from tplqueue_adapters.supervisor._metrics import Metrics, counting
from tplqueue_adapters.supervisor._serving import Serving
from tplqueue_adapters.supervisor._settings import Settings
from tplqueue_adapters.supervisor._signals import handling
from tplqueue_adapters.supervisor._supervisor import Supervisor, UnsharedStoreError
from tplqueue_adapters.supervisor._table import Table

log = logging.getLogger("tplqueue.worker")


def run_worker(settings: Settings, *, supervised: bool = True) -> int:
    """Work until stopped, and return the exit status. Call this on the main thread.

    The jobs run in this very process if it is not to be `supervised`, on Windows, and if the store is `memory://`.
    """
    metrics = Metrics(settings)
    if supervised and os.name == "posix":
        signals: list[int] = []
        with contextlib.suppress(UnsharedStoreError), handling(signals.append):
            start_logging(settings.log_format)
            with metrics.served():
                return Supervisor(settings, metrics, signals).run()
    return _work_alone(settings, metrics)


def _work_alone(settings: Settings, metrics: Metrics) -> int:
    with handling(lambda number: sys.exit(settings.status_after(number))):
        application = settings.load()
        start_logging(settings.log_format)
        if settings.processes != 1 or settings.max_jobs or settings.max_memory:
            log.warning("with memory:// or on Windows a worker is one process, which is never replaced")
        serving = Serving(application, settings, Table(), tell=lambda _: None, can_be_replaced=lambda: False)
        with metrics.served(), counting(serving.queues, settings, metrics.adder()):
            for queue in serving.queues:
                metrics.watch(queue.client)
            run_loop(serving.run())
    return settings.status_after(serving.signals[0]) if serving.signals else 0
