import json
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.system.fleet import PATIENCE
from tests.system.fleet_jobs import Step
from tplqueue import Client, JobStatus
from tplqueue_adapters.cli._app import app

SCRIPT = Path(sysconfig.get_path("scripts"), "tplqueue")
JOBS = "tests.system.fleet_jobs"


@pytest.fixture
def tplqueue(monkeypatch, tmp_path):
    """Runs the command in this process."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.delenv("TPLQUEUE_CACHE", raising=False)
    return lambda *arguments: CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_the_script_imports_from_the_current_folder_and_calls_setup_first_and_outside_the_loop(fleet):
    (fleet.folder / "boot.py").write_text(
        "import asyncio, sys\n"
        "def setup():\n"
        "    global early\n"
        "    early = 'tplqueue_adapters.retry.plugin' not in sys.modules\n"
        "    asyncio.run(asyncio.sleep(0))\n"
    )
    checks = "assert boot.early\nassert os.environ['TPLQUEUE_SETUP'] == 'boot:setup'"  # a ProcessPool repeats it
    (fleet.folder / "shop.py").write_text(f"import boot, os\n{checks}\nfrom {JOBS} import on_a_thread\n")
    run = fleet.client.enqueue(Step("job"))
    worker = fleet.spawn(SCRIPT, "worker", "shop", "--setup", "boot:setup", "--until-empty")
    assert worker.exit_status() == 0
    assert fleet.client.result(run, 0) == worker.worker_pid


def test_the_flags_choose_the_cache_over_the_environment_and_one_queue_of_it(fleet):
    elsewhere = fleet.client.enqueue(Step("in the environment's cache"))
    url = f"sqlite:///{fleet.folder / 'other.db'}"
    with Client(url) as default, Client(url, "mail") as mail:
        left, _, _ = default.enqueue(Step("default")), mail.enqueue(Step("mail")), mail.enqueue(Step("bad", failures=1))
        worker = fleet.spawn(SCRIPT, "worker", JOBS, "--cache", url, "--queue", "mail", "--until-empty")
        assert worker.exit_status() == 0  # a dead letter is finished
        assert default.info(left).status is fleet.client.info(elsewhere).status is JobStatus.STORED
    assert sorted(fleet.journal.names("start")) == ["bad", "mail"]
    assert "RuntimeError: attempt 1 fails" in worker.log


def test_a_handler_that_cannot_be_supplied_stops_the_worker_before_any_job_runs(fleet):
    (fleet.folder / "needy.py").write_text(
        f"import tplqueue\nfrom {JOBS} import Step\n@tplqueue.handler\ndef run(step: Step, mailer: dict): ...\n"
    )
    run = fleet.client.enqueue(Step("job"))
    worker = fleet.start("needy")
    assert worker.exit_status() == 1
    assert re.fullmatch(r"Error: .*mailer.*\n", worker.log)
    assert fleet.client.jobs(run)[0].started_at is None


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        ("worker", 2, "--cache or TPLQUEUE_CACHE"),
        ("wroker", 2, "wroker"),
        ("--cache memory:// worker", 2, "--cache"),
        ("worker --cache memory:// --parallelism 0", 2, "--parallelism"),
        ("worker --cache memory:// --processes 0", 2, "neither a number from 1 up nor auto"),
        ("worker --cache memory:// --max-memory 500", 2, "give a unit"),
        ("worker --cache memory:// --max-memory lots", 2, "not a size"),
        ("worker --cache sqlite:///jobs.db --only=", 1, "blank"),
        ("worker --cache sqlite:///jobs.db absent_module", 1, "'absent_module' failed to import"),
        ("worker --cache memory:// --lease soon", 2, "--lease"),
        ("worker --cache memory:// --lease 0", 1, "lease must be"),
        ("worker --cache memory:// --grace nan", 1, "grace must be"),
        ("worker --cache memory:// --queue=", 1, "blank"),
        ("worker --cache jobs.db", 1, "sqlite:///jobs.db"),
        ("worker --cache sqlit://user:hunter2@localhost/jobs", 1, "did you mean 'sqlite'"),
        ("worker --cache sqlite:///absent/jobs.db", 1, "absent"),
        ("worker --cache memory:// absent_module", 1, "'absent_module' failed to import"),
        ("worker --cache memory:// shop/jobs.py", 2, "is a path"),
        ("plugins --setup django", 2, "django:setup"),
        ("plugins --setup json:absent", 1, "--setup json:absent failed: AttributeError"),
        ("plugins --setup json:loads", 1, "--setup json:loads failed: TypeError"),
    ],
)
def test_bad_input_gets_one_line_that_names_the_cause(tplqueue, arguments, status, complaint):
    result = tplqueue(*arguments.split())
    assert (result.exit_code, result.stdout) == (status, "")
    assert re.fullmatch(r"Error: .*\n", result.stderr)
    assert complaint in result.stderr
    assert "hunter2" not in result.stderr


def test_a_plugins_own_error_stays_one_line_of_text(tplqueue):
    Path("noisy_plugin.py").write_text(r"raise RuntimeError('one\ntwo\x1b[2J')")
    assert tplqueue("plugins", "noisy_plugin").stderr.endswith(r"RuntimeError: one\ntwo\x1b[2J" + "\n")


def test_plugins_lists_the_same_as_tables_and_as_json(tplqueue):
    data = json.loads(tplqueue("plugins", JOBS, "--json").stdout)
    assert {"name": "retry", "module": "tplqueue_adapters.retry.plugin"}.items() <= next(
        plugin for plugin in data["plugins"] if plugin["name"] == "retry"
    ).items()
    assert {"kind": "cache URL scheme", "name": "sqlite", "plugin": "tplqueue_adapters.caches.plugin"} in data["offers"]
    assert {"payload_id": "fleet.step", "handler": f"{JOBS}.on_a_thread"} in data["handlers"]
    lines = [re.split(r"  +", line.strip()) for line in tplqueue("plugins", JOBS).stdout.splitlines()]
    assert [row for rows in data.values() for row in rows if list(row.values()) not in lines] == []


def test_plugins_names_the_function_beneath_a_partial_handler(tplqueue):
    Path("partial_plugin.py").write_text(
        "import functools, tplqueue\n"
        "class Ping: payload_id = 'ping'\n"
        "def answer(payload: Ping, word): ...\n"
        "pong = tplqueue.handler(functools.partial(answer, word='pong'))\n"
    )
    handlers = json.loads(tplqueue("plugins", "partial_plugin", "--json").stdout)["handlers"]
    assert {"payload_id": "ping", "handler": "partial_plugin.answer"} in handlers


def test_a_name_in_a_table_stays_text(tplqueue):
    Path("odd_plugin.py").write_text(
        "import tplqueue\n@tplqueue.hookimpl\ndef tplqueue_observers(): return {'[red]:smile:\\x1b[2J': print}\n"
    )
    assert r"[red]:smile:\x1b[2J" in tplqueue("plugins", "odd_plugin").stdout


def test_without_its_extra_the_command_names_it():
    code = "import sys; sys.modules['click'] = None; from tplqueue_adapters.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert done.returncode == 1
    assert re.fullmatch(r"Error: The tplqueue command needs the 'cli' extra .*\n", done.stderr)
