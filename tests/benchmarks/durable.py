"""Stored jobs that do nothing, beside the peers on each database."""

from functools import partial

from . import stored
from .harness import JOBS_PER_SECOND, Comparison, Unit


def on_empty_store(database, work, count):
    with database.empty_store() as url:
        return work(url, count)


def race(database, name, title, count, ours, our_commits, unit=JOBS_PER_SECOND, references=None):
    """Compare rates, if the database has such a race, and then count commits in a turn of its own that is not timed."""
    if (rivals := database.races.get(name)) is None:
        return

    def turns(works):
        return {label: partial(on_empty_store, database, work, count) for label, work in works.items()}

    yield Comparison(
        title=f"{database.name}, {title}",
        unit=unit,
        ours=partial(on_empty_store, database, ours, count),
        peers=turns(rivals.peers),
        references=turns({**(references or {}), **rivals.references}),
        goal=rivals.goal,
        aim=rivals.aim,
    )
    yield Comparison(
        title=f"{database.name}, {title}",
        unit=Unit("commits/job"),
        ours=partial(on_empty_store, database, partial(our_commits, counting=database.commits), count),
        references=turns(rivals.peer_commits),
        goal=None,
        max_rounds=1,
    )


def enqueue(settings):
    jobs = settings.size(5_000)
    for database in settings.databases:
        for name, manner, how in (
            ("enqueue", "one at a time", stored.one_at_a_time),
            ("enqueue_many", "with enqueue_many", stored.in_batches),
        ):
            ours, commits = partial(stored.enqueue, how=how), partial(stored.enqueue_commits, how=how)
            yield from race(database, name, f"enqueue {jobs:,} jobs {manner}", jobs, ours, commits)


def drain(settings):
    jobs = settings.size(20_000)
    kinds = {True: "plain functions", False: "coroutines"}
    for database in settings.databases:
        for plain in (False, True) if database.plain else (False,):
            ours, commits = partial(stored.drain, plain=plain), partial(stored.drain_commits, plain=plain)
            references = {} if database.plain else {f"tplqueue, {kinds[True]}": partial(stored.drain, plain=True)}
            title = f"drain {jobs:,} no-op {kinds[plain]}"
            yield from race(database, f"drain {kinds[plain]}", title, jobs, ours, commits, references=references)


def steps(settings):
    graphs = settings.size(500)
    title = f"enqueue and run {graphs:,} three-step graphs"
    unit = Unit("graphs/s", more_is_better=True)
    for database in settings.databases:
        yield from race(database, "steps", title, graphs, stored.three_steps, stored.three_steps_commits, unit)
