"""How closely several worker processes keep to one rate."""

import asyncio
import bisect
import contextlib
import time
from functools import partial

from tplqueue import Rate, handler

from .checks import each_ran_once
from .children import answer, child
from .harness import Comparison, Unit
from .stored import Noop, all_succeeded, drain_when_told, in_batches, produce

WORKERS = 3
SECONDS = 5


def serve(pipe, url, per_second):
    """Empty the queue when told to, and report when each job started here."""
    starts = []

    @handler(limits=[Rate("api", per_second)])
    async def note(payload: Noop):
        starts.append((time.monotonic(), payload.index))

    asyncio.run(drain_when_told(pipe, url, note))
    pipe.send(starts)


def start_times(database, per_second, jobs):
    with database.empty_store() as url, contextlib.ExitStack() as stack:
        produce(url, in_batches, jobs)
        pipes = [stack.enter_context(child(serve, url, per_second)) for _ in range(WORKERS)]
        for pipe in pipes:
            answer(pipe)
        for pipe in pipes:
            pipe.send("go")
        times, ran = zip(*sorted(start for pipe in pipes for start in answer(pipe)), strict=True)
        all_succeeded(url, jobs)
    each_ran_once(ran, jobs)
    return times


def busiest_second(times):
    """Count the starts in the fullest span of one second, wherever it begins."""
    return max(bisect.bisect_left(times, start + 1) - place for place, start in enumerate(times))


def share_used(turns, per_second, run):
    turns.append(times := run())
    return (len(times) - 1) / (times[-1] - times[0]) / per_second


def worst_second(turns, run):
    """A limit must hold in every turn, so this looks at all that `share_used` has made."""
    return max(map(busiest_second, turns or [run()]))


def rates(settings):
    for database in settings.databases:
        for per_second in (10, 1_000):
            turns, run = [], partial(start_times, database, per_second, settings.size(SECONDS * per_second))
            title = f"{database.name}, {WORKERS} workers under a rate of {per_second:,} a second"
            yield Comparison(
                title=title,
                unit=Unit("of the allowance", more_is_better=True),
                ours=partial(share_used, turns, per_second, run),
                goal=0.9,
            )
            yield Comparison(
                title=f"{title}, at their busiest",
                unit=Unit("starts in a second"),
                ours=partial(worst_second, turns, run),
                goal=max(per_second + 1, per_second * 105 // 100),
                max_rounds=1,
            )
