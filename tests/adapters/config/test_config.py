import re
import sys
import traceback
from pathlib import Path

import pytest

from tests.stored.helpers import App, Step
from tplqueue import FifoQueue, Kernel, QueueFull
from tplqueue_adapters.config import Queues, load_config

FILE = """cache = "sqlite:///données/jobs.db"

[retry_policies.patient]
kind = "linear"
max_attempts = inf
delay = 0.0

[queues."café"]
retry = "patient"
capacity = 2

[observers.audit]
path = "audit.jsonl"
"""
SECRET = "postgresql://me:hunter2@localhost/jobs"


@pytest.fixture(autouse=True)
def folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for name in ("TPLQUEUE_CACHE", "TPLQUEUE_CONFIG"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


def save(text, name="tplqueue.toml"):
    Path(name).write_bytes(text.encode())


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("tplqueue.toml", FILE),
        ("tplqueue.toml", "\ufeff\r\n" + FILE.replace("\n", "\r\n\r\n")),
        ("pyproject.toml", "\ufeff[tool.tplqueue]\n" + FILE.replace("[", "[tool.tplqueue.")),
    ],
)
def test_a_file_means_the_same_however_it_was_saved_and_from_any_folder(folder, monkeypatch, name, text):
    expected = {
        "cache": f"sqlite:///{folder}/données/jobs.db",
        "modules": [],
        "retry_policies": {"patient": {"kind": "linear", "max_attempts": None, "delay": 0}},
        "limits": {},
        "queues": {"café": {"retry": "patient", "capacity": 2}},
        "observers": {"audit": {"path": str(folder / "audit.jsonl")}},
        "worker": {},
    }
    save(text, name)
    assert load_config() == expected
    Path("inner").mkdir()
    monkeypatch.chdir("inner")
    save("[project]\n", "pyproject.toml")
    assert load_config() == expected
    monkeypatch.chdir(folder.parent)
    assert load_config(f"{folder.name}/{name}") == expected
    monkeypatch.setenv("TPLQUEUE_CONFIG", str(folder / name))
    assert Kernel(config=load_config()).config == expected


def test_a_file_in_a_folder_that_anybody_can_write_to_is_not_picked_up_from_below(folder, monkeypatch):
    save('modules = ["planted"]')
    Path("inner").mkdir()
    folder.chmod(0o777)
    monkeypatch.chdir("inner")
    assert load_config()["modules"] == []


@pytest.mark.parametrize("url", ["sqlite:////var/jobs.db", "sqlite:///:memory:", "sqlite:///", "memory://", SECRET])
def test_only_a_relative_sqlite_path_is_changed(url):
    save(f'cache = "{url}"')
    assert load_config()["cache"] == url


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"cahce = '{SECRET}'", "did you mean 'cache'?"),
        ("queues.a.max_paralelism = 2", "did you mean 'max_parallelism'? (in queues.a)"),
        ("queues.a.retry = {kind = 'linear', dealy = 1}", "did you mean 'delay'? (in queues.a.retry)"),
        ("queues.a.serializer = 'jsno'", "did you mean 'json'?"),
        ("queues.a.retry = 'patent'\nretry_policies.patient.kind = 'none'", "did you mean 'patient'?"),
        ("retry_policies.a = {kind = 'linear', max_attempt = 2}", "did you mean 'max_attempts'? (in retry_policies.a)"),
        ("retry_policies.a.kind = 'liner'", "did you mean 'linear'?"),
        (f"retry_policies.a.cache = '{SECRET}'", "retry_policies.a needs the key 'kind'"),
        ("observers.loging = {}", "did you mean 'logging'?"),
        (f"observers.logging.loger = '{SECRET}'", "did you mean 'logger'? (in observers.logging)"),
        ("observers.audit = {}", "'path' (in observers.audit)"),
        ("observers.audit.path = 1", "observers.audit.path must be a string"),
        ("observers.console.transient = 'false'", "transient must be bool, not str (in observers.console)"),
        (f"cache = ['{SECRET}']", "cache must be a URL, as a string, not list"),
        (f"[queues]\ncache = '{SECRET}'", "queues.cache must be a table, not str"),
        ("modules = 'shop'", "modules must be a list"),
        ("modules = ['shop', 1]", "modules[1] must be a string"),
        ("modules = ['shop/jobs.py']", "modules[0] is a path"),
        ("queues.a.max_parallelism = '2'", "queues.a.max_parallelism must be a whole number"),
        ("queues.a.fifo = 'false'", "queues.a.fifo must be true or false"),
        ("queues.a.lease = inf", "queues.a.lease must be seconds"),
        ("queues.a.timeout = 0", "queues.a.timeout must be finite and more than 0"),
        ("queues.a = {fifo = true, max_parallelism = 2}", "queues.a is fifo"),
        ("retry_policies.a = {kind = 'linear', delay = '1s'}", "delay must be seconds"),
        (f"\ncache = {SECRET}", "tplqueue.toml: Invalid value (at line 2"),
    ],
)
def test_a_mistake_is_named_and_no_password_is(text, message):
    save(text)
    with pytest.raises(ValueError, match=re.escape(message)) as raised:
        Kernel(config=load_config())
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


def test_a_named_file_that_cannot_be_used_is_an_error():
    save("[project]\n", "pyproject.toml")
    Path("latin.toml").write_bytes(b"# zo\xeb")
    for name, message in {"absent.toml": "cannot read", "pyproject.toml": "has no", "latin.toml": "not UTF-8"}.items():
        with pytest.raises(ValueError, match=message):
            load_config(name)


async def test_a_queue_in_memory_has_its_configured_options():
    save(FILE)
    app = App()
    async with Queues(Kernel([app.step], config=load_config())).in_memory("café", paused=True) as queue:
        runs = [queue.enqueue_nowait(Step(label, fails=5)) for label in "ab"]
        with pytest.raises(QueueFull):
            queue.enqueue_nowait(Step("c"))
    assert [await run for run in runs] == ["a", "b"]
    assert "succeeded" in Path("audit.jsonl").read_text()


async def test_a_client_of_a_fifo_queue_enqueues_into_its_lane_within_its_capacity():
    app = App()
    options = {"fifo": True, "capacity": 2, "retry": {"kind": "linear", "delay": 0}, "pulse": 0.02}
    queues = Queues(Kernel([app.step], config={"cache": "sqlite:///jobs.db", "queues": {"mail": options}}))
    with queues.client("mail") as client:
        client.enqueue_many([Step("a", fails=2), Step("b")])
        with pytest.raises(QueueFull):
            client.enqueue(Step("c"))
    async with queues.cache_queue("mail") as queue:
        await queue.join()
    assert app.calls == ["a", "a", "a", "b"]
    assert isinstance(queues.in_memory("mail"), FifoQueue)


def test_a_queue_needs_a_known_name_known_options_and_a_cache():
    queues = Queues(Kernel(config={"queues": {"mail": {"lease": 5, "grace": 1}}}))
    assert queues.options("mail", lease=9) == {"lease": 9, "grace": 1}
    with pytest.raises(ValueError, match="did you mean 'mail'"):
        queues.in_memory("mial")
    with pytest.raises(ValueError, match="did you mean 'lease'"):
        queues.in_memory("mail", laese=1)
    with pytest.raises(ValueError, match="names no cache"):
        queues.client("mail")


@pytest.mark.parametrize("url", ["sqlite+aiosqlite:///jobs.db", " sqlite:///jobs.db ", '\ufeff"sqlite:///jobs.db"'])
def test_a_pasted_sqlite_url_also_starts_from_the_files_folder(folder, url):
    save(f"cache = '{url}'")
    assert load_config()["cache"] == f"sqlite:///{folder}/jobs.db"


def test_a_queues_durations_may_have_units():
    save('[queues.mail]\ntimeout = "5m"\nkeep_finished = "7 days"')
    assert load_config()["queues"] == {"mail": {"timeout": 300, "keep_finished": 604_800}}
    save('[queues.mail]\ntimeout = "1:30"')
    with pytest.raises(ValueError, match=r"queues\.mail\.timeout.*'1:30'"):
        load_config()


def test_a_rates_period_may_have_units():
    save('[limits.api]\nrate = 600\nper = "1m"')
    assert load_config()["limits"] == {"api": {"rate": 600, "per": 60}}
    save('[limits.api]\nrate = 600\nper = "1 month"')
    with pytest.raises(ValueError, match=r"limits\.api\.per.*'1 month'"):
        load_config()


def test_a_table_that_was_copied_from_pyproject_is_read():
    save("[tool.tplqueue.queues.mail]\ncapacity = 2")
    assert load_config()["queues"] == {"mail": {"capacity": 2}}


def test_a_sqlite_path_may_be_quoted_or_start_at_home(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder / "home"))
    save("""cache = 'sqlite:///"my jobs.db"'""")
    assert load_config()["cache"] == f"sqlite:///{folder}/my jobs.db"
    save('cache = "sqlite:///~/jobs.db"')
    assert load_config()["cache"] == f"sqlite:///{folder}/home/jobs.db"
    Path("~").mkdir()
    Path("~/jobs.db").touch()
    with pytest.raises(ValueError, match="could mean"):
        load_config()


@pytest.mark.parametrize(
    ("written", "size"),
    [("'500MB'", 500_000_000), ("'1.5 GiB'", 3 * 2**29), ("'512m'", 2**29), ("2000000", 2_000_000), ("inf", None)],
)
def test_a_workers_memory_may_have_a_unit(written, size):
    save(f"[worker]\nprocesses = 'auto'\nmax_memory = {written}")
    assert load_config()["worker"] == {"processes": "auto", "max_memory": size}


@pytest.mark.parametrize("line", ["processes = 0", "processes = 'all'", "max_jobs = 1.5", "max_memory = 500"])
def test_a_bad_worker_option_is_refused_by_name(line):
    save(f"[worker]\n{line}")
    with pytest.raises(ValueError, match=rf"worker\.{line.split()[0]}"):
        load_config()
