import functools
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated, ClassVar, Optional

import attrs
import pytest

from tests.core.helpers import NEVER, BoomError, Tries, boom, echo, fail_until, outcome
from tests.core.payloads import Add, Database, Say, Shout, add, kernel_of, say, served
from tplqueue import (
    DataJob,
    DataJobRoot,
    Failure,
    FifoQueue,
    GraphError,
    Job,
    JobRoot,
    JobStatus,
    NoRetry,
    ParallelQueue,
    PluginError,
    current_job,
    handler,
)


async def run_with(kernel, root):
    return await served(ParallelQueue("test", kernel=kernel), root)


@pytest.mark.parametrize("kind", [ParallelQueue, FifoQueue])
async def test_each_payload_goes_to_the_handler_of_its_class(kind):
    root = DataJobRoot(Add(1)).after(DataJob(Add(2)), DataJob(Add(3)))
    greeting = DataJob(Say("hello"))
    both = JobRoot(lambda *results: results, root, greeting)
    assert await served(kind("test", kernel=kernel_of(add, say)), both) == (6, "hello")


async def test_a_bare_payload_is_wrapped_in_a_root_named_for_its_id(recorder):
    queue = ParallelQueue("test", kernel=kernel_of(say))
    queue.subscribe(recorder)
    assert await served(queue, Say("hello")) == "hello"
    assert {(event.name, event.is_root) for event in recorder.events} == {("say/v1", True)}


def test_a_data_job_is_a_job_with_a_payload():
    payload = Say("hello")
    job, root = DataJob(payload, name="greet"), DataJobRoot(payload, lane="a")
    assert (job.payload, job.name, job.status) == (payload, "greet", JobStatus.NEW)
    assert job.then(root).dependencies == (job,)
    with pytest.raises(GraphError, match="root"):
        DataJob(payload).after(root)
    with pytest.raises(TypeError, match="only a root"):
        DataJob(payload, lane="a")


async def test_a_handler_may_take_a_union_of_payloads():
    def either(payload: Annotated[Say, "note"] | Shout):
        return type(payload)

    root = JobRoot(echo, [DataJob(Say("a")), DataJob(Shout("a"))])
    assert await run_with(kernel_of(either), root) == [Say, Shout]


def test_a_handler_stays_the_function_that_it_was():
    def plain(payload: Say):
        return payload.text, current_job().attempt

    assert handler(plain) is handler(timeout=1)(plain) is plain
    assert plain(Say("direct")) == ("direct", 1)


@pytest.mark.parametrize(
    ("mark", "error", "message"),
    [
        (lambda: handler(5), TypeError, "by keyword"),
        (lambda: handler(name="x"), TypeError, "name="),
        (lambda: handler(lane="x"), TypeError, "lane="),
        (lambda: handler(timeout=-1), ValueError, "timeout"),
        (lambda: handler(Tries(1).decide), TypeError, "Kernel.register"),
    ],
)
def test_a_wrong_use_of_the_decorator_is_refused(mark, error, message):
    with pytest.raises(error, match=message):
        mark()


class Whisper(Say):
    pass


@pytest.mark.parametrize("use", [lambda: DataJob(Whisper("a")), lambda: kernel_of(Whisper)])
def test_a_payload_id_is_never_inherited(use):
    with pytest.raises(TypeError, match=r"Whisper.*never inherited"):
        use()


@pytest.mark.parametrize(("item", "message"), [(Whisper("a"), "never inherited"), (Say, "not its class"), (7, "7")])
async def test_what_is_no_payload_is_refused_at_enqueue(item, message):
    with pytest.raises(TypeError, match=message):
        await run_with(kernel_of(say), item)


def test_a_blank_payload_id_is_refused():
    with pytest.raises(ValueError, match="payload_id"):
        DataJob(type("Blank", (), {"payload_id": " "})())


async def test_a_payload_with_no_handler_is_refused_before_any_job_runs():
    first = DataJob(Say("a"))
    with pytest.raises(PluginError, match="shout/v1"):
        await run_with(kernel_of(say), DataJobRoot(Shout("a")).after(first))
    assert first.status is JobStatus.NEW


@attrs.frozen
class Twin:
    payload_id: ClassVar[str] = "say/v1"
    text: str


async def test_two_classes_cannot_share_a_payload_id():
    with pytest.raises(PluginError, match=r"say/v1.*Say.*Twin"):
        kernel_of(say, Twin)
    with pytest.raises(PluginError, match=r"say/v1.*Say.*Twin"):
        await run_with(kernel_of(say), Twin("a"))


def test_two_handlers_cannot_share_a_payload_id_but_one_may_come_twice():
    def rival(payload: Say): ...

    kernel = kernel_of(say, say)
    with pytest.raises(PluginError, match=r"say/v1.*\.say and .*rival"):
        kernel.register(functools.partial(rival))
    assert (kernel.handlers(), kernel.payloads()) == ({"say/v1": say}, {"say/v1": Say})


def no_parameter(): ...
def unannotated(payload): ...
def no_payload(payload: int): ...
def inherited(payload: Whisper): ...
def unresolved(payload: "Nowhere"): ...  # noqa: F821
def keyword_payload(*, payload: Say): ...
def positional_service(payload: Say, db: Database, /): ...
def generator(payload: Say):
    yield


async def async_generator(payload: Say):
    yield


@pytest.mark.parametrize(
    "fn",
    [
        no_parameter,
        unannotated,
        no_payload,
        inherited,
        unresolved,
        keyword_payload,
        positional_service,
        generator,
        async_generator,
    ],
)
def test_a_function_that_cannot_be_a_handler_is_named(fn):
    with pytest.raises(PluginError, match=fn.__name__):
        kernel_of(fn)


async def test_only_the_annotations_of_parameters_are_evaluated_and_those_in_full():
    def quoted(payload: "Say", db: Optional["Database"] = None) -> "OnlyForTypeCheckers":  # noqa: F821
        return db.url

    kernel = kernel_of(quoted)
    kernel.provide(Database, Database("main"))
    assert await run_with(kernel, Say("a")) == "main"


@dataclass
class Prefixer:
    prefix: str

    def __call__(self, payload: "Say"):
        return self.prefix + payload.text


@pytest.mark.parametrize("registered", [[], [say]])
@pytest.mark.parametrize("explicit", [lambda payload: "!" + payload.text, Prefixer("!")])
async def test_an_explicit_handler_comes_before_the_registered_one_and_needs_none(registered, explicit):
    assert await run_with(kernel_of(*registered), DataJobRoot(Say("a"), explicit)) == "!a"


def gather(payload: Add, inputs):
    return inputs


async def test_inputs_are_the_results_in_the_order_of_after(gate):
    async def opener():
        await gate.reached()
        gate.open()
        return "soon"

    root = DataJobRoot(Add(0)).after(Job(gate.hold, "late"), Job(opener)).after(DataJob(Say("last")))
    assert await run_with(kernel_of(gather, say), root) == ["late", "soon", "last"]
    assert await run_with(kernel_of(gather), Add(0)) == []


async def test_a_failure_stands_in_for_an_input_that_was_allowed_to_fail():
    root = DataJobRoot(Add(0), gather).after(Job(boom), Job(echo, 1), allow_failure=True)
    failure, one = await run_with(kernel_of(), root)
    assert (type(failure), type(failure.error), one) == (Failure, BoomError, 1)


async def test_every_attempt_gets_its_inputs_afresh():
    async def greedy(payload: Add, inputs):
        taken = inputs.pop()
        await fail_until(2)
        return taken

    assert await run_with(kernel_of(greedy), DataJobRoot(Add(0), retry=Tries(2)).after(Job(echo, 5))) == 5


async def test_a_handler_fans_out_by_returning_a_data_job():
    def split(payload: Say):
        return DataJob(Add(0)).after(*(DataJob(Add(len(word))) for word in payload.text.split()))

    assert await run_with(kernel_of(split, add), Say("one three")) == 8
    error = await outcome(run_with(kernel_of(split), Say("one three")))
    assert "add/v1" in str(error.__cause__)


Replica = Annotated[Database, "replica"]


async def test_services_are_supplied_by_type_and_defaults_stand_where_there_is_none():
    def uses(payload: Say, a: Database, b: Replica | None, *, c: Annotated[Database, []], d: int = 4, **_):
        return a.url, b.url, c.url, d

    kernel = kernel_of(uses)
    kernel.provide(Database, Database("main"))
    kernel.provide(Replica, Database("replica"))
    assert await run_with(kernel, Say("a")) == ("main", "replica", "main", 4)


def needs_database(payload: Say, db: Database): ...
def needs_anything(payload: Say, db): ...


@pytest.mark.parametrize("fn", [needs_database, needs_anything])
async def test_a_parameter_that_nothing_provides_is_named_before_any_job_runs(fn):
    first = Job(echo)
    with pytest.raises(PluginError, match=f"'db' of .*{fn.__name__}"):
        await run_with(kernel_of(fn), DataJobRoot(Say("a")).after(first))
    assert first.status is JobStatus.NEW


@pytest.mark.parametrize(
    ("own", "roots", "handlers", "attempts"),
    [
        (Tries(2), Tries(3), Tries(4), 2),
        (None, Tries(3), Tries(4), 3),
        (None, None, Tries(4), 4),
        (None, None, None, 5),
        (None, None, NoRetry(), 1),
    ],
)
async def test_a_handlers_policy_comes_after_the_jobs_and_the_roots_and_before_the_queues(
    own, roots, handlers, attempts
):
    seen = []

    @handler(retry=handlers)
    async def failing(payload: Say):
        seen.append(current_job().attempt)
        raise BoomError

    root = JobRoot(echo, DataJob(Say("a"), retry=own), retry=roots)
    await outcome(served(ParallelQueue("test", retry=Tries(5), kernel=kernel_of(failing)), root))
    assert seen == list(range(1, attempts + 1))


async def test_a_partial_of_a_handler_keeps_its_options():
    @handler(retry=Tries(3))
    async def patient(payload: Say, until):
        return await fail_until(until)

    assert await run_with(kernel_of(functools.partial(patient, until=3)), Say("a")) == 3


async def test_a_handlers_unknown_policy_is_refused_at_enqueue():
    @handler(retry="patient")
    def named(payload: Say): ...

    with pytest.raises(ValueError, match="patient"):
        await run_with(kernel_of(named), Say("a"))


@pytest.mark.parametrize(("own", "handlers"), [(None, 0.001), (0.001, NEVER)])
async def test_a_handlers_timeout_comes_after_the_jobs_and_before_the_queues(own, handlers, gate):
    @handler(timeout=handlers)
    async def stuck(payload: Say):
        await gate.hold()

    queue = ParallelQueue("test", timeout=NEVER, kernel=kernel_of(stuck))
    error = await outcome(served(queue, DataJobRoot(Say("a"), timeout=own)))
    assert isinstance(error.__cause__, TimeoutError)


async def test_a_handler_runs_in_its_executor():
    with ThreadPoolExecutor(1, "mine") as pool:

        @handler(executor=pool)
        def where(payload: Say):
            return threading.current_thread().name

        assert await run_with(kernel_of(where), Say("a")) == "mine_0"
