"""Celery's prefork pool on Redis, started by its own command. This is also the application that the command loads."""

import os
import sys

from celery import Celery

from .computing import compute

for name in [name for name in os.environ if name.startswith("CELERY_")]:
    del os.environ[name]  # or one of them could name another broker

app = Celery("bench", broker=os.environ.get("BENCH_BROKER", "memory://"))
app.conf.update(task_ignore_result=True)
app.task(compute, name="compute")


def start(fleet, url, processes):
    """Return the worker's process, and a function that enqueues jobs."""
    options = ["--pool=prefork", f"--concurrency={processes}", "--without-gossip", "--without-mingle"]
    command = ["env", f"BENCH_BROKER={url}", sys.executable, "-m", "celery", f"--app={__name__}", "worker", *options]
    worker = fleet.spawn(*command, "--without-heartbeat", "--loglevel=WARNING")

    def enqueue(indexes):
        with Celery(broker=url) as client, client.producer_or_acquire() as producer:
            for index in indexes:
                client.send_task("compute", [index], producer=producer, ignore_result=True)

    return worker, enqueue
