"""Handlers that hang, crash, leak and start processes."""

import asyncio
import contextlib
import ctypes
import multiprocessing
import os
import signal
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import ClassVar

import attrs

import tplqueue
from tests.system.fleet_jobs import is_open
from tests.system.journal import Journal
from tplqueue_adapters.caches.sqlite import SqliteCache

FOR_EVER = 3600
_leaked = []


@attrs.frozen
class Do:
    """Calls the function of this module that it names, on a thread, once the gate is open."""

    payload_id: ClassVar[str] = "unruly.do"
    what: str
    gate: str | None = None


@attrs.frozen
class DoOnTheLoop(Do):
    payload_id: ClassVar[str] = "unruly.loop"


@attrs.frozen
class Deaf:
    """Waits for its gate whatever happens. Unlike a job on a thread, it starts however short its timeout is."""

    payload_id: ClassVar[str] = "unruly.deaf"
    gate: str


@tplqueue.handler
async def deaf(payload: Deaf):
    Journal().note("start", "deaf", attempt=tplqueue.current_job().attempt)
    while not is_open(payload.gate):
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(0.01)


@tplqueue.handler
def do(payload: Do, client: tplqueue.Client):
    Journal().note("start", payload.what, attempt=tplqueue.current_job().attempt)
    while not is_open(payload.gate):
        time.sleep(0.01)
    return globals()[payload.what](client)


@tplqueue.handler
async def do_on_the_loop(payload: DoOnTheLoop, client: tplqueue.Client):
    Journal().note("start", payload.what, attempt=tplqueue.current_job().attempt)
    while not is_open(payload.gate):
        await asyncio.sleep(0.01)
    return globals()[payload.what](client)


def _sleeper():
    child = subprocess.Popen(["sleep", str(FOR_EVER)])
    Journal().note("subprocess", "sleep", child=child.pid)
    return child


def hang_in_c(_):
    _sleeper()
    ctypes.CDLL(None).sleep(FOR_EVER)


def hold_the_gil(_):
    """On the loop, SIGUSR1 ends the call."""
    with contextlib.suppress(ValueError):
        signal.signal(signal.SIGUSR1, lambda *_: None)
    Journal().note("holding", "")
    ctypes.PyDLL(None).sleep(FOR_EVER)
    return os.getpid()


def hold_the_gil_once(_):
    if not Journal().entries("holding"):
        hold_the_gil(None)


def wait_for_the_holder(_):
    """Open the holder's gate, and need the GIL to return."""
    Path("hold").touch()
    while not (holders := Journal().entries("holding")) or holders[0].pid == os.getpid():
        time.sleep(0.01)
    return os.getpid()


def hold_the_write_lock(_):
    cache = SqliteCache.from_url(os.environ["TPLQUEUE_CACHE"])
    cache.open(create=False)
    if not Journal().entries("holding"):
        with cache.transaction() as transaction:
            transaction.swap_mark("default", "cursor", "held", None, "held")
            hold_the_gil(None)
    return os.getpid()


def segfault(_):
    if not Journal().entries("subprocess"):
        _sleeper()
        os.kill(os.getpid(), signal.SIGSEGV)
    return os.getpid()


def leak(_):
    _leaked.append(b"x" * 2**27)
    return os.getpid()


def run_a_subprocess(_):
    if _sleeper().wait():
        raise RuntimeError("the subprocess was killed")


def give_up_with_the_subprocess(_):
    _sleeper().wait()
    raise tplqueue.PermanentError("the subprocess was killed")


def leave_an_orphan(_):
    subprocess.run(["sh", "-c", "sleep 0.1 &"], check=True)


def use_pools(_):
    with multiprocessing.get_context("fork").Pool(2) as pool:  # which ends by terminate()
        pool.apply_async(time.sleep, [FOR_EVER])
        handler = pool.apply(signal.getsignal, [signal.SIGTERM])
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return [int(handler), pool.submit(abs, -7).result()]


def pass_on(_):
    with tplqueue.Client(os.environ["TPLQUEUE_CACHE"]) as default:
        return default.enqueue(Do("name_the_queue"))


def name_the_queue(client):
    return client.queue


@tplqueue.hookimpl
@contextlib.asynccontextmanager
async def tplqueue_lifespan():
    Journal().note("lifespan", "")
    yield
