"""Bodies for the tests of `ProcessPool`, and a module for a worker to load."""

import asyncio
import ctypes
import multiprocessing
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from tplqueue import current_job, handler
from tplqueue_adapters.executors import ProcessPool

PATIENCE = 60
SLEEPER = [sys.executable, "-S", "-c", f"import time; time.sleep({PATIENCE})"]
WAS_SET_UP = os.environ.get("POOL_WAS_SET_UP_IN") == str(os.getpid())
KEPT = []
pool = ProcessPool(1)


@dataclass
class Hang:
    payload_id: ClassVar[str] = "pool.hang"
    folder: Path


@dataclass
class Wait:
    payload_id: ClassVar[str] = "pool.wait"
    folder: Path


def announce(folder, *pids):
    (folder / "draft").write_text(" ".join(map(str, (os.getpid(), *pids))))
    (folder / "draft").rename(folder / "pids")


def hold_the_gil():
    ctypes.PyDLL(None).sleep(PATIENCE)


@handler(executor=pool)
def hang(payload: Hang):
    announce(payload.folder, subprocess.Popen(SLEEPER).pid)
    hold_the_gil()


def hang_with_a_detached_child(folder):
    announce(folder, subprocess.Popen(SLEEPER).pid, subprocess.Popen(SLEEPER, start_new_session=True).pid)
    hold_the_gil()


async def hang_on_the_loop(folder):
    announce(folder)
    await asyncio.sleep(PATIENCE)


def hang_once():
    if current_job().attempt == 1:
        hold_the_gil()
    return current_job().attempt


@handler(executor=pool)
def wait(payload: Wait):
    current_job().progress(1, 2)
    announce(payload.folder)
    deadline = time.monotonic() + PATIENCE
    while not (payload.folder / "go").exists() and time.monotonic() < deadline:
        time.sleep(0.005)
    return {"attempt": current_job().attempt, "was set up": WAS_SET_UP}


async def report(*amounts):
    for amount in amounts:
        current_job().progress(amount, 3)


def kill_self(number):
    os.kill(os.getpid(), number)


def die_leaving_a_fork(folder):
    fork = multiprocessing.get_context("fork").Process(target=time.sleep, args=(PATIENCE,))
    fork.start()
    announce(folder, fork.pid)
    os._exit(1)


def leak(size):
    KEPT.append(b"x" * size)
    return os.getpid()


def keep(value):
    KEPT.append(value)


def put_in_the_kept_queue(value):
    KEPT[0].put(value)


@dataclass
class SlowToLoad:
    """Unpickles as slowly as a function whose module is slow to import."""

    seconds: float

    def __reduce__(self):
        return (time.sleep, (self.seconds,))
