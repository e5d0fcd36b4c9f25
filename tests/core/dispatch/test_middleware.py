import contextlib
import multiprocessing
import os
import threading
from concurrent.futures import ProcessPoolExecutor
from contextvars import ContextVar

import pytest

from tests.core.helpers import BoomError, Tries, boom, echo, fail_until, outcome
from tests.core.payloads import Database, Say, kernel_of, plugin, say, served
from tplqueue import DataJob, DataJobRoot, Job, JobRoot, ParallelQueue, PluginError, current_job, hookimpl

TENANT = ContextVar("tenant", default="nobody")
INSIDE = ContextVar("inside", default=None)


class Tenancy:
    def headers(self):
        return {"tenant": TENANT.get()}

    @contextlib.contextmanager
    def around(self, job):
        INSIDE.set((job.headers["tenant"], os.getpid(), threading.get_ident()))
        yield


class Custom:
    def __init__(self, headers=dict, around=contextlib.nullcontext):
        self.headers, self.around = headers, around


def noting(log, label):
    @contextlib.contextmanager
    def around(job):
        log.append(f"{label} enters {job.name} {job.attempt}")
        try:
            yield
        except BoomError:
            log.append(f"{label} sees it fail")
            raise
        log.append(f"{label} sees it return")

    return Custom(around=around)


def wrapping(*middleware):
    return plugin("wrapping", tplqueue_middleware=hookimpl(lambda: middleware))


def queue_with(*plugins, **options):
    return ParallelQueue("test", kernel=kernel_of(*plugins), **options)


def wrapped_here(_):
    tenant, *place = INSIDE.get()
    return tenant, place == [os.getpid(), threading.get_ident()]


async def wrapped_on_the_loop(payload):
    return wrapped_here(payload)


async def test_headers_are_taken_from_each_producer_and_reach_every_job_of_its_run():
    def headers(payload=None):
        return dict(current_job().headers)

    def graph():
        return JobRoot(echo, [DataJob(Say("a"), headers), Job(headers), Job(lambda: Job(headers))])

    runs = {}
    async with queue_with(wrapping(Tenancy(), Custom(lambda: {"trace": "7"})), paused=True) as queue:
        for tenant in ("north", "south"):
            TENANT.set(tenant)
            runs[tenant] = await queue.enqueue(graph())
    for tenant, run in runs.items():
        assert await run == [{"tenant": tenant, "trace": "7"}] * 3


@pytest.mark.parametrize("body", [wrapped_here, wrapped_on_the_loop])
async def test_middleware_is_entered_where_the_body_runs_and_leaks_nothing(body):
    TENANT.set("north")
    assert await served(queue_with(wrapping(Tenancy())), DataJobRoot(Say("a"), body)) == ("north", True)
    assert INSIDE.get() is None


async def test_a_plain_function_and_the_awaitable_that_it_returns_are_each_wrapped_on_their_own_thread():
    async def rest(first):
        return first, wrapped_here(None)

    TENANT.set("north")
    assert await served(queue_with(wrapping(Tenancy())), lambda: rest(wrapped_here(None))) == (("north", True),) * 2


async def test_middleware_follows_a_job_into_another_process():
    TENANT.set("north")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        root = DataJobRoot(Say("a"), wrapped_here, executor=pool)
        assert await served(queue_with(wrapping(Tenancy())), root) == ("north", True)


async def test_every_attempt_is_wrapped_with_the_first_middleware_outermost():
    log = []
    queue = queue_with(wrapping(noting(log, "outer")), wrapping(noting(log, "inner")))
    await served(queue, JobRoot(fail_until, 2, name="job", retry=Tries(2)))
    assert log == [
        *("outer enters job 1", "inner enters job 1", "inner sees it fail", "outer sees it fail"),
        *("outer enters job 2", "inner enters job 2", "inner sees it return", "outer sees it return"),
    ]


@pytest.mark.parametrize("body", [boom, lambda: 1 / 0])
async def test_middleware_cannot_swallow_a_failure(body):
    queue = queue_with(wrapping(Custom(around=lambda job: contextlib.suppress(Exception))))
    error = await outcome(served(queue, body))
    assert isinstance(error.__cause__, BoomError | ZeroDivisionError)


async def test_middleware_that_raises_fails_that_attempt_before_its_body():
    def around(job):
        if job.attempt == 1:
            raise BoomError
        return contextlib.nullcontext()

    assert await served(queue_with(wrapping(Custom(around=around)), retry=Tries(2)), JobRoot(fail_until, 1)) == 2


@pytest.mark.parametrize(
    ("headers", "error", "message"),
    [
        (lambda: {"tenant": 7}, PluginError, "'tenant'.*Custom"),
        (lambda: None, PluginError, "Custom must return a mapping"),
        (lambda: 1 / 0, ZeroDivisionError, "division"),
    ],
)
async def test_bad_headers_refuse_the_enqueue_and_leave_the_graph_usable(headers, error, message):
    root = DataJobRoot(Say("again"))
    with pytest.raises(error, match=message):
        await served(queue_with(say, wrapping(Custom(headers))), root)
    assert await served(queue_with(say), root) == "again"


@pytest.mark.parametrize(
    ("answer", "message"),
    [([Custom(around=None)], "needs both"), ([Tenancy], "is a class"), (Tenancy(), "must return a list")],
)
def test_what_is_no_middleware_is_refused_with_its_plugin(answer, message):
    with pytest.raises(PluginError, match=f"careless.*{message}"):
        kernel_of(plugin("careless", tplqueue_middleware=hookimpl(lambda: answer)))


def living(log, label, *, starts=True):
    @hookimpl
    @contextlib.asynccontextmanager
    async def lifespan(kernel):
        if not starts:
            raise BoomError
        log.append(f"open {label}")
        kernel.provide(Database, Database(label))
        try:
            yield
        finally:
            log.append(f"close {label}")

    return plugin(label, tplqueue_lifespan=lifespan)


async def test_lifespans_open_in_order_provide_services_and_close_in_reverse():
    log = []

    def query(payload: Say, db: Database):
        log.append(f"query {db.url}")

    kernel = kernel_of(living(log, "first"), living(log, "second"), query)
    async with kernel.lifespan():
        await served(ParallelQueue("test", kernel=kernel), Say("a"))
    assert log == ["open first", "open second", "query second", "close second", "close first"]


async def test_a_lifespan_that_fails_to_open_closes_those_before_it():
    log = []
    with pytest.raises(BoomError):
        async with kernel_of(living(log, "first"), living(log, "second", starts=False)).lifespan():
            log.append("working")
    assert log == ["open first", "close first"]


async def undecorated(kernel):
    yield


@contextlib.contextmanager
def blocking(kernel):
    yield


async def coroutine(kernel): ...


@pytest.mark.parametrize("lifespan", [undecorated, blocking, coroutine])
async def test_a_lifespan_that_is_no_async_context_manager_is_refused_with_its_plugin(lifespan):
    with pytest.raises(PluginError, match=r"careless.*asynccontextmanager"):
        async with kernel_of(plugin("careless", tplqueue_lifespan=hookimpl(lifespan))).lifespan():
            pass
