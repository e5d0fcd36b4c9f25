"""Classes and objects whose methods are handlers."""

from dataclasses import dataclass

import pytest

import tplqueue
from tests.adapters.events.orders import OrderEvent, Paid, Placed, Shipped
from tplqueue import JobFailed, Kernel, NoRetry, PluginError, current_job
from tplqueue_adapters.events import EventQueue
from tplqueue_adapters.retry import LinearBackoff


class Ledger:
    def __init__(self):
        self.unpaid = set()

    @tplqueue.handler
    async def open(self, event: Placed):
        self.unpaid.add(event.number)

    @tplqueue.handler
    def settle(self, event: Paid):
        self.unpaid.remove(event.number)
        return self.unpaid

    def unmarked(self, event: Shipped): ...

    @property
    def balance(self):
        raise AssertionError("a property was read")


class Mailer: ...


@pytest.mark.parametrize("make", [lambda: Ledger, Ledger], ids=["class", "object"])
@pytest.mark.parametrize("late", [False, True], ids=["before opening", "while open"])
async def test_marked_methods_handle_events_on_one_instance(make, late):
    queue, source = EventQueue("orders", retry=None), make()
    if not late:
        assert queue.handler(source) is source
    async with queue:
        if late:
            queue.handler(source)
        await queue.enqueue_many([Placed(1), Placed(2)])
        assert await (await queue.enqueue(Paid(1))) == {2}
        with pytest.raises(TypeError, match="no handler"):
            await queue.enqueue(Shipped())


async def test_a_class_and_its_methods_get_the_services_provided_before_the_queue_opens():
    kernel, mailer = Kernel(), Mailer()
    queue = EventQueue("orders", kernel=kernel)

    @queue.handler
    @dataclass
    class Receipts:
        mailer: Mailer

        @tplqueue.handler
        def send(self, event: Paid, again: Mailer):
            return self.mailer, again

    with pytest.raises(PluginError, match="mailer"):
        await queue.__aenter__()
    kernel.provide(Mailer, mailer)
    async with queue:
        assert await (await queue.enqueue(Paid())) == (mailer, mailer)


@pytest.mark.parametrize("instance", [False, True])
async def test_every_kind_of_method_runs_once_in_the_order_of_definition(instance):
    class Base:
        @tplqueue.handler
        def zebra(self, event: Paid):
            return "inherited"

        @tplqueue.handler
        def yak(self, event: Paid):
            return "overridden"

    class Derived(Base):
        @tplqueue.handler
        def yak(self, event: Paid):
            return "overriding"

        @staticmethod
        @tplqueue.handler
        def static(event: Paid):
            return "static"

        @classmethod
        @tplqueue.handler
        def of_the_class(cls, event: Paid):
            return cls.__name__

    queue, source = EventQueue("orders"), Derived() if instance else Derived
    queue.handler(source)
    async with queue:
        queue.handler(source)
        assert await (await queue.enqueue(Paid())) == ["inherited", "overriding", "static", "Derived"]


async def test_two_equal_objects_each_get_the_event():
    @dataclass
    class Counter:
        @tplqueue.handler
        def count(self, event: Paid):
            return id(self)

    queue, counters = EventQueue("orders"), [Counter(), Counter()]
    for counter in counters:
        queue.handler(counter)
    async with queue:
        assert await (await queue.enqueue(Paid())) == [id(counter) for counter in counters]


async def test_a_methods_own_options_come_before_those_of_its_class():
    queue = EventQueue("orders")

    @queue.handler(retry=LinearBackoff(max_attempts=2, delay=0))
    class Failing:
        @tplqueue.handler(retry=NoRetry())
        def once(self, event: Paid):
            raise OSError(current_job().attempt)

        @tplqueue.handler
        def twice(self, event: Paid):
            raise OSError(current_job().attempt)

    async with queue:
        with pytest.raises(JobFailed):
            await (await queue.enqueue(Paid()))
    letters = queue.dead_letters()
    assert {letter.handler.__name__: letter.attempts for letter in letters} == {"once": 1, "twice": 2}
    assert all(isinstance(letter.handler.__self__, Failing) for letter in letters)


async def test_a_class_with_one_refused_method_adds_none():
    class Mixed(Ledger):
        @tplqueue.handler
        def stray(self, event: int): ...

    async with EventQueue("orders", event_base=OrderEvent) as queue:
        with pytest.raises(TypeError, match=r"stray.*outside"):
            queue.handler(Mixed)
        with pytest.raises(TypeError, match="no handler"):
            await queue.enqueue(Placed())


@pytest.mark.parametrize("source", [Mailer, Mailer(), Ledger.unmarked])
def test_what_has_no_marked_method_is_refused_with_the_way_to_mark_one(source):
    with pytest.raises(TypeError, match=r"@tplqueue\.handler"):
        EventQueue("orders").handler(source)
