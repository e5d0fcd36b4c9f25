"""How often a transaction waits for the server, as a proxy counts it, and what it knows of the server's clock."""

import contextlib
import functools
import itertools
import types
from urllib.parse import urlsplit

import attrs
import pytest

from tests.adapters.postgres.support import Echo, sessions, sql, worker
from tests.delay import Delay
from tests.servers import at_port
from tplqueue import CacheError, Client, DataJob, DataJobRoot
from tplqueue.contracts import Conflict, Stage
from tplqueue_adapters.caches.postgres import PostgresCache, _clock


@pytest.fixture
def proxy(either_url):
    with Delay(urlsplit(either_url).port, 0) as proxy:
        yield proxy


@pytest.fixture
def cache(either_url, proxy):
    with contextlib.closing(PostgresCache(at_port(either_url, proxy.port), connections=1)) as cache:
        cache.open(create=True)
        yield cache


@pytest.fixture
def trips(cache, proxy):
    """Count the round trips of a transaction that makes these calls."""

    def count(*calls):
        before = proxy.round_trips()
        with cache.transaction() as transaction:
            for call in calls:
                call(transaction)
        return proxy.round_trips() - before

    return count


@pytest.fixture
def local(monkeypatch):
    """This machine's two clocks, standing still."""
    local = types.SimpleNamespace(steady=100.0, wall=1e9)
    monkeypatch.setattr(_clock, "time", types.SimpleNamespace(monotonic=lambda: local.steady, time=lambda: local.wall))
    return local


def leased_root(cache):
    key = (Client(cache).enqueue(Echo()), 0)
    with cache.transaction() as transaction:
        root = attrs.evolve(transaction.get([key], lock=True)[0], stage=Stage.LEASED, token="mine")
        transaction.save([root])
    return root


def test_a_transaction_that_only_reads_costs_a_round_trip_for_each_question(trips):
    assert trips() == 0
    assert trips(lambda t: t.get([("a", 0)], lock=False), lambda t: t.now()) == 1
    assert trips(lambda t: t.count_runs("q", 1), lambda t: t.ready("q", ["p"], 1, lock=False)) == 2


def test_a_transaction_that_only_reads_leaves_nothing_open_on_the_server(cache, postgres_url):
    with cache.transaction() as transaction:
        transaction.count_runs("q", 1)
        assert sessions(postgres_url, "state LIKE 'idle in transaction%'") == []


def test_every_question_that_only_reads_is_refused_by_a_store_that_has_become_newer(cache, postgres_url):
    with cache.transaction() as transaction:
        transaction.count_runs("q", 1)
        sql(postgres_url, "UPDATE tplqueue.store SET format = 99")
        with pytest.raises(CacheError, match="format 99"):
            transaction.count_runs("q", 1)


def test_the_time_costs_a_round_trip_only_when_the_connection_has_not_heard_it_lately(trips, monkeypatch):
    monkeypatch.setattr(_clock, "_TRUSTED_FOR", 3600)
    assert [trips(lambda t: t.now(), lambda t: t.now()) for _ in range(2)] == [1, 0]
    monkeypatch.setattr(_clock, "_TRUSTED_FOR", 0)
    assert trips(lambda t: t.now(), lambda t: t.now()) == 1


def test_blobs_of_any_size_come_in_one_round_trip(trips):
    blobs = {("a", n, "result"): bytes([n]) * 100_000 for n in range(100)}
    found = []
    trips(lambda t: t.write(blobs))
    assert trips(lambda t: found.append(t.read(list(blobs)))) == 1
    assert trips(lambda t: found.append(t.read_some(list(blobs), 250_000))) == 1
    assert found == [blobs, list(blobs.values())[:2]]


def test_saving_unread_goes_along_with_the_next_question(cache, trips):
    ended = attrs.evolve(leased_root(cache), stage=Stage.SUCCEEDED)
    assert trips(lambda t: t.save_unread([ended], ("stage",)), lambda t: t.ready("q", ["p"], 1, lock=True)) == 2


def test_a_conflict_costs_no_connection_and_no_statement_that_was_to_be_prepared_after_it(cache, trips):
    stale = attrs.evolve(leased_root(cache), stage=Stage.SUCCEEDED, token="stale")
    with pytest.raises(Conflict):
        trips(lambda t: t.save_unread([stale], ("stage",)), lambda t: t.count_runs("q", 1))
    assert trips(lambda t: t.count_runs("q", 1)) == 1


@pytest.mark.parametrize(
    ("steady", "wall", "fresh"),
    [(1, 1, True), (3, 3, False), (0, 600, False), (1, -600, False)],
    ids=["a moment", "a freeze", "a suspend", "a step back"],
)
def test_a_reading_is_trusted_only_while_both_local_clocks_call_it_recent(local, steady, wall, fresh):
    clock = _clock.ServerClock()
    clock.note(5_000.0, local.steady)
    local.steady += steady
    local.wall += wall
    assert clock.is_fresh() is fresh


def test_a_reading_that_was_long_in_coming_is_not_trusted_and_does_not_turn_the_time_back(local):
    clock = _clock.ServerClock()
    clock.note(5_000.0, local.steady)
    local.steady += 60
    clock.note(5_000.5, local.steady - 60)
    assert (clock.now(), clock.is_fresh()) == (5_060.0, False)


@pytest.mark.parametrize("step", [-30, 30])
def test_a_step_of_the_servers_clock_shows_at_the_next_reading(local, step):
    clock = _clock.ServerClock()
    clock.note(5_000.0, local.steady)
    clock.note(5_000.0 + step, local.steady)
    assert clock.now() == 5_000 + step


@pytest.mark.parametrize("width", [0, 2], ids=["single jobs", "graphs"])
@pytest.mark.parametrize("action", ["retry_all", "drop_all", "cancel_all", "wake_all"])
def test_acting_on_many_runs_takes_no_round_trip_for_each(cache, proxy, either_url, action, width):
    client = Client(cache)
    options = {"key_until": "finished"} if action == "cancel_all" else {}
    client.enqueue_many(
        DataJobRoot(Echo(), key=str(n), lane=str(n % 50) if n % 2 else None, delay=3600, **options).after(
            *(DataJob(Echo()) for _ in range(width))
        )
        for n in range(200)
    )
    if action in ("retry_all", "drop_all"):
        sql(either_url, "UPDATE tplqueue.jobs SET stage = 'failed', held = false, finished_at = due_at")
    before = proxy.round_trips()
    assert getattr(client, action)() == 200
    assert proxy.round_trips() - before < 30


@pytest.mark.parametrize("in_a_lane", [False, True], ids=["a chain", "a lane"])
async def test_a_step_takes_three_round_trips(either_url, proxy, in_a_lane):
    counts = []

    async def step(payload: Echo, inputs: list[int]):
        counts.append(proxy.round_trips())
        return payload.value + sum(inputs)

    jobs = [DataJobRoot(Echo(1), lane="one" if in_a_lane else None) for _ in range(30)]
    with Client(either_url) as client:
        *_, last = client.enqueue_many(jobs if in_a_lane else [functools.reduce(DataJobRoot.then, jobs)])
        async with worker(at_port(either_url, proxy.port), step) as queue:
            await queue.join()
        assert client.result(last) == (1 if in_a_lane else 30)
    assert min(after - before for before, after in itertools.pairwise(counts)) == 3  # timers add some now and then


def test_a_clients_time_is_after_every_enqueue_so_far_even_if_its_last_reading_came_late(postgres_url, monkeypatch):
    note = _clock.ServerClock.note
    with Client(postgres_url) as client, Client(postgres_url) as producer:
        producer.now()
        with monkeypatch.context() as patch:
            patch.setattr(_clock.ServerClock, "note", lambda clock, time, asked_at: note(clock, time - 60, asked_at))
            client.now()
        producer.enqueue(Echo())
        assert client.count(until=client.now()) == 1
