"""What a later version may add to format 2 breaks no process, and what this one cannot use is refused."""

import json

import attrs
import psycopg
import pytest

from tests.adapters.formats import app
from tests.adapters.formats.app import Join, Say
from tests.adapters.formats.support import contents, sql
from tplqueue import (
    CacheError,
    CacheQueue,
    Client,
    CursorMove,
    DataJob,
    DataJobRoot,
    Kernel,
    ParallelQueue,
    QueueClosed,
)
from tplqueue.contracts import JobRow
from tplqueue_adapters.caches._sql.schema import COLUMNS


@pytest.fixture
def client(cache_url):
    with Client(cache_url, capacity=None) as client:
        client.now()
        yield client


def graph(width):
    return DataJobRoot(Join()).after(*(DataJob(Say("x")) for _ in range(width)))


def test_the_columns_are_the_fields_of_a_row_in_their_order():
    assert list(COLUMNS) == list(attrs.fields_dict(JobRow))


async def test_added_columns_and_indexes_break_no_running_process_and_no_new_one(cache_url, client):
    async def work():
        roots = [Say("x"), Say("x"), DataJobRoot(Say("x"), lane="l", key=str(len(contents(cache_url)[0])))]
        run_ids = [client.enqueue(root) for root in [*roots, graph(2), graph(40)]]
        await queue.join()
        assert [client.result(run_id, 0).count("x") for run_id in run_ids] == [1, 1, 1, 2, 40]

    async with CacheQueue(cache_url, ParallelQueue("default"), kernel=Kernel([app]), pulse=0.05) as queue:
        await work()  # which prepares the statements
        for table in ("jobs", "blobs", "marks", "store", *["counter"] * cache_url.startswith("sqlite")):
            sql(cache_url, f"ALTER TABLE {table} ADD COLUMN later integer NOT NULL DEFAULT 7")
        sql(cache_url, "CREATE INDEX jobs_later ON jobs (later) WHERE later <> 7")
        sql(cache_url, "UPDATE store SET shape = shape || ' later:00000000 jobs_later:00000000'")
        await work()
    with Client(cache_url) as new:
        assert new.statistics().runs == 0
    assert sql(cache_url, "SELECT DISTINCT later FROM jobs") == [(7,)]


def test_an_added_key_in_a_workers_mark_is_passed_over(cache_url, client):
    about = json.dumps({"host": "h", "pid": 1, "slots": 2, "payload_ids": [], "later": 1})
    sql(cache_url, f"INSERT INTO marks VALUES ('default', 'worker', 'w', '{about}', 9e9)")
    assert [worker.host for worker in client.statistics().workers] == ["h"]


async def test_added_options_and_kinds_of_marks_break_no_process(cache_url, client):
    run_id = client.enqueue(Say("x"), timeout=60)
    options = json.loads(sql(cache_url, "SELECT options FROM jobs")[0][0]) | {"later": 1}
    sql(cache_url, f"UPDATE jobs SET options = '{json.dumps(options)}'")
    sql(cache_url, "INSERT INTO marks VALUES ('default', 'later', 'w', '', NULL)")
    assert client.statistics().runs == 1
    async with CacheQueue(cache_url, ParallelQueue("default"), kernel=Kernel([app])) as queue:
        await queue.join()
    assert client.result(run_id, 0) == "x"


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("ALTER TABLE jobs DROP COLUMN swept", "swept"),
        ("DROP INDEX jobs_timed", "jobs_timed"),
        ("UPDATE store SET shape = replace(shape, 'jobs_next:', 'jobs_next:0')", "jobs_next"),
    ],
)
def test_a_store_of_an_interim_shape_is_refused_with_what_it_lacks(cache_url, client, change, named):
    sql(cache_url, change)
    with Client(cache_url) as new, pytest.raises(CacheError, match=rf"interim shape.*: {named}\. .*start a new store"):
        new.enqueue(Say("x"))
    assert sql(cache_url, "SELECT count(*) FROM jobs") == [(0,)]


def raise_format(url):
    sql(url, "PRAGMA user_version = 3" if url.startswith("sqlite") else "UPDATE store SET format = 3")


WRITES = {
    "one job": lambda client, run_id: client.enqueue(Say("x")),
    "a graph": lambda client, run_id: client.enqueue(graph(2), key="k"),
    "a cancel": lambda client, run_id: client.cancel(run_id),
    "a cursor": lambda client, run_id: client.move_cursors(CursorMove("c", None, "1")),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_connected_client_notices_a_newer_format_before_it_writes(cache_url, client, write):
    run_ids = [client.enqueue(Say("x")) for _ in range(3)]
    raise_format(cache_url)
    before = contents(cache_url)
    with pytest.raises(CacheError, match=r"has format 3.*upgrade tplqueue"):
        write(client, run_ids[0])
    assert contents(cache_url) == before


def test_a_write_that_is_sent_along_with_its_commit_notices_too(cache_url):
    cache = Kernel().cache(cache_url)
    cache.open(create=True)
    raise_format(cache_url)
    with pytest.raises(CacheError, match="has format 3"), cache.transaction() as transaction:
        transaction.write({("a", 0, "result"): b"x"})
    cache.close()
    assert sql(cache_url, "SELECT count(*) FROM blobs") == [(0,)]


async def test_a_running_worker_stops_at_a_newer_format(cache_url):
    with pytest.raises(QueueClosed, match="has format 3"):
        async with CacheQueue(cache_url, ParallelQueue("default"), kernel=Kernel([app]), lease=1, pulse=0.05) as queue:
            raise_format(cache_url)
            await queue.wait_closed()


def test_a_newer_format_does_not_spoil_a_callers_transaction(postgres_url):
    with Client(postgres_url, capacity=None) as client, psycopg.connect(postgres_url) as connection:
        client.enqueue(Say("x"), connection=connection)
        raise_format(postgres_url)
        with pytest.raises(CacheError, match="has format 3"):
            client.enqueue(Say("x"), connection=connection)
        assert connection.execute("SELECT count(*) FROM tplqueue.jobs").fetchone() == (1,)
