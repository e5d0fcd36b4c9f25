import socket
import sys
import threading

import pytest
from prometheus_client import REGISTRY, CollectorRegistry, generate_latest

from tests.adapters.observers.helpers import HOSTILE, Scrape, event, run_mixed_graph
from tests.stored.helpers import App, Orphan, Troubled, eventually, root, worker_on
from tplqueue import Client, JobStatus, Kernel, PluginError
from tplqueue_adapters.observers import PrometheusObserver, _gauges


def scrape(observer):
    return Scrape(generate_latest(observer.registry))


@pytest.fixture
def clock(monkeypatch):
    """The gauges' time, in a list. A scrape waits for its reading however busy the machine is."""
    now = [0.0]
    monkeypatch.setattr(_gauges, "monotonic", lambda: now[0])
    monkeypatch.setattr(_gauges, "_PATIENCE", 60)
    return now


@pytest.fixture
def cache(tmp_path):
    cache = Troubled(f"sqlite:///{tmp_path / 'jobs.db'}")
    yield cache
    cache.close()


async def test_attempts_retries_outcomes_and_times_are_counted_by_name(make_queue):
    with PrometheusObserver() as observer:
        async with make_queue() as queue:
            queue.subscribe(observer)
            await run_mixed_graph(queue)
    value = scrape(observer)
    metrics = ("attempts_started_total", "retries_total", "attempt_duration_seconds_count", "job_wait_seconds_count")
    for name, status, counts in [
        ("flaky", "succeeded", [2, 1, 2, 1]),
        ("broken", "failed", [1, 0, 1, 1]),
        ("top", "skipped", [0, 0, 0, 0]),
    ]:
        assert [value(metric, queue="etl", name=name) for metric in metrics] == counts
        assert value("jobs_ended_total", name=name) == value("jobs_ended_total", name=name, status=status) == 1
    assert value("jobs_ended_total", name="flaky", status="failed") == 0
    assert b"tplqueue" not in generate_latest(REGISTRY)


async def test_a_jobs_wait_includes_its_time_in_the_cache(cache, app):
    Client(cache).enqueue(root("old"))
    cache.ahead = 500
    observer = PrometheusObserver()
    worker = worker_on(cache, app.step)
    worker.subscribe(observer)
    async with worker:
        await worker.join()
    assert 500 <= scrape(observer)("job_wait_seconds_sum") < 620


def test_endless_names_of_jobs_and_queues_make_no_more_series_and_lose_no_count():
    observer, sizes = PrometheusObserver(max_names=3), []
    for n in range(200):
        observer.on_event(event(name=f"invoice {n}", queue=f"tenant {n % 50}", duration=1))
        if n in (99, 199):
            sizes.append(len(scrape(observer).samples))
    value = scrape(observer)
    assert sizes[0] == sizes[1]
    assert len({(sample.labels["queue"], sample.labels["name"]) for sample in value.samples}) == 7
    assert (value("jobs_ended_total"), value("jobs_ended_total", name="(other)")) == (200, 197)


def test_hostile_names_are_short_text_in_labels():
    observer = PrometheusObserver()
    observer.on_event(event(name=HOSTILE * 10_000))
    [name] = {sample.labels["name"] for sample in scrape(observer).samples}
    assert name.startswith('é"}') and name.isprintable() and len(name) < 500


def test_a_given_registry_holds_the_metrics_until_the_observer_closes():
    registry = CollectorRegistry()
    with Kernel().observer("prometheus", registry=registry) as observer:
        observer.on_event(event())
        with pytest.raises(ValueError, match="Duplicated"):
            PrometheusObserver(registry=registry)
        assert Scrape(generate_latest(registry))("jobs_ended_total") == 1
    assert generate_latest(registry) == b""


def test_closing_frees_the_port_and_ends_the_thread():
    before = set(threading.enumerate())
    with PrometheusObserver(port=0) as observer:
        [server] = set(threading.enumerate()) - before
    assert not server.is_alive()
    socket.create_server(("127.0.0.1", observer.port)).close()


def test_a_port_that_is_taken_is_named_and_nothing_stays_registered():
    registry = CollectorRegistry()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(ValueError, match=rf"port {port} of '127.0.0.1'.*in use"):
            PrometheusObserver(port=port, registry=registry)
    assert generate_latest(registry) == b""


@pytest.mark.parametrize(
    "options",
    [{"port": 70_000}, {"port": True}, {"host": "", "port": 0}, {"max_names": 0}, {"client": "x"}, {"registry": "x"}],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must"):
        Kernel().observer("prometheus", **options)


def test_a_missing_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "prometheus_client", None)
    with pytest.raises(PluginError, match="'prometheus' extra"):
        PrometheusObserver()


def test_gauges_show_the_stored_queue_by_the_caches_clock(cache, clock):
    client = Client(cache)
    client.enqueue_many([Orphan(), Orphan()])
    client.enqueue(Orphan(), delay=9999)
    cache.ahead = 500
    with PrometheusObserver(client=client) as observer:
        value = scrape(observer)
    assert [value("stored_jobs", state=state) for state in ("waiting", "ready", "running")] == [1, 2, 0]
    names = ("cache_up", "stored_runs", "unhandled_jobs", "dead_letters", "workers")
    assert [value(name, queue="default") for name in names] == [1, 3, 2, 0, 0]
    assert 500 <= value("oldest_ready_job_age_seconds") < 620


async def test_gauges_name_the_limit_that_holds_jobs_back_and_the_pauses(cache, clock):
    app, client = App(), Client(cache)
    gate, config = app.gate("a"), {"limits": {"db": {"concurrency": 1, "payload_ids": ["*"]}}}
    client.enqueue_many([root("a") for _ in range(3)])
    client.pause(Orphan.payload_id)
    async with worker_on(cache, app.step, config=config):
        await eventually(lambda: gate.calls and any(each.waiting for each in client.statistics().limits))
        with PrometheusObserver(client=client) as observer:
            value = scrape(observer)
    assert [value(f"limit_{state}_jobs", limit="db") for state in ("waiting", "running")] == [2, 1]
    assert (value("queue_paused"), value("payload_paused", payload_id=Orphan.payload_id)) == (0, 1)


@pytest.mark.parametrize(("call_takes", "fresh_for"), [(0, 10), (0.5, 20), (10, 60)])
def test_scrapes_share_a_reading_and_a_slow_one_for_longer(cache, clock, call_takes, fresh_for):
    client = Client(cache)
    client.enqueue(Orphan())
    cache.on_call = lambda: clock.__setitem__(0, clock[0] + call_takes)
    with PrometheusObserver(client=client) as observer:
        assert scrape(observer)("stored_runs") == 1
        read_at = clock[0]
        client.enqueue(Orphan())
        clock[0] = read_at + fresh_for - 1
        assert scrape(observer)("stored_runs") == 1
        clock[0] += 1
        assert scrape(observer)("stored_runs") == 2


def test_an_outage_takes_only_the_gauges_out_of_a_scrape(cache, clock):
    with PrometheusObserver(client=Client(cache)) as observer:
        observer.on_event(event())
        for step, expected in [(cache.mend, [1, 0, 1]), (cache.cut, [0, None, 1]), (cache.mend, [1, 0, 1])]:
            step()
            clock[0] += 10
            assert list(map(scrape(observer), ("cache_up", "dead_letters", "jobs_ended_total"))) == expected


def test_a_cache_that_hangs_holds_up_no_scrape_and_gets_one_reader(cache, clock, monkeypatch):
    release, readers = threading.Event(), set()
    with PrometheusObserver(client=Client(cache)) as observer:
        scrape(observer)
        monkeypatch.setattr(_gauges, "_PATIENCE", 0)
        cache.on_call = lambda: (readers.add(threading.current_thread()), release.wait(60))
        ups = []
        for clock[0] in (10, 25, 41):
            ups.append(scrape(observer)("cache_up"))
        monkeypatch.setattr(_gauges, "_PATIENCE", 60)
        release.set()
        assert (ups, scrape(observer)("cache_up"), len(readers)) == ([1, 1, 0], 1, 1)


def test_a_closed_observer_leaves_the_cache_alone(cache, clock):
    cache.cut()
    with PrometheusObserver(client=Client(cache)) as observer:
        pass
    assert (scrape(observer)("cache_up"), cache.refusals) == (0, 0)


def test_a_snooze_is_counted_apart_from_retries_and_endings():
    with PrometheusObserver() as observer:
        observer.on_event(event(JobStatus.SNOOZED))
    assert [scrape(observer)(f"{name}_total") for name in ("snoozes", "retries", "jobs_ended")] == [1, 0, 0]
