"""Processes of the released tplqueue, which has format 1, lose nothing when their store is migrated under them."""

import json
import os
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.adapters.formats import app
from tests.adapters.formats.support import FOLDER, migrate, sql
from tests.system.fleet import wait_until
from tplqueue import CacheError, CacheQueue, Client, Kernel, ParallelQueue

RELEASE = "e9505ab"
REFUSED = {"error": "CacheError"}
STOPPED = {"error": "QueueClosed"}


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The import path of the released packages."""
    folder = tmp_path_factory.mktemp("released")
    try:
        archive = subprocess.check_output(["git", "archive", RELEASE, "packages"], cwd=Path(__file__).parents[3])
    except (OSError, subprocess.CalledProcessError):
        pytest.skip(f"the released commit {RELEASE} is not available; this needs git and a full clone")
    subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
    # Its own entry points, which hide the installed ones.
    adapters = folder / "packages/tplqueue-adapters"
    plugins = tomllib.loads((adapters / "pyproject.toml").read_text())["project"]["entry-points"]["tplqueue"]
    (info := adapters / "src/tplqueue_adapters-0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: tplqueue-adapters\nVersion: 0\n")
    (info / "entry_points.txt").write_text("[tplqueue]\n" + "".join(f"{k} = {v}\n" for k, v in plugins.items()))
    return os.pathsep.join(map(str, folder.glob("packages/*/src")))


class Old(subprocess.Popen):
    def tell(self, line):
        print(line, file=self.stdin, flush=True)

    def hear(self):
        return json.loads(self.stdout.readline())

    def ask(self, line):
        self.tell(line)
        return self.hear()


@pytest.fixture
def old(released, cache_url):
    """Starts a released process on the store."""
    with ExitStack() as stack:

        def start():
            command = [sys.executable, FOLDER / "old_program.py", cache_url]
            env = os.environ | {"PYTHONPATH": released}
            process = stack.enter_context(
                Old(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env)
            )
            stack.callback(process.kill)
            return process

        yield start


def stored_runs(url):
    return {run_id for (run_id,) in sql(url, "SELECT run_id FROM jobs")}


async def results(url, run_ids):
    async with CacheQueue(url, ParallelQueue("default"), kernel=Kernel([app]), pulse=0.05) as queue:
        await queue.join()
        return [queue.client.result(run_id, 0) for run_id in run_ids]


async def test_a_connected_producer_gets_an_error_for_every_kind_of_enqueue_and_for_reading(old, cache_url):
    producer = old()
    calls = ["one", "one", "graph 2", "graph 40", *["borrowed"] * cache_url.startswith("postgres")]
    accepted = [producer.ask(call) for call in [*calls, "keyed a", "one"]]
    assert producer.ask(f"info {accepted[0]}") == accepted[0]
    assert migrate(cache_url)
    for call in [*calls, "keyed b", f"info {accepted[0]}", f"cancel {accepted[0]}"]:
        assert producer.ask(call) == REFUSED, call
    assert stored_runs(cache_url) == set(accepted)
    assert sql(cache_url, "SELECT name FROM marks") == [("a",)]
    assert set(await results(cache_url, accepted)) == {"old"}


def test_a_producer_in_full_flow_has_stored_exactly_what_it_was_told_was_stored(old, cache_url):
    producer = old()
    accepted = [producer.ask("one")]
    producer.tell("one\n" * 300)
    accepted.append(producer.hear())
    with Client(cache_url) as client:
        client.now()
    answers = [*accepted, *(producer.hear() for _ in range(299)), producer.ask("one")]
    assert answers[-1] == REFUSED
    assert stored_runs(cache_url) == {answer for answer in answers if isinstance(answer, str)}


async def test_a_live_worker_is_spared_by_opening_and_stopped_by_the_command_and_its_job_runs_again(old, cache_url):
    worker = old()
    run_id = worker.ask("slow")
    assert {worker.ask("work"), worker.hear()} == {"working", "started"}
    wait_until(lambda: sql(cache_url, "SELECT name FROM marks WHERE kind = 'worker'"))
    with Client(cache_url) as client, pytest.raises(CacheError, match=r"1 live worker.*`tplqueue migrate`"):
        client.enqueue(app.Say("new"))
    assert sql(cache_url, "SELECT count(token) FROM jobs") == [(1,)]

    assert migrate(cache_url)
    assert worker.ask("") == STOPPED  # the line ends its job, which it must not acknowledge
    assert sql(cache_url, "SELECT stage FROM jobs") == [("leased",)]
    assert await results(cache_url, [run_id]) == ["slow"]


def test_an_idle_worker_stops_with_an_error(old, cache_url):
    worker = old()
    assert worker.ask("work") == "working"
    assert migrate(cache_url)
    assert worker.hear() == STOPPED


def test_a_process_that_starts_later_refuses_the_store(old, cache_url):
    with Client(cache_url) as client:
        client.now()
    assert old().ask("one") == REFUSED
