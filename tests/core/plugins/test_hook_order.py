"""pluggy's options: tryfirst, trylast and wrappers."""

import contextlib
import itertools

import pytest

from tests.core.helpers import Tries, echo
from tests.core.payloads import add, kernel_of, plugin, say, served
from tplqueue import NoRetry, ParallelQueue, PluginError, hookimpl


def noting(name, seen, **options):
    class Note:
        def headers(self):
            return {}

        def around(self, job):
            seen.append(name)
            return contextlib.nullcontext()

    @contextlib.asynccontextmanager
    async def lifespan(kernel):
        seen.append(name)
        yield

    mark = hookimpl(**options)
    return plugin(name, tplqueue_middleware=mark(lambda: [Note()]), tplqueue_lifespan=mark(lifespan))


async def test_tryfirst_and_trylast_go_around_the_order_of_registration():
    seen = []
    options = {"last": {"trylast": True}, "a": {}, "b": {}, "first": {"tryfirst": True}}
    kernel = kernel_of(*(noting(name, seen, **each) for name, each in options.items()))
    async with kernel.lifespan():
        await served(ParallelQueue("test", kernel=kernel), echo)
    assert seen == ["first", "a", "b", "last"] * 2


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_a_wrapper_edits_the_answers_of_plugins_from_before_and_after_it(order):
    calls = []

    @hookimpl(wrapper=True)
    def rename():
        answers = yield
        for answer in answers:
            answer.update({f"my-{kind}": answer.pop(kind) for kind in list(answer)})
        return [*answers, {"added": lambda: NoRetry()}]  # noqa: PLW0108 - a new factory each time

    plugins = [
        plugin("wrapper", tplqueue_retry_policies=rename),
        plugin("a", tplqueue_retry_policies=hookimpl(lambda: calls.append("a") or {"a": Tries})),
        plugin("b", tplqueue_retry_policies=hookimpl(lambda: calls.append("b") or {"b": Tries})),
    ]
    offers = kernel_of(*(plugins[index] for index in order)).offers()["retry kind"]
    assert offers == {"none": "tplqueue", "my-a": "a", "my-b": "b", "added": "wrapper"}
    assert sorted(calls) == ["a", "b"]


def test_a_wrapper_can_take_away_only_the_handlers_that_came_from_the_hook():
    @hookimpl(hookwrapper=True)
    def drop():
        (yield).force_result([])

    kernel = kernel_of(say, plugin("a", tplqueue_payload_handlers=hookimpl(lambda: iter([add]))))
    assert kernel.handlers() == {"say/v1": say, "add/v1": add}
    kernel.register(plugin("wrapper", tplqueue_payload_handlers=drop))
    assert kernel.handlers() == {"say/v1": say}


async def test_the_first_wrapper_is_the_outermost_and_sees_errors():
    seen = []

    def wrapper(name, **options):
        def around(kernel):
            seen.append(name)
            with contextlib.suppress(PluginError):
                return (yield)
            seen.append(f"{name} caught")
            return []

        return plugin(name, tplqueue_lifespan=hookimpl(wrapper=True, **options)(around))

    broken = plugin("broken", tplqueue_lifespan=hookimpl(lambda: 1 / 0))
    async with kernel_of(broken, wrapper("a"), wrapper("b"), wrapper("first", tryfirst=True)).lifespan():
        assert seen == ["first", "a", "b", "b caught"]


def test_a_wrapper_that_forgets_to_return_the_answers_is_named():
    def forgetful():
        yield

    with pytest.raises(PluginError, match=r"careless.*return a list"):
        kernel_of(plugin("careless", tplqueue_observers=hookimpl(wrapper=True)(forgetful)))
