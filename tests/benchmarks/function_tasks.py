"""What a function task costs over the payload and handler that it stands for."""

import time
from functools import partial

from tplqueue_adapters.tasks import App

from . import stored
from .checks import each_ran_once
from .durable import on_empty_store
from .harness import Comparison, Unit, timed

COST = Unit("µs/job")


def declare(url):
    app, ran = App(url), []

    @app.task
    def noop(index: int) -> None:
        ran.append(index)

    app.client().statistics()  # the store is made before the clock starts
    return app, noop, ran


def work_off(url, app, ran, jobs):
    queue = stored.worker(url, app)
    app.close()

    async def work():
        async with queue:
            await queue.join()

    seconds = timed(work)
    stored.all_succeeded(url, jobs)
    each_ran_once(ran, jobs)
    return seconds


def enqueue(url, jobs):
    app, noop, ran = declare(url)
    start = time.perf_counter()
    for index in range(jobs):
        noop.enqueue(index)
    seconds = time.perf_counter() - start
    work_off(url, app, ran, jobs)
    return jobs / seconds


def drain(url, jobs):
    app, noop, ran = declare(url)
    for start in range(0, jobs, stored.BATCH):
        app.client().enqueue_many(map(noop.job, range(start, min(jobs, start + stored.BATCH))))
    return jobs / work_off(url, app, ran, jobs)


def cost(database, rate, jobs):
    return 1e6 / on_empty_store(database, rate, jobs)


def function_task(settings):
    works = {
        "enqueue": (settings.size(5_000), enqueue, partial(stored.enqueue, how=stored.one_at_a_time)),
        "drain": (settings.size(20_000), drain, stored.drain),
    }
    for database in settings.databases:
        for verb, (jobs, of_task, of_handler) in works.items():
            yield Comparison(
                title=f"{database.name}, {verb} {jobs:,} no-op function tasks",
                unit=COST,
                ours=partial(cost, database, of_task, jobs),
                peers={"tplqueue with a payload and handler": partial(cost, database, of_handler, jobs)},
                goal=1.2,
            )
