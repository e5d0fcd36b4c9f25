"""How a worker on SQLite hears of other processes' commits."""

import contextlib
import errno
import os
import resource
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import apsw
import pytest

from tests.adapters.sqlite_helpers import make_store, on_connect
from tplqueue_adapters.caches.sqlite import SqliteCache, _watcher

PATIENCE = 30
HOUR = 3600

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")


class Watching:
    """A watcher whose clock can be moved on, so that only a write ends its doze."""

    def __init__(self, path):
        self.path, self.woken, self.looks, self.ahead = path, threading.Event(), 0, 0

    @contextlib.contextmanager
    def started(self, path=None):
        with on_connect(self.count_looks), SqliteCache(path or self.path).watch("default", self.woken.set):
            assert self.woken.wait(PATIENCE)  # its first look
            yield

    def count_looks(self, connection):
        def trace(_cursor, statement, _bindings):
            self.looks += "data_version" in statement
            return True

        connection.exec_trace = trace

    def fall_asleep(self):
        deadline, before = time.monotonic() + PATIENCE, None
        while self.looks != before:
            assert time.monotonic() < deadline, "it never stops looking"
            before = self.looks
            for _ in range(20):
                self.ahead += HOUR
                time.sleep(0.01)

    def hears_a_commit(self):
        self.woken.clear()
        make_store(self.path)
        return self.woken.wait(PATIENCE)


@pytest.fixture
def watching(tmp_path, monkeypatch):
    watching = Watching(tmp_path / "jobs.db")
    make_store(watching.path)
    clock = SimpleNamespace(monotonic=lambda: time.monotonic() + watching.ahead, sleep=time.sleep)
    monkeypatch.setattr(_watcher, "time", clock)
    monkeypatch.setattr(_watcher, "_LONGEST_DOZE", HOUR)
    return watching


def test_a_watcher_is_woken_by_another_connections_commit(watching):
    with watching.started():
        assert watching.hears_a_commit()


@on_linux
def test_an_idle_watcher_stops_looking_until_the_log_is_written_to(watching):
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
        watching.ahead += HOUR
        assert watching.hears_a_commit()


class SlowToSync(apsw.VFS):
    def __init__(self):
        super().__init__("slow-to-sync", "")

    def xOpen(self, name, flags):
        return SlowFile("", name, flags)


class SlowFile(apsw.VFSFile):
    def xSync(self, flags):
        time.sleep(0.05)
        super().xSync(flags)


@on_linux
def test_a_commit_that_shows_long_after_its_last_write_is_noticed(watching):
    with watching.started():
        watching.fall_asleep()
        watching.woken.clear()
        vfs = SlowToSync()
        with contextlib.closing(apsw.Connection(str(watching.path), vfs="slow-to-sync")) as connection:
            connection.execute("PRAGMA synchronous = FULL; UPDATE counter SET last = last + 1")
            assert watching.woken.wait(PATIENCE)
        vfs.unregister()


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
