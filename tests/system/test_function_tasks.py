"""An app as a user runs it: a script that enqueues, and `tplqueue worker shop`."""

import json
import os
import re
import subprocess
import sys

import pytest

SHOP = """
import os, sys, time
from dataclasses import dataclass
from pathlib import Path

from tplqueue import Job, JobFailed
from tplqueue_adapters.executors import ProcessPool
from tplqueue_adapters.schedules import Every
from tplqueue_adapters.tasks import App

app = App(os.environ.get("SHOP_URL"))
pool = ProcessPool(1)

@dataclass
class Receipt:
    order: int

@app.task(queue="mail")
def send(order: int) -> Receipt:
    return Receipt(order)

@app.task
def place(order: int) -> str:
    return send.enqueue(order).id

@app.task(executor=pool)
def place_from_a_pool(order: int) -> str:
    return place.enqueue(order).id

@app.task
def total(receipts: list[Receipt]) -> int:
    return sum(receipt.order for receipt in receipts)

@app.task(executor=pool)
def render(order: int) -> Receipt:
    assert "multiprocessing.spawn" in sys.modules
    return Receipt(order)

@app.task(executor=pool)
async def split(first: Receipt) -> Job[int]:
    return total.job([first, render.job(2), render.job(3)])

@app.task(executor=pool, timeout=1, queue="mail")
def hang():
    time.sleep(600)

if "SHOP_TICKS" in os.environ:
    @app.task(schedule=Every(0.05), queue="mail")
    def tick(path: str = "ticked"):
        Path(path).touch()

if __name__ == "__main__":
    exec(sys.argv[1])
"""
TPLQUEUE = ("-m", "tplqueue_adapters.cli")


@pytest.fixture
def python(tmp_path, monkeypatch):
    (tmp_path / "shop.py").write_text(SHOP)
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("TPLQUEUE_")]:
        monkeypatch.delenv(name)

    def run(*arguments, status=0):
        done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=90, check=False)
        assert done.returncode == status, done.stderr
        return (done.stderr if status else done.stdout).strip()

    return run


def test_a_worker_finds_the_apps_cache_and_all_its_queues(python, cache_url, monkeypatch):
    monkeypatch.setenv("SHOP_URL", cache_url)
    monkeypatch.setenv("TPLQUEUE_CACHE", "sqlite:///another.db")
    ids = python("shop.py", "print(place.enqueue(17).id, app.enqueue(split.job(render.job(1))).id)").split()
    typed = python(*TPLQUEUE, "enqueue", "shop.send", '{"order": 18}', "--import", "shop")
    assert "mail" in python(*TPLQUEUE, "status", "--import", "shop")
    python(*TPLQUEUE, "worker", "shop", "--until-empty")
    results = f"a, b, c = map(app.handle, {[*ids, typed]}); print(app.handle(a.result(0)).result(0), b.result(0))"
    assert python("-m", "shop", f"{results}; print(c.info().queue)") == "Receipt(order=17) 6\nmail"


def test_the_cache_flag_reaches_the_enqueues_of_jobs_also_in_a_pool(python, monkeypatch, tmp_path):
    monkeypatch.setenv("SHOP_URL", "sqlite:///own.db")
    cache = ("--cache", "sqlite:///flag.db")
    python(*TPLQUEUE, "enqueue", "shop.place_from_a_pool", '{"order": 1}', "--import", "shop", *cache)
    python(*TPLQUEUE, "worker", "shop", "--until-empty", *cache)
    counts = json.loads(python(*TPLQUEUE, "status", "--json", *cache))
    assert sorted(re.findall(r'"succeeded": (\d+)', json.dumps(counts))) == ["1", "2"], counts
    assert not (tmp_path / "own.db").exists()


def test_a_worker_whose_app_has_no_cache_says_how_to_name_one(python):
    assert "name a cache" in python(*TPLQUEUE, "worker", "shop", status=1)


def test_a_script_that_is_also_a_configured_module_defines_its_tasks_once(python, tmp_path):
    (tmp_path / "tplqueue.toml").write_text('cache = "sqlite:///jobs.db"\nmodules = ["shop"]\n')
    run_id = python("shop.py", "print(hang.enqueue().id)")
    python(*TPLQUEUE, "worker", "--until-empty")
    assert "timed out after 1 s" in python(*TPLQUEUE, "show", run_id)


def test_a_payload_id_is_the_same_however_its_module_is_run(python, tmp_path):
    (tmp_path / "store").mkdir()
    (tmp_path / "store/__init__.py").touch()
    (tmp_path / "shop.py").rename(tmp_path / "store/shop.py")
    ways = [("store/shop.py",), ("-m", "store.shop")]
    assert [python(*way, "print(send.payload_id)") for way in ways] == ["store.shop.send"] * 2


def test_a_script_runs_its_own_tasks_in_a_process_pool(python):
    program = """
from tplqueue import BlockingQueue, ParallelQueue
with pool, BlockingQueue(ParallelQueue("any", 2)) as queue:
    print(queue.enqueue(split.job(render.job(1))).result())
"""
    assert python("shop.py", program) == "6"


def test_a_schedule_makes_a_task_recurring(python, monkeypatch):
    monkeypatch.setenv("SHOP_URL", "sqlite:///jobs.db")
    monkeypatch.setenv("SHOP_TICKS", "1")
    program = """
import subprocess
with subprocess.Popen([sys.executable, "-m", "tplqueue_adapters.cli", "worker", "shop"]) as worker:
    try:
        for _ in range(2):
            deadline = time.monotonic() + 40
            while not Path("ticked").exists():
                assert time.monotonic() < deadline
                time.sleep(0.02)
            Path("ticked").unlink()
    finally:
        worker.terminate()
"""
    python("shop.py", program)
    assert "shop.tick" in python(*TPLQUEUE, "schedules", "--import", "shop", "--queue", "mail")


def test_an_app_that_has_connected_enqueues_from_forked_children(python, cache_url, monkeypatch):
    monkeypatch.setenv("SHOP_URL", cache_url)
    program = """
send.enqueue(0)
children = []
for _ in range(3):
    if not (pid := os.fork()):
        for order in range(20):
            send.enqueue(order)
        sys.exit()
    children.append(pid)
    send.enqueue(0)
print([os.waitpid(pid, 0)[1] for pid in children], app.client("mail").statistics().runs)
"""
    assert python("shop.py", program) == "[0, 0, 0] 64"
