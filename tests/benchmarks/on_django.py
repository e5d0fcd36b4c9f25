"""One `@task` through our Django backend and through django-tasks-db's, each with its own worker command."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from .checks import WrongWork, each_ran_once
from .children import in_fresh_process
from .durable import on_empty_store
from .harness import JOBS_PER_SECOND, PATIENCE, Comparison, require

OURS = ("tplqueue_adapters.django.Backend", "tplqueue", "worker", "--until-empty")
THEIRS = ("django_tasks_db.DatabaseBackend", "db_worker", "--batch", "--no-startup-delay", "--no-reload", "-v0")


def _turn(contender, figure, url, jobs):
    backend, *command = contender
    with tempfile.NamedTemporaryFile() as file, tempfile.TemporaryFile() as log:
        file.truncate(16 * jobs)
        os.environ.pop("TPLQUEUE_CACHE", None)
        os.environ.update(BENCHMARK_DATABASE=url, BENCHMARK_BACKEND=backend, BENCHMARK_STARTS=file.name)
        os.environ["DJANGO_SETTINGS_MODULE"] = f"{__package__}.django_site.settings"
        import django
        from django.core.management import call_command

        django.setup()
        call_command("migrate", verbosity=0)
        from .django_site.tasks import noop, starts

        noop.enqueue(0)  # so that connecting, and making the store, come before the clock starts
        start = time.perf_counter()
        for index in range(1, jobs):
            noop.enqueue(index)
        enqueueing = time.perf_counter() - start
        django.db.connections.close_all()
        worker = [sys.executable, "-m", "django", *command]
        root = Path(__file__).parents[2]
        if subprocess.run(worker, cwd=root, stdout=log, stderr=log, timeout=PATIENCE, check=False).returncode:
            log.seek(0)
            raise WrongWork(f"{command[0]} failed: {log.read().decode()[-2000:]}")
        each_ran_once([index for index in range(jobs) for _ in range(int(starts[2 * index]))], jobs)
        return (jobs - 1) / {"enqueue": enqueueing, "drain": max(starts[1::2]) - min(starts[1::2])}[figure]


def turn(contender, figure, url, jobs):
    require(contender[0].partition(".")[0])
    return in_fresh_process(partial(_turn, contender, figure, url, jobs))


def django(settings):
    for database in settings.on("PostgreSQL"):
        for figure, jobs, goal in (("enqueue", settings.size(3_000), 0.8), ("drain", settings.size(10_000), 10)):
            yield Comparison(
                title=f"{database.name}, {figure} {jobs:,} Django tasks",
                unit=JOBS_PER_SECOND,
                ours=partial(on_empty_store, database, partial(turn, OURS, figure), jobs),
                peers={"django-tasks-db": partial(on_empty_store, database, partial(turn, THEIRS, figure), jobs)},
                goal=goal,
                max_rounds=3,
            )
