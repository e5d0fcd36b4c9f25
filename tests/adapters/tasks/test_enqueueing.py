"""The decorator, the options and the handle."""

import contextlib
import enum
import inspect
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from tests.adapters.tasks import shop
from tests.adapters.tasks.shop import bill, count, doze, echo
from tests.stored.helpers import eventually
from tplqueue import (
    CacheQueue,
    Client,
    DuplicateKey,
    Failure,
    GraphError,
    JobCancelled,
    JobFailed,
    JobStatus,
    Kernel,
    ParallelQueue,
    PluginError,
    SerializationError,
    UnknownField,
    current_job,
)
from tplqueue_adapters.schedules import Every, Schedule
from tplqueue_adapters.tasks import App, provided
from tplqueue_adapters.tasks.transport import CacheTransport, set_default_transport
from tplqueue_adapters.testing import Sandbox


@pytest.fixture
def app():
    yield (app := App("memory://"))
    app.close()


def worker(url, *plugins):
    return CacheQueue(url, ParallelQueue("default", 2), kernel=Kernel(plugins))


async def test_a_task_is_still_its_function():
    assert bill(3).order == 3
    assert await count("abc") == 3
    assert (bill.__name__, list(inspect.signature(bill).parameters)) == ("bill", ["order", "due"])
    assert bill.payload_id == "tests.adapters.tasks.shop.bill"


@pytest.mark.parametrize(
    ("args", "kwargs", "error", "words"),
    [
        ((), {}, TypeError, "missing a required argument: 'order'"),
        ((1, 2, 3), {}, TypeError, "too many positional"),
        ((1,), {"order": 1}, TypeError, "multiple values"),
        ((1,), {"delay": 5}, TypeError, "unexpected keyword argument 'delay'"),
        (("17",), {}, SerializationError, r"bill\.order"),
    ],
)
def test_wrong_arguments_are_refused_at_enqueue(stored, args, kwargs, error, words):
    with pytest.raises(error, match=words):
        bill.enqueue(*args, **kwargs)
    assert shop.app.client().statistics().runs == 0


def test_an_unannotated_argument_is_plain_data(stored):
    with pytest.raises(SerializationError, match=r"echo\.first"):
        echo.enqueue(datetime.now(UTC))


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"key": "k"}, TypeError, "using"),
        ({"connection": 1}, TypeError, "using"),
        ({"retries": 3}, TypeError, "retry"),
        ({"priority": "high"}, TypeError, "priority"),
        ({"timeout": -1}, ValueError, "timeout"),
        ({"group_by": "tenant"}, ValueError, "tenant"),
        ({"schedule": Every(60)}, TypeError, "'order' needs a default"),
    ],
)
def test_wrong_options_are_refused_at_the_decorator(app, options, error, words):
    def send(order): ...

    with pytest.raises(error, match=words):
        app.task(**options)(send)
    assert app.tasks == {}


def test_two_tasks_cannot_share_a_payload_id(app):
    app.task(payload_id="one")(lambda: 1)
    with pytest.raises(PluginError, match="claimed by both"):
        app.task(payload_id="one")(lambda: 2)


def test_a_call_overrides_the_defaults_and_leaves_them_as_they_were(app):
    @app.task(queue="mail", priority=5, delay=60, lane="post", group_by="tenant")
    def send(tenant: int = 1, priority: str = "its own"): ...

    at = datetime.now(UTC) + timedelta(days=1)
    changed = send.using(priority=9).using(at=at, key="k", group="other").enqueue(priority="x").info()
    assert (changed.queue, changed.priority, changed.key, changed.group) == ("mail", 9, "k", "other")
    plain = send.enqueue(42).info()
    assert (plain.priority, plain.key, plain.lane, plain.group) == (5, None, "post", "42")
    assert send.enqueue().info().group == "1"


def test_defaults_about_keys_count_only_with_a_key(app):
    @app.task(if_exists="replace", delay=60, max_delay=600)
    def index(): ...

    first, second = index.using(key="k").enqueue(), index.using(key="k").enqueue()
    assert (first.info().successor, index.enqueue().info().key) == (second.id, None)
    bare = app.task(payload_id="bare")(lambda: None).using(key="b", if_exists="raise")
    bare.enqueue()
    with pytest.raises(DuplicateKey):
        bare.enqueue()


def test_a_run_has_the_one_queue_that_its_tasks_name(app):
    def step(*after): ...

    bare, mail, video = (app.task(payload_id=name or "bare", queue=name)(step) for name in (None, "mail", "video"))
    assert app.enqueue(bare.job(mail.job())).info().queue == "mail"
    with pytest.raises(GraphError, match=r"'video'.*--only|'mail'.*--only"):
        app.enqueue(bare.job(mail.job(), video.job()))
    with pytest.raises(ValueError, match="queue 'vidoe'"):
        mail.using(on_failure=video.using(queue="vidoe")).enqueue()
    assert mail.using(queue="video").enqueue().info().queue == "video"
    with pytest.raises(ValueError, match="queue 'mial'"):  # which no worker of the app would look at
        mail.using(queue="mial").enqueue()


async def test_a_follow_up_goes_to_the_queue_of_its_own_task(cache_url):
    app, heard = App(cache_url), []

    @app.task(payload_id="charge")
    def charge():
        raise ValueError("declined")

    def tell(text, failure: Failure = provided()):
        heard.append((text, current_job().queue, "declined" in str(failure.error)))

    mail, bare = app.task(payload_id="mail", queue="mail")(tell), app.task(payload_id="bare")(tell)
    with contextlib.closing(app):
        charge.using(on_failure=mail.job("a")).enqueue()
        app.enqueue(charge.job(), on_failure=mail.using(lane="one").job("b"))
        charge.using(on_failure=bare.job("c")).enqueue()
        async with CacheQueue(cache_url, ParallelQueue("default"), kernel=app.kernel):
            await eventually(lambda: heard)
            async with CacheQueue(cache_url, ParallelQueue("mail"), kernel=app.kernel):
                await eventually(lambda: len(heard) == 3)
    async with ParallelQueue("memory", kernel=app.kernel) as queue:
        await queue.enqueue(charge.using(on_failure=mail.job("d")).job())
        await eventually(lambda: len(heard) == 4)
    with Sandbox(app) as sandbox:
        charge.using(on_failure=mail.job("e")).enqueue()
        with pytest.raises(JobFailed):
            await sandbox.adrain()
    queues = {"a": "mail", "b": "mail", "c": "default", "d": "memory", "e": "mail"}
    assert sorted(heard) == [(text, queue, True) for text, queue in queues.items()]


async def test_a_handle_waits_cancels_and_wakes(stored):
    first, second, third = doze.enqueue(), await doze.aenqueue(), doze.enqueue()
    with pytest.raises(TimeoutError):
        first.result(timeout=0)
    async with worker(stored, shop):
        await eventually(lambda: all(each.info().counts[JobStatus.SNOOZED] for each in (first, second)))
        with pytest.raises(TimeoutError):
            await second.aresult(timedelta(milliseconds=50))
        assert [first.wake(), await second.awake(), await third.acancel(), third.cancel()] == [True, True, True, False]
        assert await first.aresult(30) == await doze.handle(second.id).aresult() == os.getpid()
    assert (await third.ainfo()).status is JobStatus.CANCELLED
    with pytest.raises(JobCancelled):
        third.result()


def test_an_enqueue_joins_the_callers_transaction(postgres_url):
    app = App(postgres_url)
    send = app.task(payload_id="send")(lambda: None)
    with psycopg.connect(postgres_url) as connection:
        send.using(connection=connection).enqueue()
        connection.rollback()
        app.enqueue(send.using(connection=connection).job())
        assert app.client().statistics().runs == 0
    assert app.client().statistics().runs == 1
    app.close()


async def test_a_new_parameter_survives_a_rolling_deploy(cache_url, caplog):
    old, new = App(cache_url), App(cache_url)

    @old.task(payload_id="greet")
    def before(name: str) -> str:
        return f"hello {name}"

    @new.task(payload_id="greet")
    def after(name: str, word: str = "hi") -> str:
        return f"{word} {name}"

    early = after.enqueue("ann", "hey")
    async with worker(cache_url, old):
        await eventually(lambda: "waits for a worker that can read it" in caplog.text)
    assert early.info().finished_at is None
    with pytest.raises(UnknownField, match="word"):
        old.kernel.serializer().loads(b'{"name": "ann", "word": "hey"}', old.kernel.payloads()["greet"])
    late = before.enqueue("bob")
    early.wake()
    async with worker(cache_url, new):
        assert [await early.aresult(30), await late.aresult(30)] == ["hey ann", "hi bob"]
    old.close()
    new.close()


def test_a_stored_job_that_lacks_a_required_argument_is_refused():
    kernel = shop.app.kernel
    with pytest.raises(SerializationError, match="'order' is missing"):
        kernel.serializer().loads(b"{}", kernel.payloads()[bill.payload_id])


@pytest.mark.parametrize("serializer", ["json", "xml"])
def test_a_payload_with_jobs_in_it_reads_back_the_same(serializer):
    payload = echo.job(count.job("a"), [1, count.job("b")], 3, count.job("c"), more=count.job("d")).payload
    codec = shop.app.kernel.serializer(serializer)
    assert codec.loads(codec.dumps(payload, type(payload)), type(payload)) == payload


class Mailer:
    name = "smtp"


async def test_a_provided_parameter_is_a_service(app):
    @app.task
    def send(order: int, mailer: Mailer = provided(), *, inputs: Mailer = provided()) -> str:
        return f"{order} by {mailer.name} and {inputs.name}"

    with pytest.raises(TypeError, match="provided"):
        send.enqueue(1, Mailer())
    with pytest.raises(TypeError, match="pass it in a plain call"):
        send(1)
    assert send(1, Mailer(), inputs=Mailer()) == "1 by smtp and smtp"
    app.kernel.provide(Mailer, Mailer())
    async with ParallelQueue("any", 1, kernel=app.kernel) as queue:
        assert await (await queue.enqueue(send.job(2))) == "2 by smtp and smtp"


def test_an_app_with_no_cache_takes_the_configured_one_and_its_options(tmp_path):
    send = (app := App()).task(payload_id="send", queue="mail")(lambda: None)
    (tmp_path / "tplqueue.toml").write_text('cache = "sqlite:///set.db"\n[queues.mail]\nfifo = true\n')
    run_id = send.enqueue().id
    app.close()
    with Client(f"sqlite:///{tmp_path}/set.db") as client:
        assert client.info(run_id).lane is not None


def test_an_app_with_no_cache_at_all_says_how_to_name_one():
    with pytest.raises(ValueError, match="TPLQUEUE_CACHE"):
        App().task(payload_id="send")(lambda: None).enqueue()


def test_the_default_transport_serves_only_apps_that_name_no_cache(app):
    unnamed = App()
    set_default_transport(transport := CacheTransport("memory://"))
    try:
        for each in (unnamed, app):
            each.task(payload_id="send")(lambda: None).enqueue()
    finally:
        set_default_transport(None)
    assert transport.client(unnamed, "default").statistics().runs == app.client().statistics().runs == 1
    transport.close()


def test_threads_that_race_for_the_first_enqueue_share_one_store(app):
    send = app.task(payload_id="send")(lambda number: None)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(send.enqueue, range(32)))
    assert app.client().statistics().runs == 32


def test_all_the_queues_of_an_app_share_its_connections(postgres_url):
    app = App(postgres_url)
    for number in range(10):
        app.task(payload_id=f"send{number}", queue=f"queue{number}")(lambda: None).enqueue()
    with psycopg.connect(postgres_url) as connection:
        query = "SELECT count(*) - 1 FROM pg_stat_activity WHERE datname = current_database()"
        assert 1 <= connection.execute(query).fetchone()[0] <= 2
    app.close()


def test_defaults_about_keys_count_for_a_key_that_is_given_with_the_graph(app):
    index = app.task(payload_id="index", if_exists="replace", delay=60)(lambda: None)
    first, second = app.enqueue(index.job(), key="k"), app.enqueue(index.job(), key="k")
    assert first.info().successor == second.id


def test_a_connection_is_not_lost_on_a_job_inside_a_graph():
    with pytest.raises(GraphError, match="connection="):
        shop.app.enqueue(echo.job(count.using(connection=object()).job("a")))


def test_a_client_does_not_drop_what_a_job_asks_of_its_enqueue(app):
    index = app.task(payload_id="index", if_exists="replace")(lambda: None)
    with pytest.raises(GraphError, match="if_exists='replace'"):
        app.client().enqueue_many([index.using(key="k").job()])
    with pytest.raises(GraphError, match="connection="):
        app.client().enqueue(index.using(connection=object()).job())
    first, last = app.client().enqueue_many([index.using(key="k").job() for _ in "ab"], if_exists="replace")
    assert app.handle(first).info().successor == last
    assert app.enqueue(index.using(key="k").job(), if_exists="return").id == last


def test_a_follow_up_has_the_defaults_of_its_task_but_never_expires(app):
    refund = app.task(payload_id="refund", lane="ledger", priority=3, expires=0)(lambda: None)
    charge = app.task(payload_id="charge", on_failure=refund)(lambda: 1 / 0)
    with Sandbox(app) as sandbox:
        with pytest.raises(JobFailed):
            sandbox.run(charge.job())
        (run,) = [sandbox.client.info(each.id) for each in sandbox.client.runs("succeeded")]
    assert (run.lane, run.priority) == ("ledger", 3)


def test_a_schedule_sees_the_lane_of_its_task(app):
    app.task(payload_id="sweep", schedule=Every(60), lane="chores")(lambda: None)
    [schedule] = app.kernel.declared(Schedule)
    assert schedule.make(datetime.now(UTC)).lane == "chores"


def test_a_task_pickles_by_reference_as_its_function_would():
    assert pickle.loads(pickle.dumps(bill)) is bill


def test_a_member_of_a_str_enum_is_in_the_group_of_its_value(app):
    @app.task(group_by="tenant")
    def send(tenant: str): ...

    assert send.enqueue(enum.Enum("Tenant", {"NORTH": "north"}, type=str).NORTH).info().group == "north"
