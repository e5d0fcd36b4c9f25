"""How long it takes to find runs among a million, and to retry a tenth of them while a worker goes on."""

import asyncio
import itertools
import statistics
import time
from datetime import timedelta
from functools import partial

from tplqueue import Client

from .checks import WrongWork
from .children import answer, child
from .harness import Comparison, Unit
from .history import REFUSAL, TIMEOUT, fill, id_of, letters_among
from .stored import Noop, worker

STATES = (None, "unfinished", "waiting", "running", "cancelling", "succeeded", "failed", "cancelled")
COMMON = {"payload_id": "sync", "name": "welcome", "group": "largest", "lane": "ledger", "cause": TIMEOUT}
"""Each matches many runs, and most pairs match none."""


def filters(now):
    yield {}
    yield from ({field: value} for field, value in COMMON.items())
    yield from map(dict, itertools.combinations(COMMON.items(), 2))
    yield from ({field: "nothing"} for field in (*COMMON, "key"))
    yield from ({"payload_id": "rare"}, {"name": "rare"}, {"key": "order-7"}, {"group": "tenant-5"})
    yield from ({"name": "mail"}, {"name": "sync"})  # payload ids, which stand for the name of a run that has none
    yield {"cause": REFUSAL, "group": "largest"}
    yield from ({"since": now - timedelta(minutes=5)}, {"until": now - timedelta(hours=11)}, {"since": now})


def milliseconds(call, *arguments, **options):
    start = time.perf_counter()
    call(*arguments, **options)
    return 1000 * (time.perf_counter() - start)


def slowest_look_up(client, runs):
    """The median for each kind of text, and of those the longest."""

    def look_up(text, number):
        if id_of(number) not in [run.id for run in client.search(text)]:
            raise WrongWork(f"a search for {text!r} did not find run {number}")

    # With these remainders a run has a key and a lane of its account.
    numbers = [n for n in range(0, runs, 7) if n % 3 == 1 and n % 100 not in range(12, 25)]
    numbers = numbers[:: len(numbers) // 9 + 1]
    texts = (id_of, lambda n: id_of(n)[:16], "order-{}".format, lambda n: f"account-{n % 9973}")
    medians = [statistics.median(milliseconds(look_up, text(n), n) for n in numbers) for text in texts]
    return max(*medians, statistics.median(milliseconds(client.search, "ledger") for _ in numbers))


def first_pages(client):
    for where in filters(client.now()):
        yield from (partial(client.find, state=state, **where) for state in STATES)
        yield partial(client.dead_letter_groups, **where)


def slowest_first_page(client):
    return max(map(milliseconds, first_pages(client)))


def keep_working(pipe, url):
    """Run one job after another until told to stop, and send the longest time that one took from its enqueue."""

    async def note(payload: Noop):
        pass

    async def work():
        waits = []
        async with worker(url, note, keep_finished=None, capacity=None) as queue:
            pipe.send("started")
            while not (waits and pipe.poll()):
                start = time.perf_counter()
                await (await queue.enqueue(Noop(len(waits))))
                waits.append(time.perf_counter() - start)
                await asyncio.sleep(0.01)
        return max(waits)

    pipe.send(asyncio.run(work()))


def retry_all(client, url, letters, waits):
    with child(keep_working, url) as pipe:
        answer(pipe)
        start = time.perf_counter()
        retried = client.retry_all()
        seconds = time.perf_counter() - start
        pipe.send("stop")
        waits.append(1000 * answer(pipe))
    if (retried, left := client.count(state="failed")) != (letters, 0):
        raise WrongWork(f"of {letters} dead letters, {retried} were retried and {left} are left")
    return seconds


def on_call(settings):
    runs = max(100, settings.size(1_000_000))
    letters, ms = letters_among(runs), Unit("ms")
    for database in settings.databases:
        with database.empty_store() as url, Client(url) as client:
            fill(url, runs)
            among, waits = f"{database.name}, among {runs:,} runs", []
            look_up, page = partial(slowest_look_up, client, runs), partial(slowest_first_page, client)
            yield Comparison(title=f"{among}, a look-up by id, key or lane", unit=ms, ours=look_up, goal=50)
            yield Comparison(title=f"{among}, the slowest first page", unit=ms, ours=page, goal=500, max_rounds=1)
            retry = partial(retry_all, client, url, letters, waits)
            title = f"{among}, retry {letters:,} dead letters"
            yield Comparison(title=title, unit=Unit("s"), ours=retry, goal=20, max_rounds=1)
            title = f"{among}, a worker's slowest job during that retry"
            yield Comparison(title=title, unit=ms, ours=waits.pop, goal=None, max_rounds=1)
