"""The chart's counts."""

import pytest

from tests.stored.helpers import Step, eventually, worker_on
from tplqueue import Client
from tplqueue_adapters.caches.sqlite import MemoryCache
from tplqueue_adapters.dashboard import _history
from tplqueue_adapters.dashboard._history import History


def totals(chart):
    return sum(chart["succeeded"]), sum(chart["failed"])


async def finish(cache, app, good, bad=0, name="default"):
    async with worker_on(cache, app.step, name=name, slots=50) as queue:
        await queue.enqueue_many([Step("good")] * good + [Step("bad", fails=1)] * bad)
        await queue.join()


async def test_each_run_of_every_queue_counts_once_whatever_is_deleted_later(cache_url, client, app):
    history = History()
    with Client(cache_url, "other") as other:

        def chart():
            return totals(history.update([client, other], client.now().timestamp()))

        await finish(cache_url, app, 40, 2)
        await finish(cache_url, app, 3, name="other")
        assert chart() == chart() == (43, 2)
        async with worker_on(cache_url, keep_finished=0):
            await eventually(lambda: not client.statistics().succeeded)
        client.drop(client.dead_letters()[0].id)
        await finish(cache_url, app, 5, 1)
        assert chart() == (48, 3)


class Watched:
    """A store whose clock the test sets."""

    def __init__(self):
        self.now = 100_000.0
        self.cache = MemoryCache(clock=lambda: self.now)
        self.history = History()

    def chart(self):
        return self.history.update([Client(self.cache)], self.now)


@pytest.fixture
def store():
    return Watched()


async def test_runs_fall_in_the_step_in_which_they_ended_and_age_out(store, app):
    await finish(store.cache, app, 2)
    store.now += 25
    await finish(store.cache, app, 1, 1)
    chart = store.chart()
    assert (chart["succeeded"][-3:], chart["failed"][-3:]) == ([2, 0, 1], [0, 0, 1])
    store.now += 880
    assert totals(store.chart()) == (1, 1)


async def test_a_run_whose_commit_came_late_is_counted(store, app):
    store.chart()
    store.now -= 2
    await finish(store.cache, app, 1)
    store.now += 3
    assert totals(store.chart()) == (1, 0)


async def test_a_clock_that_is_set_back_neither_hides_runs_nor_counts_them_twice(store, app):
    await finish(store.cache, app, 1)
    store.now += 300
    store.chart()
    store.now -= 200
    await finish(store.cache, app, 1)
    assert totals(store.chart()) == (2, 0)


async def test_time_unwatched_is_in_doubt_only_before_the_oldest_run_that_is_kept(store, app):
    await finish(store.cache, app, 1)
    store.now += 30
    assert store.chart()["doubtful"][-5:] == [True, True, False, False, False]
    store.now += 900
    assert not any(store.chart()["doubtful"])


async def test_more_runs_than_one_look_reads_are_marked_as_in_doubt(store, app, monkeypatch):
    monkeypatch.setattr(_history, "_LIMITS", (2, 4))
    store.chart()
    store.now += 10
    assert not store.chart()["doubtful"][-1]
    store.now += 1
    await finish(store.cache, app, 6)
    chart = store.chart()
    assert (chart["succeeded"][-1], chart["doubtful"][-1]) == (4, True)
