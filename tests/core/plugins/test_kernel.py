import importlib
import subprocess
import sys

import pytest

from tests.core import payloads
from tests.core.helpers import Recorder, Tries, echo, fail_until
from tests.core.payloads import Add, Database, Say, Shout, add, kernel_of, plugin, say, served
from tplqueue import JobRoot, Kernel, NoRetry, ParallelQueue, PluginError, handler, hookimpl

PLUGIN = """
from tplqueue import NoRetry, hookimpl

@hookimpl
def tplqueue_retry_policies():
    return {"billing": NoRetry}
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Install a distribution whose entry point `billing` names a module with the given source."""

    def install(source):
        info = tmp_path / "billing-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: billing\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text("[tplqueue]\nbilling = billing_jobs\n")
        (tmp_path / "billing_jobs.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)

    yield install
    sys.modules.pop("billing_jobs", None)


def offering(module_name, hook, offers):
    return plugin(module_name, **{hook: hookimpl(lambda: offers)})


def test_an_entry_point_is_a_plugin(install):
    install(PLUGIN)
    assert isinstance(Kernel().retry_policy({"kind": "billing"}), NoRetry)


def test_a_plugin_that_is_both_named_and_installed_counts_once(install):
    install(PLUGIN)
    kernel = Kernel([importlib.import_module("billing_jobs")])
    assert isinstance(kernel.retry_policy({"kind": "billing"}), NoRetry)


@pytest.mark.parametrize("options", [{"entry_points": False}, {"disable": ["billing"]}])
def test_an_entry_point_that_is_switched_off_is_not_imported(install, options):
    install(PLUGIN)
    with pytest.raises(ValueError, match="billing"):
        Kernel(**options).retry_policy({"kind": "billing"})
    assert "billing_jobs" not in sys.modules


@pytest.mark.parametrize(
    ("source", "cause"), [("import no_such_library", ImportError), ("def (", SyntaxError), ("1 / 0", ZeroDivisionError)]
)
def test_a_plugin_that_fails_to_import_is_named(install, source, cause):
    install(source)
    with pytest.raises(PluginError, match="billing") as raised:
        Kernel()
    assert isinstance(raised.value.__cause__, cause)


async def test_a_queue_makes_its_kernel_only_when_it_must_look_something_up(install):
    install(PLUGIN)
    async with ParallelQueue("test", retry=Tries(2)) as queue:
        await (await queue.enqueue(echo))
        assert "billing_jobs" not in sys.modules
        await (await queue.enqueue(echo, retry={"kind": "billing"}))
        assert "billing_jobs" in sys.modules


async def test_a_queue_with_no_kernel_finds_the_handlers_of_entry_points(install):
    install("from tests.core.payloads import say")
    assert await served(ParallelQueue("test"), Say("found")) == "found"


@pytest.mark.parametrize(
    "plugins",
    [
        [payloads],
        ["tests.core.payloads"],
        [offering("hooked", "tplqueue_payload_handlers", [say, add])],
        [payloads, plugin("importer", say=say), add],
    ],
)
def test_handlers_come_from_a_module_its_name_or_the_hook(plugins):
    assert kernel_of(*plugins).handlers() == {"say/v1": say, "add/v1": add}


async def test_the_marked_methods_of_an_object_are_handlers():
    class Shop:
        greeting = "hello"

        @handler
        def greet(self, payload: Say):
            return f"{self.greeting} {payload.text}"

        @handler
        @staticmethod
        def double(payload: Add): ...

        def unmarked(self, payload: Shout): ...

    kernel = kernel_of(Shop())
    assert kernel.handlers().keys() == {"say/v1", "add/v1"}
    assert await served(ParallelQueue("test", kernel=kernel), Say("you")) == "hello you"


def test_a_plugin_with_a_refused_handler_adds_none_of_its_others():
    kernel = kernel_of()
    with pytest.raises(PluginError, match="annotate"):
        kernel.register(plugin("careless", say=say, vague=handler(lambda payload: None)))
    assert (kernel.handlers(), kernel.payloads()) == ({}, {})


def test_a_lazy_proxy_in_a_plugin_is_not_woken():
    woken = []

    class Lazy:
        def __getattribute__(self, name):
            woken.append(name)
            return object.__getattribute__(self, name)

    kernel = kernel_of(plugin("app", settings=Lazy(), listed=[Lazy()], say=say))
    assert (kernel.declared(Database), list(kernel.handlers()), woken) == ([], ["say/v1"], [])


@pytest.mark.parametrize("thing", [None, [say]])
def test_what_is_no_plugin_is_refused(thing):
    with pytest.raises(TypeError, match="one handler"):
        kernel_of(thing)


def test_a_module_name_that_does_not_import_is_named():
    with pytest.raises(PluginError, match="no_such_plugin"):
        kernel_of("no_such_plugin")


def test_a_hook_that_is_not_marked_is_named():
    with pytest.raises(PluginError, match=r"careless\.tplqueue_observers.*hookimpl"):
        kernel_of(plugin("careless", tplqueue_observers=lambda: None))


def test_a_hook_that_one_plugin_implements_twice_is_named():
    mark = hookimpl(specname="tplqueue_observers")
    with pytest.raises(PluginError, match="careless implements tplqueue_observers twice"):
        kernel_of(plugin("careless", one=mark(lambda: None), two=mark(lambda: None)))


def test_a_misspelt_hook_is_named():
    with pytest.raises(PluginError, match="tplqueue_retry_polices") as raised:
        kernel_of(offering("careless", "tplqueue_retry_polices", {}))
    assert "careless" in str(raised.value)


def test_a_hook_with_an_unknown_parameter_is_named():
    with pytest.raises(PluginError, match="careless"):
        kernel_of(plugin("careless", tplqueue_observers=hookimpl(lambda surprise: {})))


def test_a_hook_that_raises_is_named():
    with pytest.raises(PluginError, match="careless"):
        kernel_of(plugin("careless", tplqueue_observers=hookimpl(lambda: 1 / 0)))


@pytest.mark.parametrize("kind", ["retry_policies", "observers", "serializers", "caches"])
def test_two_claims_on_one_name_name_both_plugins(kind):
    plugins = [offering(name, f"tplqueue_{kind}", {"prize": lambda: None}) for name in ("first", "second")]
    with pytest.raises(PluginError) as raised:
        kernel_of(*plugins)
    assert all(word in str(raised.value) for word in ("prize", "first", "second"))


def test_a_plugin_can_be_registered_later_and_kernels_share_nothing():
    kernel, other = kernel_of(), kernel_of()
    kernel.register(offering("late", "tplqueue_retry_policies", {"tries": Tries}))
    descriptor = {"kind": "tries", "max_attempts": 2}
    assert kernel.retry_policy(descriptor) == Tries(2)
    assert descriptor == {"kind": "tries", "max_attempts": 2}
    with pytest.raises(ValueError, match="tries"):
        other.retry_policy(descriptor)


def test_a_refused_plugin_leaves_the_kernel_as_it_was():
    kernel = kernel_of(offering("first", "tplqueue_retry_policies", {"tries": Tries}))
    with pytest.raises(PluginError):
        kernel.register(offering("second", "tplqueue_retry_policies", {"tries": NoRetry}))
    kernel.register(offering("third", "tplqueue_observers", {"recorder": Recorder}))
    assert kernel.retry_policy({"kind": "tries", "max_attempts": 2}) == Tries(2)


def test_an_unknown_observer_is_refused_with_the_known_names():
    kernel = kernel_of(offering("mine", "tplqueue_observers", {"recorder": Recorder}))
    assert isinstance(kernel.observer("recorder"), Recorder)
    with pytest.raises(ValueError, match=r"recoder.*recorder"):
        kernel.observer("recoder")


async def test_a_queue_closes_the_observers_it_built_and_no_others():
    built = []

    class Closable(Recorder):
        def __init__(self, label):
            super().__init__()
            self.label, self.closed_after = label, None
            built.append(self)

        def close(self):
            self.closed_after = len(self.events)

    config = {"observers": {"closable": {"label": "configured"}}}
    kernel = kernel_of(offering("mine", "tplqueue_observers", {"closable": Closable}), config=config)
    async with ParallelQueue("test", kernel=kernel) as queue:
        queue.subscribe(Closable("passed"))
        await queue.enqueue(echo)
    assert {each.label: each.closed_after for each in built} == {"configured": 3, "passed": None}


async def test_no_hook_is_called_per_job():
    calls = []
    hook = hookimpl(lambda: calls.append(1) or {"tries": Tries})
    async with ParallelQueue("test", kernel=kernel_of(plugin("mine", tplqueue_retry_policies=hook))) as queue:
        before = len(calls)
        await queue.enqueue_many(JobRoot(fail_until, 2, retry={"kind": "tries", "max_attempts": 2}) for _ in range(5))
    assert (queue.statistics().succeeded, len(calls)) == (5, before)


def query(text: str, db: "Database"):
    return text, db.url


def test_bind_supplies_the_parameters_after_the_first_by_type():
    kernel = kernel_of()
    kernel.provide(Database, Database("here"))
    assert kernel.bind(query)("select") == ("select", "here")


def test_a_parameter_that_nothing_provides_is_named():
    with pytest.raises(PluginError) as raised:
        kernel_of().bind(query)
    assert all(word in str(raised.value) for word in ("query", "db", "Database", "provide"))


def test_declared_finds_the_plugins_module_level_instances():
    main = Database("main")
    assert list(kernel_of(plugin("app", main=main, alias=main, other=1)).declared(Database)) == [main]


def test_declared_looks_inside_module_level_collections():
    a, b, c, d = map(Database, "abcd")
    circular = [a, "text"]
    circular.append(circular)
    app = plugin("app", listed=circular, pair=(b, a), by_name={"c": c, "more": [d]})
    assert kernel_of(app).declared(Database) == [a, b, c, d]


def test_core_runs_a_graph_without_importing_an_adapter():
    program = """
import sys, tplqueue
with tplqueue.BlockingQueue(tplqueue.ParallelQueue("q")) as queue:
    print(queue.enqueue(tplqueue.JobRoot(abs, tplqueue.Job(int, "-3"))).result(), "tplqueue_adapters" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-W", "error", "-c", program], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("3 False\n", "")


@pytest.mark.parametrize("pasted", [" {}\n", '"{}"', "'{}'\r\n", '\t" {} " ', "\ufeff{}"])
def test_blanks_and_quotes_around_a_cache_url_are_left_out(pasted):
    kernel = kernel_of(offering("mine", "tplqueue_caches", {"mine": lambda url: url}))
    assert kernel.cache(pasted.format("mine://a b/it's'")) == "mine://a b/it's'"


@pytest.mark.parametrize(
    "ask",
    [
        lambda kernel: kernel.cache("memory://"),
        lambda kernel: kernel.serializer("json"),
        lambda kernel: kernel.retry_policy({"kind": "linear"}),
        lambda kernel: kernel.observer("logging"),
    ],
)
def test_with_core_alone_an_unknown_name_says_what_to_install(ask, monkeypatch):
    monkeypatch.setitem(sys.modules, "tplqueue_adapters", None)
    with pytest.raises(ValueError, match=r"tplqueue-adapters.*pip install"):
        ask(Kernel(entry_points=False))
