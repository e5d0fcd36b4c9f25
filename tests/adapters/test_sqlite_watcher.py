"""How a worker on SQLite hears that its queue has been notified."""

import contextlib
import errno
import os
import resource
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from tests.adapters.sqlite_helpers import Note, client_at, make_store
from tplqueue_adapters.caches.sqlite import SqliteCache, _watcher
from tplqueue_adapters.caches.sqlite._wake_file import WakeFile

PATIENCE = 30
HOUR = 3600

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")


class Watching:
    """A watcher that dozes for an hour, so that only a write ends its doze."""

    def __init__(self, path):
        self.path, self.woken, self.looks = path, threading.Event(), 0

    @contextlib.contextmanager
    def started(self, path=None):
        with SqliteCache(path or self.path).watch("default", self.woken.set):
            assert self.woken.wait(PATIENCE)  # its first look
            yield

    def fall_asleep(self):
        deadline, before = time.monotonic() + PATIENCE, None
        while self.looks != before:
            assert time.monotonic() < deadline, "it never stops looking"
            before = self.looks
            time.sleep(0.1)

    def hears_a_commit(self):
        self.woken.clear()
        make_store(self.path)
        return self.woken.wait(PATIENCE)


@pytest.fixture
def watching(tmp_path, monkeypatch):
    watching, read = Watching(tmp_path / "jobs.db"), WakeFile.read
    make_store(watching.path)

    def counted(file):
        watching.looks += 1
        return read(file)

    monkeypatch.setattr(WakeFile, "read", counted)
    monkeypatch.setattr(_watcher, "_LONGEST_DOZE", HOUR)
    return watching


def test_a_watcher_is_woken_by_another_connections_commit(watching):
    with watching.started():
        assert watching.hears_a_commit()


@on_linux
def test_an_idle_watcher_stops_looking_until_a_queue_is_notified(watching):
    with watching.started():
        for _ in range(2):
            watching.fall_asleep()
            assert watching.hears_a_commit()


@on_linux
def test_a_dozing_watcher_hears_through_a_link_to_the_store(watching, tmp_path):
    (link := tmp_path / "link.db").symlink_to(watching.path)
    with watching.started(link):
        watching.fall_asleep()
        assert watching.hears_a_commit()


@on_linux
def test_a_dozing_watcher_still_hears_commits_after_a_fork(watching):
    with watching.started():
        watching.fall_asleep()
        subprocess.run(["true"], preexec_fn=int, check=True)  # which runs the fork hooks
        watching.fall_asleep()
        assert watching.hears_a_commit()


@on_linux
def test_a_dozing_watcher_ends_with_its_block_and_leaves_nothing_open(watching):
    def inotifies():
        return sum(entry.resolve().name.endswith(("inotify", "[eventfd]")) for entry in Path("/proc/self/fd").iterdir())

    threads, before = set(threading.enumerate()), inotifies()
    with watching.started():
        watching.fall_asleep()
        (thread,) = set(threading.enumerate()) - threads
    thread.join(PATIENCE)
    assert not thread.is_alive()
    assert inotifies() <= before


@on_linux
def test_a_watcher_that_is_refused_an_inotify_goes_on_looking(watching, monkeypatch):
    refused = threading.Event()

    def refuse():
        refused.set()
        raise OSError(errno.EMFILE, "Too many open files")

    monkeypatch.setattr(_watcher, "Inotify", refuse)
    with watching.started():
        assert refused.wait(PATIENCE)
        assert watching.hears_a_commit()


def test_a_commit_wakes_only_the_queue_that_it_notified(watching):
    other = threading.Event()
    with SqliteCache(watching.path).watch("other", other.set):
        assert other.wait(PATIENCE)
        other.clear()
        with SqliteCache(watching.path).watch("default", watching.woken.set):
            for _ in range(3):
                assert watching.hears_a_commit()
            assert not other.is_set()
        with client_at(watching.path, queue="other") as client:
            client.enqueue(Note())
        assert other.wait(PATIENCE)


def test_a_job_enqueued_alone_wakes_its_queue(watching):
    with watching.started(), client_at(watching.path) as client:
        for _ in range(3):
            watching.woken.clear()
            client.enqueue(Note())
            assert watching.woken.wait(PATIENCE)


def test_a_watcher_goes_on_hearing_after_another_process_has_stopped_watching(watching):
    script = (
        "import sys; from tplqueue_adapters.caches.sqlite import SqliteCache\n"
        "with SqliteCache(sys.argv[1]).watch('default', int): pass"
    )
    with watching.started():
        watching.woken.clear()
        subprocess.run([sys.executable, "-c", script, watching.path], check=True)
        assert watching.woken.wait(PATIENCE)  # for whatever it missed while there was no wake file
        assert watching.hears_a_commit()
    assert [path.name for path in watching.path.parent.iterdir()] == ["jobs.db"]


def test_whoever_may_write_to_the_store_may_wake_its_workers(watching):
    watching.path.chmod(0o666)
    with watching.started():
        assert Path(f"{watching.path}-wake").stat().st_mode == watching.path.stat().st_mode


def test_a_wake_file_that_cannot_be_written_fails_no_enqueue(watching):
    Path(f"{watching.path}-wake").mkdir()
    assert len(make_store(watching.path)) == 1


@on_linux
def test_many_queues_on_one_file_take_one_thread_and_few_descriptors(watching):
    def descriptors():
        return len(list(Path("/proc/self/fd").iterdir()))

    threads, before = set(threading.enumerate()), descriptors()
    with contextlib.ExitStack() as block:
        for number in range(50):
            cache = block.enter_context(contextlib.closing(SqliteCache(watching.path)))
            cache.open(create=False)
            block.enter_context(cache.watch(f"queue-{number}", int))
            with cache.transaction() as transaction:
                transaction.next_sequence(1)
        assert len(set(threading.enumerate()) - threads) == 1
        assert descriptors() - before < 15
    assert descriptors() <= before


@on_linux
def test_a_forked_child_that_leaves_the_block_touches_no_descriptor(watching):
    def become_a_daemon():
        os.closerange(3, 1024)
        try:
            block.close()
        except OSError:
            os._exit(1)
        os._exit(0)

    with contextlib.ExitStack() as block:
        block.enter_context(watching.started())
        watching.fall_asleep()
        subprocess.run(["true"], preexec_fn=become_a_daemon, check=True)
        watching.fall_asleep()
        assert watching.hears_a_commit()


def test_watching_can_begin_while_no_file_can_be_opened(watching):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.ExitStack() as block:
        resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
        try:
            block.enter_context(SqliteCache(watching.path).watch("default", watching.woken.set))
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        assert watching.woken.wait(PATIENCE)
