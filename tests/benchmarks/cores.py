"""Jobs that compute, on one process and on two, through each queue's own worker command."""

import contextlib
import signal
import tempfile
import time
from functools import partial
from pathlib import Path

import psutil

from tests.system.fleet import Fleet

from . import computing
from .checks import WrongWork, each_ran_once
from .harness import JOBS_PER_SECOND, PATIENCE, Comparison, GaveUp, Unit, peer, require
from .on_redis import redis_server

LOOK = 0.1  # seconds; looking more often would take a share of a core from the workers


@contextlib.contextmanager
def fleet_on(url):
    with tempfile.TemporaryDirectory() as folder, Fleet(url, Path(folder)) as fleet:
        yield fleet


def work_off(journal, worker, enqueue, processes, jobs):
    """Return the jobs a second from the first start to the last end, and the megabytes of the command's own process."""
    deadline = time.monotonic() + PATIENCE

    def wait_for(count):
        while len(entries := journal.entries()) < count:
            if worker.poll() is not None:
                raise WrongWork(f"the worker ended with status {worker.returncode}:\n{worker.log}")
            if time.monotonic() > deadline:
                raise GaveUp(PATIENCE)
            time.sleep(LOOK)
        return entries

    warm = []
    while len({entry.pid for entry in warm}) < processes:
        enqueue([computing.WARM_UP] * 2 * processes)
        warm = wait_for(len(warm) + 2 * processes)
    enqueue(range(jobs))
    ran = wait_for(len(warm) + jobs)[len(warm) :]
    memory = psutil.Process(worker.pid).memory_info().rss
    worker.terminate()
    worker.exit_status()
    each_ran_once([entry.name for entry in journal.entries()[len(warm) :]], jobs)
    return {"rate": jobs / (ran[-1].time - min(entry.began for entry in ran)), "memory": memory / 1e6}


def ours(database, figure, processes, jobs):
    with database.empty_store() as url, fleet_on(url) as fleet:
        worker = fleet.start(computing.__name__, processes=processes, parallelism=1)

        def enqueue(indexes):
            fleet.client.enqueue_many(map(computing.Compute, indexes))

        return work_off(fleet.journal, worker, enqueue, processes, jobs)[figure]


def celery(figure, processes, jobs):
    require("celery")
    with redis_server() as url, fleet_on("memory://") as fleet:
        worker, enqueue = peer("peer_celery_prefork", "celery", "start")(fleet, url, processes)
        try:
            return work_off(fleet.journal, worker, enqueue, processes, jobs)[figure]
        finally:
            if worker.poll() is None:
                worker.signal_all(signal.SIGKILL)  # its pool would outlive it


def cores(settings):
    jobs = settings.size(200)
    for database in settings.databases:
        yield Comparison(
            title=f"{database.name}, {jobs:,} jobs that compute",
            unit=JOBS_PER_SECOND,
            label="2 processes",
            ours=partial(ours, database, "rate", 2, jobs),
            peers={"1 process": partial(ours, database, "rate", 1, jobs)},
            references={
                "Celery prefork, 2 processes": partial(celery, "rate", 2, jobs),
                "Celery prefork, 1 process": partial(celery, "rate", 1, jobs),
            },
            goal=1.7,
        )
        yield Comparison(
            title=f"{database.name}, the memory of a supervisor of 2 processes",
            unit=Unit("MB"),
            ours=partial(ours, database, "memory", 2, jobs),
            references={"Celery prefork's main process": partial(celery, "memory", 2, jobs)},
            goal=None,
            max_rounds=1,
        )
