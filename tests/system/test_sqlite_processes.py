import asyncio
import concurrent.futures
import contextlib
import logging
import multiprocessing
import os
import resource
import tempfile
import threading
import time
from pathlib import Path

import pytest

from tests.adapters.sqlite_helpers import Note, client_at, connected, contents, make_store, sound_runs
from tplqueue import CacheError, CacheQueue, CacheUnavailable, Kernel, ParallelQueue

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")

FORK = multiprocessing.get_context("fork")
DEADLINE = 90
NOBODY = 65534


@pytest.fixture
def path(tmp_path):
    return tmp_path / "jobs.db"


@pytest.fixture
def fork():
    """Start a function in a forked child, and return a function that waits for what it returns."""
    children = []

    def start(fn):
        ours, theirs = FORK.Pipe(duplex=False)
        child = FORK.Process(target=lambda: theirs.send(fn()))
        children.append((child, ours))
        with theirs:
            child.start()

        def result():
            assert ours.poll(DEADLINE)
            return ours.recv()  # EOFError if the child raised, whose traceback is in the captured stderr

        return result

    yield start
    for child, pipe in children:
        child.kill()
        child.join()
        pipe.close()


def gathered(children):
    return [item for child in children for item in child()]


def test_many_processes_use_a_new_store_at_once(tmp_path, fork):
    paths = [tmp_path / f"{n}.db" for n in range(10)]
    barrier = FORK.Barrier(8)

    def first_uses():
        for path in paths:
            barrier.wait(DEADLINE)
            yield from make_store(path)

    shares = [child() for child in [fork(lambda: list(first_uses())) for _ in range(8)]]
    assert [sound_runs(path) for path in paths] == [sorted(ids) for ids in zip(*shares, strict=True)]


def test_four_producers_outwait_a_lock_that_is_held_for_three_seconds(path, fork):
    stored = make_store(path)
    locked = FORK.Barrier(5)

    def produce():
        locked.wait(DEADLINE)
        with client_at(path) as client:
            return [client.enqueue(Note()) for _ in range(500)]

    producers = [fork(produce) for _ in range(4)]
    with connected(path) as holder:
        holder.execute("BEGIN IMMEDIATE")
        locked.wait(DEADLINE)
        time.sleep(3)
    stored += gathered(producers)
    assert len(set(stored)) == 2_001
    assert sound_runs(path) == sorted(stored)


def test_a_childs_commits_outlast_its_parents_close(path, fork):
    client = client_at(path)
    stored = [client.enqueue(Note())]
    turn = FORK.Barrier(2)

    def child():
        ids = [client.enqueue(Note())]
        turn.wait(DEADLINE)
        turn.wait(DEADLINE)
        return [*ids, client.enqueue(Note())]

    result = fork(child)
    turn.wait(DEADLINE)
    stored.append(client.enqueue(Note()))
    client.close()
    turn.wait(DEADLINE)
    stored += result()
    assert sound_runs(path) == sorted(stored)


def test_a_client_survives_forks_while_its_threads_are_enqueueing(path, fork):
    stop = threading.Event()

    def produce():
        ids = []
        while not stop.is_set():
            ids.append(client.enqueue(Note()))
        return ids

    with client_at(path) as client, concurrent.futures.ThreadPoolExecutor() as pool:
        stored = [client.enqueue(Note())]
        threads = [pool.submit(produce) for _ in range(3)]
        try:
            children = [fork(lambda: [client.enqueue(Note()) for _ in range(3)]) for _ in range(6)]
        finally:
            stop.set()
        stored += gathered([*children, *(thread.result for thread in threads)])
    assert sound_runs(path) == sorted(stored)


@contextlib.contextmanager
def disk_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_producer_on_a_full_disk_is_told_and_goes_on_once_there_is_room(path, fork):
    def fill():
        ids = []
        with client_at(path) as client:
            with disk_limited_to(500_000), pytest.raises(CacheUnavailable, match=r"jobs\.db.*full"):
                for _ in range(1_000):
                    ids.append(client.enqueue(Note("x" * 10_000)))  # noqa: PERF401
            assert ids
            return [*ids, client.enqueue(Note())]

    stored = make_store(path) + fork(fill)()
    assert sound_runs(path) == sorted(stored)


def test_a_store_that_a_full_disk_cut_short_is_made_later(path, fork):
    def first_use():
        with disk_limited_to(5_000), pytest.raises(CacheUnavailable, match="full"):
            make_store(path)
        return make_store(path)

    assert fork(first_use)() == sound_runs(path)


def test_a_worker_keeps_an_outcome_until_the_disk_has_room(path, fork):
    calls = []

    async def note(payload: Note):
        calls.append(payload)
        return "x" * 1_000_000

    async def work():
        complained = threading.Event()
        listener = logging.Handler(logging.WARNING)
        listener.emit = lambda record: "full" in record.getMessage() and complained.set()
        logging.getLogger("tplqueue").addHandler(listener)
        async with CacheQueue(f"sqlite:///{path}", ParallelQueue("default"), kernel=Kernel([note])) as queue:
            with disk_limited_to(500_000):
                run = await queue.enqueue(Note())
                assert await asyncio.to_thread(complained.wait, DEADLINE)
            return len(await run), len(calls)

    assert fork(lambda: asyncio.run(work()))() == (1_000_000, 1)


@pytest.fixture
def unprivileged():
    """Give a store's path, and a function for a child to call so that permissions bind it, even if it is root."""
    with tempfile.TemporaryDirectory() as name:  # pytest's own folders let no other user through
        path = Path(name, "jobs.db")
        make_store(path)

        def drop_privileges():
            if os.geteuid() == 0:
                for owned in (path, path.parent):
                    os.chown(owned, NOBODY, -1)
                os.setuid(NOBODY)

        yield path, drop_privileges


@pytest.mark.parametrize(
    ("file_mode", "folder_mode"), [(0o400, 0o700), (0o600, 0o500), (0o400, 0o500), (0o000, 0o700), (0o600, 0o000)]
)
def test_a_store_that_may_not_be_written_is_refused_untouched(unprivileged, fork, file_mode, folder_mode):
    path, drop_privileges = unprivileged
    stored, before = sound_runs(path), contents(path.parent)

    def attempt():
        fresh, used = client_at(path), client_at(path)
        used.statistics()
        used._store.cache.close()  # after which it connects again unasked
        drop_privileges()
        path.chmod(file_mode)
        path.parent.chmod(folder_mode)
        for client in (fresh, used):
            with pytest.raises(CacheError, match=r"jobs\.db is (read-only or )?out of reach") as refusal:
                client.enqueue(Note())
            assert not isinstance(refusal.value, CacheUnavailable)
        path.parent.chmod(0o700)
        path.chmod(0o600)
        assert contents(path.parent) == before
        return [fresh.enqueue(Note()), used.enqueue(Note())]

    stored += fork(attempt)()
    assert sound_runs(path) == sorted(stored)
