import contextlib
import random
import shutil
from pathlib import Path

import apsw
import pytest

from tests.adapters.sqlite_helpers import Note, client_at, connected, contents, make_store, on_connect, sound_runs
from tplqueue import CacheError, CacheQueue, CacheUnavailable, Client, Kernel, ParallelQueue
from tplqueue_adapters.caches.sqlite import MemoryCache, SqliteCache


@pytest.fixture
def path(tmp_path):
    return tmp_path / "jobs.db"


def assert_refused_untouched(path, complaint):
    before = contents(path.parent)
    for create in (True, False):
        with client_at(path, create=create) as client, pytest.raises(CacheError, match=complaint) as refusal:
            client.enqueue(Note())
        assert not isinstance(refusal.value, CacheUnavailable)
        assert str(path) in str(refusal.value)
    assert contents(path.parent) == before


def as_after_a_crash(path, statements):
    """Leave a file whose last commit is still in its log."""
    scratch = path.parent / "scratch"
    scratch.mkdir()
    if path.exists():
        path.rename(scratch / path.name)
    with connected(scratch / path.name) as connection:
        connection.execute(f"PRAGMA journal_mode = WAL; {statements}").fetchall()
        for name in (path.name, f"{path.name}-wal"):
            shutil.copy(scratch / name, path.parent)
    shutil.rmtree(scratch)


def test_a_store_is_made_on_first_use_and_says_what_it_is(path):
    with client_at(path) as client:
        assert not path.exists()
        client.enqueue(Note())
    assert list(path.parent.iterdir()) == [path]
    with connected(path) as connection:
        assert connection.pragma("application_id").to_bytes(4) == b"tplq"
        assert connection.pragma("user_version") == 2
        assert connection.pragma("journal_mode") == "wal"


def test_every_commit_is_synced(path):
    connections = []
    with on_connect(connections.append), client_at(path) as client:
        client.enqueue(Note())
        assert connections[-1].pragma("synchronous") == 2  # FULL


def test_the_manual_lists_every_table_column_and_index(path):
    make_store(path)
    page = (Path(__file__).parents[2] / "docs/stored-format.md").read_text(encoding="utf-8")
    with connected(path) as connection:
        names = connection.execute("""
            SELECT name FROM sqlite_schema WHERE sql IS NOT NULL
            UNION SELECT c.name FROM sqlite_schema t, pragma_table_info(t.name) c
        """).get
    assert len(names) > 30
    assert [name for name in names if f"`{name}`" not in page] == []


def test_an_empty_file_becomes_a_store_only_if_one_may_be_made(path):
    path.touch()
    with pytest.raises(CacheError, match="no store"):
        client_at(path, create=False).statistics()
    assert contents(path.parent) == {"jobs.db": b""}
    assert make_store(path) == sound_runs(path)


def test_a_newer_store_is_refused_untouched(path):
    make_store(path)
    with connected(path) as connection:
        connection.pragma("user_version", 3)
    assert_refused_untouched(path, "format 3.*upgrade")


def test_a_newer_store_left_by_a_crash_is_refused_untouched(path):
    make_store(path)
    as_after_a_crash(path, "PRAGMA user_version = 3")
    assert_refused_untouched(path, "format 3.*upgrade")


@pytest.mark.parametrize(
    "statements",
    [
        "CREATE TABLE users (name)",
        "CREATE TABLE jobs (id); PRAGMA user_version = 1",
        "PRAGMA journal_mode = WAL; CREATE TABLE users (name)",
        "PRAGMA application_id = 7",
        "PRAGMA user_version = 3",
    ],
)
def test_another_programs_file_is_refused_untouched(path, statements):
    with connected(path) as connection:
        connection.execute(statements).fetchall()
    assert_refused_untouched(path, "another program's")


def test_another_programs_file_left_by_a_crash_is_refused_untouched(path):
    as_after_a_crash(path, "CREATE TABLE users (name)")
    assert_refused_untouched(path, "another program's")


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda data: b"name,amount\n" * 100, id="text"),
        pytest.param(lambda data: b"{}", id="short text"),
        pytest.param(lambda data: bytes(100) + data[100:], id="header"),
        pytest.param(lambda data: data[: len(data) // 2], id="cut short"),
        pytest.param(lambda data: data[:4096] + random.Random(0).randbytes(len(data) - 4096), id="pages"),
    ],
)
def test_a_corrupt_file_is_refused_untouched(path, spoil):
    make_store(path, 200)
    path.write_bytes(spoil(path.read_bytes()))
    assert_refused_untouched(path, "corrupt or is no SQLite file")


async def test_a_worker_refuses_to_start_on_a_file_that_is_not_ours(path):
    path.write_text("name,amount\n" * 100)
    with pytest.raises(CacheError, match="no SQLite file"):
        async with CacheQueue(f"sqlite:///{path}", ParallelQueue("default")):
            pytest.fail("it started")


def test_a_missing_folder_is_named_and_not_made(tmp_path):
    path = tmp_path / "missing" / "jobs.db"
    with client_at(path) as client:
        with pytest.raises(CacheError, match=r"the folder of .*missing.jobs\.db does not exist"):
            client.enqueue(Note())
        assert list(tmp_path.iterdir()) == []
        path.parent.mkdir()
        run_id = client.enqueue(Note())
    assert sound_runs(path) == [run_id]


@pytest.mark.parametrize(("name", "complaint"), [("", "is a folder"), ("x" * 300, "out of reach")])
def test_a_path_that_cannot_be_a_file_is_refused(tmp_path, name, complaint):
    with pytest.raises(CacheError, match=complaint):
        client_at(tmp_path / name).enqueue(Note())


@pytest.mark.parametrize("replaced", [False, True])
def test_nothing_is_enqueued_into_a_file_that_has_been_deleted(path, replaced):
    with client_at(path) as client:
        client.enqueue(Note())
        for file in list(path.parent.iterdir()):
            file.unlink()
        with client_at(path) as other:
            stored = [other.enqueue(Note())] if replaced else []
            with pytest.raises(CacheError, match="deleted or replaced"):
                client.enqueue(Note())
            stored += [other.enqueue(Note()), client.enqueue(Note())]
    assert sound_runs(path) == sorted(stored)


def test_a_full_disk_refuses_the_whole_batch_and_keeps_the_rest(path):
    stored = make_store(path)
    with on_connect(lambda connection: connection.pragma("max_page_count", 50)), client_at(path) as client:
        with pytest.raises(CacheUnavailable, match=r"disk that holds .* is full"):
            client.enqueue_many(Note("x" * 10_000) for _ in range(100))
        stored.append(client.enqueue(Note()))
    assert sound_runs(path) == sorted(stored)


def test_a_lock_that_is_held_too_long_stops_writes_but_not_reads(path):
    stored = make_store(path)
    cache = SqliteCache(path, timeout=0.02)
    client = Client(cache)
    with connected(path) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(CacheUnavailable, match=r"locked by another writer for 0\.02 s"):
            client.enqueue(Note())
        assert client.statistics().runs == 1
    stored.append(client.enqueue(Note()))
    cache.close()
    assert sound_runs(path) == sorted(stored)


def test_the_wait_for_a_shared_connection_ends_with_the_timeout(path):
    with contextlib.closing(SqliteCache(path, timeout=0.05)) as cache, contextlib.ExitStack() as held:
        cache.open(create=True)
        for _ in range(32):
            held.enter_context(cache.transaction())
        with pytest.raises(CacheUnavailable, match="locked"):
            held.enter_context(cache.transaction())


def test_looking_for_work_that_is_not_there_takes_no_lock(path):
    make_store(path)
    cache = SqliteCache(path, timeout=0)
    with connected(path) as other, cache.transaction() as transaction:
        other.execute("BEGIN IMMEDIATE")
        assert transaction.ready("default", ["other/v1"], 8, lock=True) == []
        assert transaction.sweep_marks("default", 8) == 0
    cache.close()


def test_a_relative_path_is_fixed_when_the_client_is_made(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Client("sqlite:///jobs.db") as client:
        (tmp_path / "elsewhere").mkdir()
        monkeypatch.chdir("elsewhere")
        run_id = client.enqueue(Note())
    assert sound_runs(tmp_path / "jobs.db") == [run_id]


@pytest.mark.parametrize("name", ["my jobs.db", "zadania-żółć.db", "100%20.db", "a#b.db", "file:jobs.db"])
def test_a_path_is_taken_as_it_is_written(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    make_store(name)
    assert list(contents(tmp_path)) == [name]


@pytest.mark.parametrize("ending", [" ", "\n", "\r", "\r\n"])
def test_a_url_read_with_its_line_ending_names_the_same_store(path, ending):
    assert make_store(f"{path}{ending}") == sound_runs(path)


@pytest.mark.parametrize(
    "url",
    [
        "sqlite:///~/jobs.db",
        "sqlite://~/jobs.db",
        ' "sqlite:///~/jobs.db"\n',
        "'sqlite:///{home}/jobs.db'",
        'sqlite:///"{home}/jobs.db"',
        "sqlite+pysqlite:///{home}/jobs.db",
        "sqlite+aiosqlite:///~/jobs.db",
    ],
)
def test_a_url_is_understood_as_people_paste_it(path, monkeypatch, url):
    monkeypatch.setenv("HOME", str(path.parent))
    assert SqliteCache.from_url(url.format(home=path.parent)).path == path


@pytest.mark.parametrize("name", ["~jobs.db", "~no-such-user/jobs.db", "it's.db"])
def test_a_tilde_or_quote_that_is_part_of_a_name_is_kept(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    assert SqliteCache.from_url(f"sqlite:///{name}").path == tmp_path / name


def test_a_store_in_a_folder_named_tilde_is_not_passed_over_for_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "~").mkdir()
    make_store(tmp_path / "~/jobs.db")
    with pytest.raises(ValueError, match="could mean"):
        SqliteCache.from_url("sqlite:///~/jobs.db")


@pytest.mark.parametrize(
    ("url", "complaint"),
    [
        ("jobs.db", "starts with a scheme"),
        ("sqlite:jobs.db", "starts with a scheme"),
        ("sqlite3:///jobs.db", "did you mean 'sqlite'"),
        ("sqlite://jobs.db", "sqlite:///relative"),
        ("sqlite://user:secret@host/jobs.db", "sqlite:///relative"),
        ("sqlite://", "sqlite:///relative"),
        ("sqlite:/// ", "sqlite:///relative"),
        ("sqlite:///data/", "must name a file"),
        ("sqlite:///a\0b.db", "NUL"),
        ("sqlite:///jobs.db?timeout=5", "takes no options"),
        ("sqlite:///:memory:", "memory://"),
        ("memory://jobs", "takes no name"),
    ],
)
def test_a_bad_url_is_refused_at_once(url, complaint):
    with pytest.raises(ValueError, match=complaint) as refusal:
        Kernel().cache(url)
    assert "secret" not in str(refusal.value)


def test_each_memory_url_is_a_new_store_and_an_object_is_shared():
    Client("memory://").enqueue(Note())
    assert Client("memory://").statistics().runs == 0
    cache = MemoryCache()
    with Client(cache) as client:
        client.enqueue(Note())
    assert Client(cache).statistics().runs == 1


def test_the_bundled_sqlite_is_past_the_checkpoint_race():
    assert apsw.SQLITE_VERSION_NUMBER > 3_051_002


def test_a_reader_is_told_that_its_file_has_been_replaced(tmp_path):
    url = f"sqlite:///{tmp_path / 'jobs.db'}"
    with Client(url) as reader:
        reader.enqueue(Note("old"))
        for file in tmp_path.iterdir():
            file.unlink()
        with pytest.raises(CacheError, match="deleted or replaced"):
            reader.statistics()
