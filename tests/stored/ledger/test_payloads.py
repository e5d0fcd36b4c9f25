"""Payloads, results and plugins on their way through a cache."""

import contextlib
import dataclasses
import enum
import threading
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from typing import ClassVar

import attrs
import pytest

from tests.core.helpers import NEVER, BoomError
from tests.stored.helpers import Orphan, Step, ended, eventually, job, root, tries, worker_on
from tplqueue import (
    Client,
    DataJob,
    DataJobRoot,
    Failure,
    Kernel,
    PluginError,
    SerializationError,
    current_job,
    hookimpl,
)


@attrs.frozen
class Price:
    amount: Decimal


@dataclasses.dataclass
class Quote:
    payload_id: ClassVar[str] = "test.quote/v1"
    result_type: ClassVar[type] = Price

    at: datetime
    sizes: set[int]
    amount: Decimal


class Database:
    pass


def a_quote(amount="0.10"):
    return Quote(datetime(2026, 3, 29, 2, 30, tzinfo=timezone(timedelta(hours=2))), {1, 2}, Decimal(amount))


def quote(payload: Quote):
    return Price(payload.amount)


@pytest.mark.parametrize("serializer", ["json", "xml"])
async def test_a_worker_reads_each_job_in_the_format_that_wrote_it(cache_url, line, serializer):
    seen = []

    def note(payload: Quote):
        seen.append(payload)
        return quote(payload)

    other = "xml" if serializer == "json" else "json"
    with Client(cache_url, serializer=serializer) as client:
        run_id = client.enqueue(a_quote())
        async with worker_on(cache_url, note, serializer=other) as queue:
            await queue.join()
        assert repr(client.result(run_id)) == "Price(amount=Decimal('0.10'))"
    assert repr(seen) == repr([a_quote()])
    with line().transaction() as transaction:
        blobs = transaction.read([(run_id, 0, "payload"), (run_id, 0, "result")])
        (stored,) = transaction.get([(run_id, 0)], lock=False)
    blobs.setdefault((run_id, 0, "payload"), (stored.payload or "").encode())
    assert [blob[:1] for blob in blobs.values()] == [b"<" if serializer == "xml" else b"{"] * 2
    assert not any(name.encode() in blob for blob in blobs.values() for name in (__name__, "Quote", "Price"))


class Verbatim:
    """A serializer whose bytes are the payload's own."""

    @hookimpl
    def tplqueue_serializers(self):
        return {"verbatim": Verbatim}

    def dumps(self, value, kind):
        return value.data

    def loads(self, data, kind):
        return kind(data)


@attrs.frozen
class Raw:
    payload_id: ClassVar[str] = "test.raw/v1"
    data: bytes


async def test_a_payload_reaches_its_handler_byte_for_byte_from_its_row_or_its_blob(cache_url):
    seen = []

    async def note(payload: Raw):
        seen.append(payload.data)

    sent = [b"", b"007", b"null", b"\\u0000", "żółć".encode(), *(b"x" * size for size in range(155, 165))]
    sent += [b"a%cb" % byte for byte in range(256)]
    with Client(cache_url, kernel=Kernel([Verbatim()]), serializer="verbatim") as client:
        client.enqueue_many(map(Raw, sent))
        for data in sent:
            client.enqueue(Raw(data))
    async with worker_on(cache_url, note, Verbatim()) as queue:
        await queue.join()
    assert sorted(seen) == sorted(sent * 2)


async def test_inputs_are_typed_by_their_annotation_on_a_worker_that_lacks_their_class(cache_url, worker):
    def total(payload: Orphan, inputs: list[Price | Failure]):
        return [str(item.amount) if type(item) is Price else item.name for item in inputs]

    graph = DataJobRoot(Orphan()).after(DataJob(a_quote("2")), job("bad", 1), DataJob(a_quote("1")), allow_failure=True)
    async with worker(quote), worker_on(cache_url, total) as queue:
        assert await ended(await queue.enqueue(graph)) == ["2", "bad", "1"]


async def test_a_client_that_lacks_a_results_class_says_how_to_get_it(worker, client, cache_url):
    async with worker(quote) as queue:
        run = await queue.enqueue(a_quote())
        assert await ended(run) == Price(Decimal("0.10"))
    with pytest.raises(SerializationError, match=r"'test\.quote/v1'.*Kernel\.register"):
        client.result(run.id)
    with Client(cache_url, kernel=Kernel([Quote])) as informed:
        assert informed.result(run.id) == Price(Decimal("0.10"))


async def test_a_replaced_job_has_its_replacements_typed_result(worker, app):
    app.returns["a"] = lambda: DataJob(a_quote())
    async with worker(quote) as queue:
        assert await ended(await queue.enqueue(Step("a"))) == Price(Decimal("0.10"))


@pytest.mark.parametrize(("payload", "result"), [(a_quote(), None), (a_quote(), "0.10"), (Orphan(), Decimal(1))])
async def test_a_result_that_is_not_of_its_declared_type_fails_the_job(cache_url, payload, result):
    def answer(payload: Quote | Orphan):
        return result

    async with worker_on(cache_url, answer) as queue:
        assert type((await ended(await queue.enqueue(payload))).__cause__) is SerializationError


async def test_each_attempt_gets_the_payload_as_it_was_stored(cache_url):
    def spoil(payload: Quote):
        payload.amount += 1
        if current_job().attempt == 1:
            raise BoomError
        return quote(payload)

    async with worker_on(cache_url, spoil, retry={"kind": "split", "max_attempts": 2, "immediate_delay": 0}) as queue:
        assert await ended(await queue.enqueue(a_quote("1"))) == Price(Decimal(2))


async def test_a_class_may_be_moved_renamed_and_given_a_field_after_enqueue(cache_url, client):
    @dataclasses.dataclass
    class Renamed:
        payload_id: ClassVar[str] = Step.payload_id
        label: str
        fails: int
        added: str = "default"

    def handle(payload: Renamed):
        return [payload.label, payload.added]

    run_id = client.enqueue(Step("old"))
    async with worker_on(cache_url, handle) as queue:
        assert await ended(await queue.get(run_id)) == ["old", "default"]


def painting_in(*colours):
    colour = enum.Enum("Colour", {name: name for name in colours})

    @attrs.frozen
    class Paint:
        payload_id: ClassVar[str] = "test.paint/v1"
        shade: colour

    def paint(payload: Paint):
        return payload.shade.name

    return Paint(colour[colours[-1]]), paint


async def test_a_payload_that_cannot_be_decoded_is_a_dead_letter_that_can_be_retried(cache_url, client):
    payload, with_teal = painting_in("red", "teal")
    run_id = client.enqueue(payload, retry=tries(9, NEVER))
    async with worker_on(cache_url, painting_in("red")[1]) as queue:
        await ended(queue.join())
    (letter,) = client.dead_letters()
    assert all(word in str(letter.errors[0].error) for word in ("SerializationError", "shade", "teal"))
    client.retry(run_id)
    async with worker_on(cache_url, with_teal) as queue:
        assert await ended(await queue.get(run_id)) == "teal"


class Lifespan:
    def __init__(self):
        self.log = []

    @hookimpl
    @contextlib.asynccontextmanager
    async def tplqueue_lifespan(self, kernel):
        kernel.provide(Database, Database())
        self.log.append("opened")
        yield
        self.log.append("closed")


async def test_a_lifespan_provides_services_and_outlasts_the_last_job(worker, app):
    plugin, gate = Lifespan(), app.gate("held")

    async def use(payload: Orphan, database: Database, client: Client):
        plugin.log.append((type(database), client is queue.client))
        try:
            await gate.hold()
        finally:
            plugin.log.append("interrupted")

    async with worker(use, plugin, paused=True) as queue:
        await queue.enqueue(Orphan())
        assert plugin.log == []
        queue.resume()
        await gate.reached()
    assert plugin.log == ["opened", (Database, True), "interrupted", "closed"]


async def test_a_service_that_nothing_provides_is_named_before_any_job_runs(worker, app, client):
    def use(payload: Orphan, database: Database):
        pass

    client.enqueue(Step("a"))
    with pytest.raises(PluginError, match="database"):
        await worker(use).__aenter__()
    assert (app.calls, client.statistics().ready) == ([], 1)


async def test_headers_go_from_the_producer_to_every_job_of_its_run(worker, app, cache_url):
    tenant = ContextVar("tenant", default="nobody")

    class Tenancy:
        @hookimpl
        def tplqueue_middleware(self):
            return [self]

        def headers(self):
            return {"tenant": tenant.get()}

        @contextlib.contextmanager
        def around(self, job):
            token = tenant.set(job.headers.get("tenant", "unknown"))
            yield
            tenant.reset(token)

    app.returns = {"list": lambda: job("found"), "found": tenant.get, "plain": tenant.get}
    async with worker(Tenancy()) as queue:
        tenant.set("acme \0 é")
        assert await ended(await queue.enqueue(root("r").after(job("list")))) == "r(acme \0 é)"
        with Client(cache_url) as plain:
            assert await ended(await queue.get(plain.enqueue(Step("plain")))) == "unknown"


async def test_a_job_knows_its_ids_on_every_attempt(queue, app):
    seen = []

    def note():
        seen.append((current_job().id, current_job().root_id, current_job().name, current_job().queue))
        raise BoomError

    app.returns["a"], part = note, job("a", retry=tries(2))
    run = await queue.enqueue(root("r").after(part))
    await ended(run)
    assert seen == [(part.id, run.id, "a", "default")] * 2


class Schedulers:
    def __init__(self, *steps):
        self.steps = steps

    @hookimpl
    def tplqueue_schedulers(self, kernel):
        return self.steps


async def test_a_busy_worker_takes_scheduler_steps_by_the_caches_clock_and_outlives_one_that_raises(line, app, caplog):
    cache, gate, seen = line(), app.gate("busy"), []
    cache.ahead = timedelta(days=2).total_seconds()

    def broken(client, now):
        raise BoomError

    def step(client, now):
        if gate.calls:
            seen.append((now, threading.current_thread().name))
            client.enqueue(Step("scheduled"), key="once")

    async with worker_on(cache, app.step, Schedulers(broken, step), slots=1) as queue:
        await queue.enqueue(Step("busy"))
        await eventually(lambda: len(seen) > 2)
        gate.open()
        await queue.join()
    assert app.calls == ["busy", "scheduled"]
    assert seen[0][0] > datetime.now(UTC) + timedelta(days=1)
    assert seen[0][1] == "tplqueue-default-schedulers"
    assert "the scheduler step" in caplog.text


async def test_a_scheduler_step_can_ask_to_come_before_the_pulse_and_is_not_taken_while_paused(worker):
    times = []

    def step(client, now):
        times.append(now)
        return now + timedelta(milliseconds=5)

    async with worker(Schedulers(step), pulse=NEVER, paused=True) as queue:
        await queue.info((await queue.enqueue(Step("a"))).id)
        assert times == []
        queue.resume()
        await eventually(lambda: len(times) > 3)
