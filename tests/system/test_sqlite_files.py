"""Whatever a process does to the files of a store that it uses, no commit is lost."""

import contextlib
import os
import signal
import sqlite3
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.adapters.sqlite_helpers import Note, client_at, connected, make_store, on_connect, sound_runs
from tests.drills.backups import WAYS, query, read_files
from tests.system.fleet import COMMAND, PATIENCE, Fleet, wait_until
from tplqueue import CacheError, CacheUnavailable, Client
from tplqueue_adapters.caches.sqlite import SqliteCache

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere SQLite's locks belong to the process")

each_way = pytest.mark.parametrize("way", WAYS)

JOBS = """
import shutil, tempfile, attrs, tplqueue
from tests.system.journal import Journal

@attrs.frozen
class Chore:
    payload_id = "chore"
    name: str

@tplqueue.handler
def do(chore: Chore) -> None:
    if chore.name == "backup":
        with tempfile.TemporaryDirectory() as copy:
            shutil.copytree("store", copy, dirs_exist_ok=True)
    Journal().note("end", chore.name)
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "store").mkdir()
    return tmp_path / "store/jobs.db"


@pytest.fixture
def fleet(path, tmp_path):
    with Fleet(f"sqlite:///{path}", tmp_path) as fleet:
        yield fleet


def elsewhere(path, statement):
    """Run a statement in another process with SQLite's usual locks, and return its value or its error's name."""
    program = """if True:
        import apsw, sys
        try:
            print(apsw.Connection(sys.argv[1]).execute(sys.argv[2]).get)
        except apsw.Error as error:
            print(type(error).__name__)
    """
    return subprocess.check_output([sys.executable, "-c", program, path, statement], text=True).strip()


def test_jobs_enqueued_after_a_handler_has_copied_the_folder_all_run(fleet):
    (fleet.folder / "chores.py").write_text(JOBS)
    fleet.start("chores").ready()

    def enqueue(name):
        process = fleet.spawn(*COMMAND, "enqueue", "--module=chores", "chore", f'{{"name": "{name}"}}')
        assert process.exit_status() == 0, process.log
        wait_until(lambda: name in {entry.name for entry in fleet.journal.entries()}, 20)

    for name in ["backup", "a", "b", "c"]:
        enqueue(name)
    wait_until(lambda: fleet.client.statistics().succeeded == 4)


@each_way
def test_others_see_what_a_client_enqueues_after_it_has_opened_the_files(path, way):
    with client_at(path) as client:
        for total in ("10", "20"):
            for _ in range(10):
                client.enqueue(Note())
            way(path)
            assert elsewhere(path, "SELECT count(*) FROM jobs") == total


@each_way
def test_opening_the_files_in_the_middle_of_a_write_lets_no_other_writer_in(path, way):
    with contextlib.closing(SqliteCache(path)) as cache:
        stored = [Client(cache).enqueue(Note())]
        with cache.transaction() as transaction:
            transaction.next_sequence(1)
            way(path)
            assert elsewhere(path, "BEGIN IMMEDIATE") == "BusyError"
        assert elsewhere(path, "BEGIN IMMEDIATE") == "None"
    assert sound_runs(path) == stored


def test_a_connection_hook_that_reads_the_file_changes_nothing(path):
    with on_connect(lambda connection: connection.pragma("journal_mode", "wal")), client_at(path) as client:
        for total in ("1", "2"):
            client.enqueue(Note())
            read_files(path)
            assert elsewhere(path, "SELECT count(*) FROM jobs") == total


def test_another_sqlite_in_the_process_keeps_its_locks_as_clients_come_and_go(path):
    stored = make_store(path)
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        for _ in range(2):
            with contextlib.closing(SqliteCache(path, timeout=0.01)) as cache, pytest.raises(CacheUnavailable):
                Client(cache).enqueue(Note())
        other.execute("COMMIT")
        stored += make_store(path)
        assert other.execute("SELECT count(*) FROM jobs").fetchone() == (2,)
    assert sound_runs(path) == sorted(stored)


def test_clients_that_come_and_go_leave_no_descriptors_behind(path):
    def descriptors():
        return sum(entry.resolve().parent == path.parent for entry in Path("/proc/self/fd").iterdir())

    with client_at(path) as client:
        client.enqueue(Note())
        make_store(path)
        before = descriptors()
        for _ in range(5):
            make_store(path)
        assert descriptors() == before
    assert descriptors() == 0


def test_writers_of_both_kinds_lose_nothing_while_the_files_are_opened_without_pause(path, fleet):
    stored = make_store(path)
    with connected(path) as connection:
        connection.execute("CREATE TABLE theirs (n)")
    program = """if True:
        import apsw, sys
        for n in range(300):
            connection = apsw.Connection(sys.argv[1])
            connection.set_busy_timeout(60_000)
            connection.execute("INSERT INTO theirs VALUES (?)", (n,))
            connection.close()
    """
    other = fleet.spawn(sys.executable, "-c", program, path)

    def back_up():
        while other.poll() is None:
            for way in WAYS:
                way(path)

    with client_at(path) as client:
        (thread := threading.Thread(target=back_up)).start()
        while thread.is_alive():
            stored.append(client.enqueue(Note()))
    assert other.exit_status() == 0, other.log
    assert sound_runs(path) == sorted(stored)
    assert elsewhere(path, "SELECT count(*) FROM theirs") == "300"


def test_a_commit_to_a_deleted_log_is_an_error(path):
    with client_at(path) as client:
        client.enqueue(Note())
        Path(f"{path}-wal").unlink()
        with pytest.raises(CacheError, match=r"jobs\.db-wal was deleted"):
            client.enqueue(Note())


def test_without_locks_of_its_own_a_commit_that_others_cannot_see_is_an_error(path, monkeypatch):
    for module in ("_connection", "_cache"):
        monkeypatch.setattr(f"tplqueue_adapters.caches.sqlite.{module}.OWN_LOCKS", False)
    monkeypatch.setattr("apsw.connection_hooks", [])
    with client_at(path) as client:
        stored = [client.enqueue(Note())]
        read_files(path)
        assert elsewhere(path, "SELECT count(*) FROM jobs") == "1"
        with pytest.raises(CacheError, match="was deleted"):
            client.enqueue(Note())
        stored.append(client.enqueue(Note()))
    assert sound_runs(path) == sorted(stored)


def test_an_interrupt_while_sqlite_takes_a_lock_is_raised_and_leaves_no_lock(path, monkeypatch):
    from tplqueue_adapters.caches.sqlite._locks import Locks

    lock, countdown = Locks.lock_slots, 0

    def interrupted_lock(*arguments):
        nonlocal countdown
        if (countdown := countdown - 1) == 0:
            signal.raise_signal(signal.SIGINT)
        lock(*arguments)

    monkeypatch.setattr(Locks, "lock_slots", interrupted_lock)
    stored = []
    with client_at(path) as client:
        for nth in range(1, 5):
            stored += [client.enqueue(Note()), client.enqueue(Note())]
            countdown = nth
            with pytest.raises(KeyboardInterrupt):
                client.enqueue(Note())
            assert elsewhere(path, "BEGIN IMMEDIATE") == "None"
    assert set(stored) <= set(sound_runs(path))


def test_readers_that_never_pause_do_not_make_the_log_grow_without_bound(path, fleet):
    make_store(path, 20_000)
    program = """if True:
        import os, tplqueue
        client = tplqueue.Client(os.environ["TPLQUEUE_CACHE"])
        client.statistics()
        print("reading", flush=True)
        while True:
            client.statistics()
    """
    for reader in [fleet.spawn(sys.executable, "-c", program) for _ in range(2)]:
        reader.wait_for_log("reading")
    with client_at(path) as client:
        for _ in range(600):  # 60 MB in all
            client.enqueue(Note(os.urandom(50_000).hex()))
        assert Path(f"{path}-wal").stat().st_size < 36_000_000
    assert query(path) == 20_600


def test_a_child_does_not_keep_the_lock_of_a_parent_that_was_killed_in_a_write(path, fleet):
    make_store(path)
    program = f"""if True:
        import os, time, tplqueue
        with tplqueue.Kernel().cache(os.environ["TPLQUEUE_CACHE"]).transaction() as transaction:
            transaction.next_sequence(1)
            if not os.fork():
                print("forked", flush=True)
            time.sleep({PATIENCE})
            os._exit(0)
    """
    parent = fleet.spawn(sys.executable, "-c", program).wait_for_log("forked")
    try:
        assert elsewhere(path, "BEGIN IMMEDIATE") == "BusyError"
        parent.crash()
        assert elsewhere(path, "BEGIN IMMEDIATE") == "None"
    finally:
        os.killpg(parent.pid, signal.SIGKILL)


def test_a_client_that_is_never_closed_ends_quietly_with_its_process(path, fleet):
    program = """if True:
        import os, tplqueue
        from tests.adapters.sqlite_helpers import Note
        client = tplqueue.Client(os.environ["TPLQUEUE_CACHE"])
        client.enqueue(Note())
    """
    process = fleet.spawn(sys.executable, "-c", program)
    assert (process.exit_status(), process.log) == (0, "")
    assert list(path.parent.iterdir()) == [path]
