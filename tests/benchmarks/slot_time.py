"""The share of a worker's slot time that goes to jobs, when each commit takes time."""

import asyncio
from functools import partial

from . import slow_sync
from .children import within
from .databases import pgqueuer
from .distance import NEAR, away
from .harness import Comparison, Unit
from .slots import Slots
from .stored import Noop, all_succeeded, in_batches, produce, worker

SHARE = Unit("of slot time", more_is_better=True)
MUSTS = {8: 0.92, 100: 0.88}
JOBS_A_SLOT = 150


def share_in_jobs(url, count, jobs):
    slots = Slots(count)

    async def wait(payload: Noop):
        await slots.job(payload.index)

    async def main():
        async with worker(url, wait, slots=count) as queue:
            await queue.join()

    asyncio.run(main())
    return slots.share_in_jobs(jobs)


def across_a_network(database, slots, jobs):
    with database.empty_store() as url, away(url, NEAR) as (far, _):
        within(30, produce, url, in_batches, jobs)
        share = within(30, share_in_jobs, far, slots, jobs)
        all_succeeded(url, jobs)
    return share


def pgqueuer_across_a_network(database, slots, jobs):
    with database.empty_store() as url, away(url, NEAR) as (far, _):
        return pgqueuer("share_in_jobs")(url, far, slots, jobs)


def on_a_slow_disk(database, slots, jobs):
    with database.empty_store() as url:
        within(30, produce, url, in_batches, jobs)
        share = slow_sync.with_slow_syncs(30, share_in_jobs, url, slots, jobs)
        all_succeeded(url, jobs)
    return share


def slot_time(settings):
    for database in settings.on("PostgreSQL"):
        for slots, must in MUSTS.items():
            work = database, slots, slots * settings.size(JOBS_A_SLOT)
            yield Comparison(
                title=f"PostgreSQL 2 ms away, 20 ms jobs in {slots} slots",
                unit=SHARE,
                ours=partial(across_a_network, *work),
                references={"PgQueuer": partial(pgqueuer_across_a_network, *work)},
                goal=must,
                aim="ahead of PgQueuer",
            )


def slow_disk(settings):
    if not slow_sync.is_possible():
        print("\nSlow syncs are left out: they need Linux and a C compiler.")
        return
    for database in settings.on("SQLite"):
        for slots, must in MUSTS.items():
            yield Comparison(
                title=f"SQLite with 2 ms syncs, 20 ms jobs in {slots} slots",
                unit=SHARE,
                ours=partial(on_a_slow_disk, database, slots, slots * settings.size(JOBS_A_SLOT)),
                goal=must,
                aim=0.99,
            )
