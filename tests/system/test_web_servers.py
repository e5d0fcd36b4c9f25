"""A client in the processes that servers and event loops fork."""

import concurrent.futures
import contextlib
import os
import signal
import socket
import sys
import urllib.request
from pathlib import Path

import psycopg
import pytest

from tests.adapters.sqlite_helpers import connected, make_store, sound_runs
from tests.system.fleet import PATIENCE, ROOT, Fleet, Process, wait_until

APP = """
import os, tplqueue
from tests.adapters.sqlite_helpers import Note

client = tplqueue.Client(os.environ["TPLQUEUE_CACHE"])
client.enqueue(Note("at import"))
waiting = 0

def application(environ, start_response):
    global waiting
    start_response("200 OK", [])
    if environ["PATH_INFO"] == "/waiting":
        return [str(waiting).encode()]
    waiting += 1
    return [client.enqueue(Note()).encode()]
"""

STARTS_A_PROCESS = """
import asyncio, concurrent.futures, multiprocessing, os, sys, threading, time, tplqueue, uvloop
from tests.adapters.sqlite_helpers import Note

client = tplqueue.Client(os.environ["TPLQUEUE_CACHE"])

def is_waiting(thread):
    return sys._current_frames()[thread.ident].f_code.co_name in ("nap", "keep_waiting")

def count():
    return client.statistics().runs

async def main():
    (writer := threading.Thread(target=client.enqueue, args=[Note()])).start()
    while not is_waiting(writer):
        await asyncio.sleep(0.01)
    if sys.argv[1] == "pool":
        with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            assert await asyncio.wrap_future(pool.submit(count)) == 1
    else:
        await (await asyncio.create_subprocess_exec("true")).wait()
    print("started", flush=True)
    writer.join()

uvloop.run(main())
"""


@contextlib.contextmanager
def serving(fleet, *command):
    """Run a server on a socket of ours, whose descriptor stands for `{}`, and give a function that calls it."""
    (fleet.folder / "app.py").write_text(APP)
    env = os.environ | {"TPLQUEUE_CACHE": fleet.cache_url, "PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path])}
    with socket.create_server(("127.0.0.1", 0)) as listener:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def get(route=""):
            with opener.open(f"http://127.0.0.1:{listener.getsockname()[1]}/{route}", timeout=PATIENCE / 3) as answer:
                return answer.read().decode()

        arguments = [part.format(listener.fileno()) for part in command]
        options = {"cwd": fleet.folder, "env": env, "pass_fds": [listener.fileno()], "process_group": 0}
        with Process(arguments, fleet.folder / "server.log", **options) as server:
            try:
                yield get
            finally:
                os.killpg(server.pid, signal.SIGKILL)
                print(server.log)


def test_gevent_workers_go_on_serving_while_twenty_callers_wait_for_the_lock(tmp_path):
    path = tmp_path / "jobs.db"
    gunicorn = (sys.executable, "-m", "gunicorn", "-k", "gevent", "--preload", "--no-control-socket", "-b", "fd://{}")
    with (
        Fleet(f"sqlite:///{path}", tmp_path) as fleet,
        concurrent.futures.ThreadPoolExecutor(20) as callers,
        serving(fleet, *gunicorn, "app") as get,
    ):
        stored = [get()]
        with connected(path) as holder:
            holder.execute("BEGIN IMMEDIATE")
            calls = [callers.submit(get) for _ in range(20)]
            wait_until(lambda: get("waiting") == "21")
        stored += [call.result() for call in calls]
    assert len(set(stored) & set(sound_runs(path))) == 21


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_a_client_used_at_import_works_in_each_of_uwsgis_workers(tmp_path, request, store):
    url = request.getfixturevalue("postgres_url") if store == "postgres" else f"sqlite:///{tmp_path}/jobs.db"
    uwsgi = (str(Path(sys.executable).with_name("pyuwsgi")), "--master", "--processes=4", "--module=app")
    with Fleet(url, tmp_path) as fleet, concurrent.futures.ThreadPoolExecutor(8) as callers:
        with serving(fleet, *uwsgi, "--disable-logging", "--http-socket=fd://{}") as get:
            stored = set(callers.map(get, [""] * 200))
        assert len(stored & {run.id for run in fleet.client.runs("waiting", None)}) == 200


def test_a_uwsgi_worker_does_not_use_the_connection_of_its_master(tmp_path, postgres_url):
    uwsgi = (str(Path(sys.executable).with_name("pyuwsgi")), "--master", "--module=app", "--http-socket=fd://{}")
    sessions = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend'"
    with (
        Fleet(postgres_url, tmp_path) as fleet,
        psycopg.connect(postgres_url, autocommit=True) as connection,
        serving(fleet, *uwsgi) as get,
    ):
        assert get("waiting") == "0"  # so the master has enqueued, and forked
        before = set(connection.execute(sessions))
        get()
        assert set(connection.execute(sessions)) - before


@pytest.mark.parametrize("way", ["pool", "subprocess"])
def test_a_process_starts_while_the_store_is_locked(tmp_path, way):
    make_store(path := tmp_path / "jobs.db")
    with Fleet(f"sqlite:///{path}", tmp_path) as fleet:
        with connected(path) as holder:
            holder.execute("BEGIN IMMEDIATE")
            process = fleet.spawn(sys.executable, "-c", STARTS_A_PROCESS, way).wait_for_log("started")
        assert process.exit_status() == 0, process.log
    assert len(sound_runs(path)) == 2
