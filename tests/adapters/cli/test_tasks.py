"""The commands on a module that holds an `App`."""

import asyncio
import sys
from types import ModuleType

import pytest

from tests.adapters.cli.support import complaint
from tests.stored.helpers import eventually
from tplqueue import CacheQueue, Failure, Kernel, ParallelQueue
from tplqueue_adapters.schedules import Every, Schedule
from tplqueue_adapters.tasks import App, provided
from tplqueue_adapters.testing import Sandbox


@pytest.fixture
def shop(monkeypatch, url):
    app = App(url)

    @app.task(payload_id="alert", queue="alerts", lane="pages")
    def alert(failure: Failure = provided()) -> None: ...

    @app.task(payload_id="sync", queue="crm", lane="ordered", priority=5, delay=600, group_by="tenant")
    def sync(tenant: str) -> None: ...

    @app.task(payload_id="index", delay=600, if_exists="replace", max_delay=900)
    def index() -> None: ...

    @app.task(payload_id="once", if_exists="raise")
    def once() -> None: ...

    @app.task(payload_id="charge", on_failure=alert)
    def charge() -> None:
        raise ValueError("declined")

    monkeypatch.setitem(sys.modules, "shop", module := ModuleType("shop"))
    vars(module).update(app=app, alert=alert, sync=sync, charge=charge)
    yield module
    app.close()


@pytest.fixture
def enqueue(tplqueue, shop):
    return lambda *arguments, **how: tplqueue("enqueue", *arguments, "-m", "shop", **how)


def options_of(shop, run_id):
    info = shop.app.handle(run_id.strip()).info()
    return info.queue, info.lane, info.priority, info.group, shop.app.client().jobs(info.id)[0].waits_for


def test_enqueue_gives_each_payload_the_options_of_its_task(enqueue, shop):
    first, second = enqueue("sync", "--file", "-", typed='{"tenant": "a"}\n{"tenant": "b"}').stdout.split()
    assert options_of(shop, first) == ("crm", "ordered", 5, "a", "delay")
    assert options_of(shop, second)[:4] == ("crm", "ordered", 5, "b")


def test_flags_beat_the_options_of_a_task(enqueue, shop):
    flags = ["--queue=alerts", "--lane=other", "--priority=0", "--group=g", "--at=2001-01-01T00:00Z"]
    *options, waits_for = options_of(shop, enqueue("sync", '{"tenant": "a"}', *flags).stdout)
    assert options == ["alerts", "other", 0, "g"] and waits_for != "delay"


def test_a_tasks_options_about_keys_count_once_there_is_a_key(enqueue, shop):
    runs = [enqueue("index", "{}", *flags).stdout.strip() for flags in ([], ["--key=k"], ["--key=k", "--max-delay=1h"])]
    assert [shop.app.handle(run).info().state for run in runs] == ["waiting", "cancelled", "waiting"]
    enqueue("once", "{}", "--key=taken")
    assert "taken" in complaint(enqueue("once", "{}", "--key=taken", status=1))


@pytest.mark.parametrize("arguments", [("charge", "{}"), ("plain", "{}", "--on-failure", "alert", "{}")])
def test_a_follow_up_has_the_queue_and_options_of_its_task(enqueue, shop, url, arguments):
    shop.app.task(shop.charge.definition.fn, payload_id="plain")
    enqueue(*arguments)

    async def work():
        async with CacheQueue(url, ParallelQueue("default", 1), kernel=shop.app.kernel) as queue:
            await queue.join()

    asyncio.run(work())
    assert [run.lane for run in shop.app.client("alerts").runs("waiting")] == ["pages"]


def test_an_app_gives_a_bare_payload_the_options_of_its_task(shop):
    payload = shop.sync.job("a").payload
    assert options_of(shop, shop.app.enqueue(payload, priority=1).id) == ("crm", "ordered", 1, "a", "delay")


def test_an_unknown_queue_is_refused_with_the_ways_to_name_it(enqueue, shop):
    with pytest.raises(ValueError, match=r"unknown queue 'zz'.*@app.task\(queue='zz'\).*configuration") as refusal:
        shop.sync.using(queue="zz").enqueue("a")
    assert str(refusal.value) in complaint(enqueue("sync", '{"tenant": "a"}', "--queue=zz", status=1))


def test_a_client_gives_a_bare_payload_the_options_of_its_task(shop):
    run_id = shop.app.client("crm").enqueue(shop.sync.job("a").payload, priority=1)
    assert options_of(shop, run_id) == ("crm", "ordered", 1, "a", "delay")


def test_a_schedule_gives_a_bare_payload_the_lane_of_its_task(shop, url):
    shop.often = Schedule("often", Every(0.01), lambda _: shop.sync.job("a").payload, queue="crm")

    async def work():
        async with CacheQueue(url, ParallelQueue("crm", 1), kernel=Kernel([shop])):
            await eventually(lambda: shop.app.client("crm").runs("waiting"))

    asyncio.run(work())
    assert [run.lane for run in shop.app.client("crm").runs("waiting")] == ["ordered"]


def test_a_sandbox_routes_a_bare_payload_and_refuses_a_queue_as_an_app_does(shop):
    with Sandbox(shop.app) as sandbox:
        sandbox.run(shop.sync.job("a").payload)
        assert [run.lane for run in shop.app.client("crm").runs("succeeded")] == ["ordered"]
        with pytest.raises(ValueError, match="name it on a task"):
            shop.sync.using(queue="zz").enqueue("a")
