import asyncio
import contextlib
import subprocess
import sys
import threading
from datetime import timedelta
from decimal import Decimal
from typing import ClassVar

import attrs
import pytest

from tplqueue import (
    Client,
    DataJob,
    DataJobRoot,
    JobFailed,
    JobStatus,
    Kernel,
    PluginError,
    Progress,
    SerializationError,
    current_job,
    hookimpl,
)
from tplqueue_adapters.retry import ExponentialBackoff, SplitRetry
from tplqueue_adapters.schedules import Every, Schedule, SchedulePass
from tplqueue_adapters.testing import FakeJob, Sandbox

HOUR = 3600


@attrs.frozen
class Price:
    payload_id: ClassVar[str] = "price/v1"
    result_type: ClassVar[type] = Decimal
    amount: Decimal
    fails: int = 0


@attrs.frozen
class Note:
    payload_id: ClassVar[str] = "note/v1"
    text: str
    again_after: float | None = None


class App:
    def __init__(self):
        self.notes = []
        self.payloads = []

    def price(self, payload: Price, inputs: list[Decimal]):
        self.payloads.append(payload)
        if current_job().attempt <= payload.fails:
            raise ConnectionError(current_job().attempt)
        return payload.amount + sum(inputs)

    async def note(self, payload: Note, client: Client):
        self.notes.append(payload.text)
        if payload.again_after is not None:
            client.enqueue(payload, delay=payload.again_after)

    def sandbox(self, *plugins, **options):
        return Sandbox([self.price, self.note, *plugins], **options)


@pytest.fixture
def app():
    return App()


def hours(sandbox):
    return sandbox.skipped / timedelta(hours=1)


@pytest.mark.parametrize("serializer", ["json", "xml"])
def test_a_graph_goes_through_the_serializer(app, serializer):
    first = Price(Decimal("0.10"))
    result = app.sandbox(serializer=serializer).run(DataJobRoot(Price(Decimal("1.00"))).after(DataJob(first)))
    assert repr(result) == "Decimal('1.10')"
    assert app.payloads[0] == first and app.payloads[0] is not first


def test_a_payload_that_cannot_be_stored_is_refused(app):
    with pytest.raises(SerializationError, match="amount"):
        app.sandbox().run(Price("0.10"))


def test_delays_are_skipped_in_their_order(app):
    sandbox = app.sandbox()
    began = sandbox.client.now()
    for text, days in (("c", 400), ("a", 1), ("b", 2)):
        sandbox.client.enqueue(Note(text), delay=timedelta(days=days))
    assert app.notes == []
    sandbox.drain()
    assert app.notes == ["a", "b", "c"]
    assert (sandbox.client.now() - began).days == 400


def test_immediate_and_delayed_back_offs_are_skipped(app):
    sandbox = app.sandbox(retry=SplitRetry(5, immediate_delay=HOUR, delayed_delay=10 * HOUR))
    assert sandbox.run(Price(Decimal(1), fails=4)) == 1
    retries = [event.status for event in sandbox.events if event.error is not None]
    assert retries == [JobStatus.RETRYING] * 2 + [JobStatus.REQUEUED] * 2
    assert hours(sandbox) == pytest.approx(1 + 2 + 10 + 20, abs=0.1)


def test_a_lane_keeps_its_order_through_skipped_retries(app):
    sandbox = app.sandbox(retry=ExponentialBackoff(delay=HOUR))
    sandbox.client.enqueue_many([Price(Decimal(1), fails=2), Price(Decimal(2))], lane="l")
    sandbox.drain()
    assert [payload.amount for payload in app.payloads] == [1, 1, 1, 2]


def test_the_clock_does_not_jump_while_a_job_runs(app):
    async def slow(payload: Price):
        await asyncio.sleep(0.05)
        app.notes.append("slow")
        return payload.amount

    sandbox = Sandbox(Kernel([slow, app.note]))
    sandbox.client.enqueue(Note("later"), delay=HOUR)
    sandbox.run(Price(Decimal(1)))
    assert app.notes == ["slow", "later"]


def test_a_duration_leaves_what_is_due_later(app):
    sandbox = app.sandbox()
    sandbox.client.enqueue(Note("tick", again_after=HOUR))
    sandbox.drain(0)
    assert len(app.notes) == 1
    sandbox.drain(timedelta(hours=3.5))
    assert len(app.notes) == 4
    assert hours(sandbox) == pytest.approx(3.5, abs=0.1)


def test_a_key_expires_by_the_sandboxs_clock(app):
    sandbox = app.sandbox()
    for days in (29, 2, 0):
        sandbox.run(Note(f"then {days} days"), key="k")
        sandbox.drain(timedelta(days=days))
    assert app.notes == ["then 29 days", "then 0 days"]


def test_a_failure_is_raised_from_the_handlers_own_exception(app):
    root = DataJobRoot(Note("never")).after(DataJob(Price(Decimal(1), fails=9)))
    with pytest.raises(JobFailed) as failure:
        app.sandbox(retry=ExponentialBackoff(3, delay=HOUR)).run(root)
    assert repr(failure.value.__cause__) == "ConnectionError(3)"


def test_a_failed_run_is_raised_once_after_the_others_and_again_if_its_retry_fails(app):
    sandbox = app.sandbox()
    run_id = sandbox.client.enqueue(Price(Decimal(1), fails=9))
    with pytest.raises(JobFailed):
        sandbox.run(Note("other"), delay=HOUR)
    assert app.notes == ["other"]
    sandbox.drain()
    sandbox.client.retry(run_id)
    with pytest.raises(JobFailed):
        sandbox.drain()


def test_a_failure_that_its_graph_allows_is_not_raised(app):
    root = DataJobRoot(Note("still")).after(DataJob(Price(Decimal(1), fails=9)), allow_failure=True)
    app.sandbox().run(root)
    assert app.notes == ["still"]


def test_a_missing_handler_is_named_and_not_waited_for(app):
    with pytest.raises(PluginError, match="no handler for 'price/v1'"):
        Sandbox(Kernel([app.note])).run(Price(Decimal(1)))


def test_endless_work_times_out_and_leaves_no_thread(app):
    threads = set(threading.enumerate())
    with pytest.raises(TimeoutError, match="snoozes for ever"):
        app.sandbox(patience=0.05).run(Note("tick", again_after=HOUR))
    for thread in set(threading.enumerate()) - threads:
        thread.join(30)
        assert not thread.is_alive()


def test_a_timeout_is_in_real_time():
    async def hang(payload: Note):
        await asyncio.Event().wait()

    with pytest.raises(JobFailed) as failure:
        Sandbox(Kernel([hang]), timeout=0.01).run(Note("a"))
    assert isinstance(failure.value.__cause__, TimeoutError)


def test_lifespans_are_held_around_the_work(app):
    class Plugin:
        @hookimpl
        @contextlib.asynccontextmanager
        async def tplqueue_lifespan(self, kernel):
            app.notes.append("start")
            yield
            app.notes.append("stop")

    app.sandbox(Plugin()).run(Note("job"))
    assert app.notes == ["start", "job", "stop"]


async def test_an_async_test_runs_handlers_on_its_own_loop():
    loops = []

    async def note(payload: Note):
        loops.append(asyncio.get_running_loop())
        return payload.text

    assert await Sandbox(Kernel([note])).arun(Note("a"), delay=HOUR) == "a"
    assert loops == [asyncio.get_running_loop()]


async def test_a_blocking_call_in_an_async_test_names_the_other_and_stores_nothing(app):
    sandbox = app.sandbox()
    with pytest.raises(RuntimeError, match=r"await arun\(\)"):
        sandbox.run(Note("a"))
    await sandbox.adrain()
    assert app.notes == []


def test_a_schedule_fires_only_when_the_test_takes_its_step(app):
    class Plugin:
        hourly = Schedule("hourly", Every(HOUR), lambda occasion: Note("scheduled"))

    sandbox = app.sandbox(Plugin())
    sandbox.run(Note("later"), delay=5 * HOUR)
    sandbox.drain(5 * HOUR)
    assert sandbox.client.cursors() == {}
    for _ in range(2):
        SchedulePass([Plugin.hourly]).run(sandbox.client, sandbox.client.now())
        sandbox.drain(HOUR)
    assert app.notes == ["later", "scheduled"]


def test_a_fake_job_is_the_current_one_inside_its_block(app):
    payload = Price(Decimal(1), fails=2)
    with FakeJob(attempt=3):
        assert app.price(payload, []) == 1
    with pytest.raises(ConnectionError):
        app.price(payload, [])


async def test_a_fake_job_records_progress_and_can_be_cancelled_midway():
    async def count():
        for done in range(9):
            if current_job().cancelled:
                return
            current_job().progress(done, 9)
            await asyncio.sleep(0)

    with FakeJob() as job:
        task = asyncio.create_task(count())
        while len(job.reports) < 2:
            await asyncio.sleep(0)
        job.cancelled = True
        await task
    assert job.reports == [Progress(0, 9), Progress(1, 9)]


def test_the_kit_needs_no_pytest():
    code = """if True:
        import sys
        sys.modules["pytest"] = None
        from tplqueue import Kernel
        from tplqueue_adapters.testing import Sandbox
        Sandbox(Kernel()).drain()
    """
    subprocess.run([sys.executable, "-W", "error", "-c", code], check=True)
