"""What the server reads for a job does not grow with the store."""

import asyncio
import contextlib
import math

import psycopg
import pytest

from tests.adapters.postgres.support import Echo, eventually, fan_in, sql, stored_runs, worker
from tests.system.fleet import wait_until
from tplqueue import Client, DataJobRoot
from tplqueue.contracts import RootQuery, Stage
from tplqueue_adapters.caches.postgres import PostgresCache

COUNT = "SELECT sum(pg_stat_get_xact_{}(oid)) FROM pg_class WHERE relnamespace = 'tplqueue'::regnamespace"
ROWS, PAGES = COUNT.format("tuples_returned"), COUNT.format("blocks_fetched")
BACKLOG = 8_000


class Metered(PostgresCache):
    """Notes how many rows and pages the server read in each transaction."""

    def __init__(self, url):
        super().__init__(url)
        self.rows, self.pages = [], []

    @contextlib.contextmanager
    def transaction(self):
        with super().transaction() as transaction:
            transaction._begin_writing()  # the counts are those of one transaction on the server
            rows, pages = int(transaction._value(ROWS)), int(transaction._value(PAGES))
            yield transaction
            self.rows.append(int(transaction._value(ROWS)) - rows)
            self.pages.append(int(transaction._value(PAGES)) - pages)


@pytest.fixture
def cache(postgres_url):
    cache = Metered(postgres_url)
    cache.open(create=True)
    for table in ("jobs", "blobs", "marks"):
        sql(postgres_url, f"ALTER TABLE tplqueue.{table} SET (autovacuum_enabled = off)")
    yield cache
    cache.close()


def fill(url):
    """Add runs that no worker here will touch: unhandled, delayed, behind in a lane, and dead, each with a key."""
    sql(
        url,
        f"""
        INSERT INTO tplqueue.jobs
            (run_id, number, queue, payload_id, lane, priority, sequence, stage, due_at, finished_at)
        SELECT '0x' || n, 0, 'default', 'other', CASE n % 4 WHEN 2 THEN 'Busy' END, 9, -n,
            (ARRAY['ready', 'delayed', 'blocked', 'failed'])[n % 4 + 1],
            (ARRAY[NULL, 9e9, NULL, 1])[n % 4 + 1], CASE n % 4 WHEN 3 THEN 1 END
        FROM generate_series(1, {BACKLOG}) n;
        INSERT INTO tplqueue.blobs SELECT '0x' || n, 0, 'payload', '' FROM generate_series(1, {BACKLOG}) n;
        INSERT INTO tplqueue.marks SELECT 'default', 'key', '0x' || n, '', 9e9 FROM generate_series(1, {BACKLOG}) n;
        """,
    )


async def do_a_bit_of_everything(cache, url, tag):
    before = stored_runs(url)
    async with worker(cache, capacity=None, keep_finished=0, keep_keys=0, pulse=0.05) as queue:
        options = [{}, {"lane": "a"}, {"lane": "a"}, {"delay": 0.01}, {"key": tag}]
        runs = [await queue.enqueue(fan_in(3), **option) for option in options]
        assert await asyncio.gather(*runs) == [3] * 5
        waiting = await queue.enqueue(fan_in(3), delay=3600)
        queue.client.info(waiting.id)
        queue.client.jobs(waiting.id)
        queue.client.cancel(waiting.id)
        queue.client.queues()
        await eventually(lambda: stored_runs(url) == before)


@pytest.mark.parametrize("runs_then", [0, 1, 30])
async def test_plans_made_for_a_nearly_empty_store_still_probe_when_it_is_full(cache, postgres_url, runs_then):
    def enqueue_twice(tag):
        before = [connection.execute(count).fetchone()[0] for count in (ROWS, PAGES)]
        for _ in range(2):
            client.enqueue(fan_in(3), key=tag, connection=connection)
        rows, pages = (connection.execute(count).fetchone()[0] for count in (ROWS, PAGES))
        connection.rollback()
        return rows - before[0], pages - before[1]

    client = Client(cache, capacity=None)
    client.enqueue_many([DataJobRoot(Echo(), key=str(n), delay=3600) for n in range(runs_then)])
    sql(postgres_url, "VACUUM ANALYZE tplqueue.jobs, tplqueue.blobs, tplqueue.marks")
    with psycopg.connect(postgres_url) as connection:
        enqueue_twice("early")
        await do_a_bit_of_everything(cache, postgres_url, "early")  # the connections keep these plans
        fill(postgres_url)
        rows, pages = enqueue_twice("late")
        assert rows < 20 and pages < 150
    await do_a_bit_of_everything(cache, postgres_url, "late")
    cache.close()
    await do_a_bit_of_everything(cache, postgres_url, "replanned")
    assert 0 < max(cache.rows) < BACKLOG / 8


async def test_leasing_goes_on_under_an_old_snapshot_and_recovers_after_vacuum(cache, postgres_url):
    def pages_for_a_lease():
        with cache.transaction() as transaction:
            assert len(transaction.ready("default", [Echo.payload_id], 1, lock=True)) == 1
        return cache.pages[-1]

    jobs = 2_000
    with psycopg.connect(postgres_url) as snapshot:
        snapshot.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        async with worker(cache) as queue:
            assert await (await queue.enqueue(fan_in(jobs))) == sum(range(jobs))
        Client(cache).enqueue(Echo())
        held = pages_for_a_lease()
    sql(postgres_url, "VACUUM tplqueue.jobs")
    pages_for_a_lease()  # a vacuum makes the server plan again, which reads a page of every index
    assert pages_for_a_lease() < 15 < held < jobs / 5


def test_a_vacuum_does_not_wait_to_shorten_the_table_unless_it_is_told_to(cache, postgres_url):
    def size_after(vacuum):
        with psycopg.connect(postgres_url, autocommit=True) as connection:
            connection.execute(f"{vacuum} tplqueue.jobs")
            return connection.execute("SELECT pg_relation_size('tplqueue.jobs')").fetchone()[0]

    fill(postgres_url)
    full = size_after("VACUUM")
    sql(postgres_url, "DELETE FROM tplqueue.jobs")
    assert size_after("VACUUM") == full > 0
    wait_until(lambda: size_after("VACUUM (TRUNCATE)") == 0)


def insert(url, count, stage, **columns):
    """Add `count` roots, with columns that are SQL in terms of `n`."""
    columns = {"payload_id": "'p'", "priority": "0", "due_at": "NULL"} | columns
    sql(
        url,
        f"""
        INSERT INTO tplqueue.jobs (run_id, number, queue, stage, sequence, {", ".join(columns)})
        SELECT n, 0, 'default', '{stage}', n, {", ".join(columns.values())} FROM generate_series(0, {count - 1}) n
        """,
    )


@pytest.mark.parametrize("kind", ["n % 100", "n / 200"], ids=["alternating", "in blocks"])
def test_a_lease_among_many_payload_ids_does_not_read_a_batch_of_each(cache, postgres_url, kind):
    insert(postgres_url, 20_000, "ready", payload_id=kind)
    with cache.transaction() as transaction:
        rows = transaction.ready("default", list(map(str, range(100))), 100, lock=True)
    assert [row.sequence for row in rows] == list(range(100))
    assert cache.rows[-1] < 2_000


@pytest.mark.parametrize("ids", [1, 9])
@pytest.mark.parametrize("after", [(0, 3_000, 0), (0, 9_000, 0)])
def test_ready_does_not_read_the_rows_that_it_skips(cache, postgres_url, ids, after):
    insert(postgres_url, BACKLOG, "ready", priority="-(n / 6000)", payload_id="0")
    for _ in range(2):  # the first also plans, which reads pages of every index
        with cache.transaction() as transaction:
            rows = transaction.ready("default", list(map(str, range(ids))), 2, lock=True, after=after)
    assert rows[0].sequence == min(after[1] + 1, 6_000)
    assert cache.rows[-1] < 300 and cache.pages[-1] < 100


@pytest.mark.parametrize("analyzed", [False, True])
def test_due_reads_neither_the_backlog_that_is_due_nor_the_one_that_is_not(cache, postgres_url, analyzed):
    insert(postgres_url, BACKLOG, "delayed", priority="n % 4", due_at="CASE n % 4 WHEN 3 THEN 9e9 ELSE n END")
    if analyzed:
        sql(postgres_url, "ANALYZE tplqueue.jobs")
    with cache.transaction() as transaction:
        assert [row.sequence for row in transaction.due("default", 1e9, 3)] == [2, 6, 10]
    assert cache.rows[-1] < 30 and cache.pages[-1] < 60


@pytest.mark.parametrize("analyzed", [False, True])
@pytest.mark.parametrize("group", ["'g' || n % 4", "'g' || n"], ids=["large groups", "many groups"])
def test_a_turn_reads_neither_the_other_groups_nor_the_rest_of_its_own(cache, postgres_url, analyzed, group):
    insert(postgres_url, BACKLOG, "ready", group_name=group)
    if analyzed:
        sql(postgres_url, "ANALYZE tplqueue.jobs")
    with cache.transaction() as transaction:
        priority, groups = transaction.ready_groups("default", ["p", "s"], 3, "g1", None)
        rows = transaction.ready_of_groups("default", ["p", "s"], priority, groups, 1, lock=True)
    assert [row.group for row in rows] == groups and len(groups) == 3
    assert cache.rows[-1] < 60 and cache.pages[-1] < 150


@pytest.mark.parametrize("analyzed", [False, True])
def test_permit_holders_reads_no_other_rows(cache, postgres_url, analyzed):
    insert(postgres_url, BACKLOG, "leased", permits="CASE WHEN n < 3 OR n % 2 = 1 THEN '[]' END")
    sql(postgres_url, "UPDATE tplqueue.jobs SET stage = 'succeeded' WHERE permits IS NOT NULL AND sequence >= 3")
    sql(postgres_url, "VACUUM tplqueue.jobs")
    if analyzed:
        sql(postgres_url, "ANALYZE tplqueue.jobs")
    with cache.transaction() as transaction:
        assert len(transaction.permit_holders()) == 3
    assert cache.rows[-1] < 30 and cache.pages[-1] < 60


def test_a_lease_looks_past_however_many_rows_other_workers_are_taking(cache):
    ids = Client(cache).enqueue_many([Echo(n) for n in range(305)])
    with cache.transaction() as first, cache.transaction() as second:
        taken = [
            transaction.ready("default", [Echo.payload_id], most, lock=True)
            for transaction, most in [(first, 300), (second, 3)]
        ]
    assert [[row.run_id for row in rows] for rows in taken] == [ids[:300], ids[300:303]]


LISTED = {"run_key": "'k' || n", "lane": "'l'", "name": "'n'", "group_name": "'g'", "cause": "'E'", "enqueued_at": "n"}


def query(endings=(None, Stage.SUCCEEDED, Stage.FAILED), below=math.inf, **equal):
    return RootQuery("default", equal, endings, (-math.inf, ""), (below, ""))


@pytest.fixture(params=["never analyzed", "analyzed when empty", "analyzed"])
def letters(request, cache, postgres_url):
    """Dead letters that have every field for which there is an index."""
    if request.param == "analyzed when empty":
        sql(postgres_url, "VACUUM ANALYZE tplqueue.jobs")
    insert(postgres_url, BACKLOG, "failed", due_at="n", finished_at="n", payload_id="'p' || n % 2", **LISTED)
    if request.param == "analyzed":
        sql(postgres_url, "ANALYZE tplqueue.jobs")


@pytest.mark.usefixtures("letters")
def test_a_page_of_runs_reads_no_other_runs(cache):
    def found(call, *arguments, **options):
        with cache.transaction() as transaction:
            answer = getattr(transaction, call)(*arguments, **options)
        assert cache.rows[-1] < 50 and cache.pages[-1] < 200, (call, arguments)
        return [row.sequence for row in answer] if isinstance(answer, list) else answer

    last = BACKLOG - 1
    for equal in ({}, {"lane": "l"}, {"name": "n"}, {"cause": "E"}, {"group": "g"}, {"lane": "l", "group": "g"}):
        assert found("roots", query(**equal), 2) == [last, last - 1]
        assert found("roots", query(**equal), 2, oldest=True) == [0, 1]
        assert found("roots", query(below=4_000, **equal), 2) == [3_999, 3_998]
        assert found("roots", query([None], **equal), 2) == []
    assert found("roots", query(payload_id="p0"), 2) == [last - 1, last - 3]
    assert found("roots", query(key="k7", lane="l", payload_id="p1"), 2) == [7]
    assert found("roots_from", "4000", 2) == [4_000, 4_001]
    assert found("count_roots", query(key="k7")) == 1
    assert found("tally_causes", query([Stage.SKIPPED]), 2) == []


@pytest.mark.usefixtures("letters")
def test_a_second_filter_passes_over_runs_without_fetching_them(cache):
    fetched = "SELECT sum(pg_stat_get_xact_tuples_fetched(oid)) FROM pg_class WHERE relname LIKE 'runs_by_%'"
    for equal in (
        {"name": None, "payload_id": "p0"},
        {"lane": "l", "name": "other"},
        {"name": "n", "group": "other"},
        {"cause": "E", "payload_id": "other"},
        {"group": "g", "payload_id": "other"},
    ):
        with cache.transaction() as transaction:
            before = int(transaction._value(fetched))
            assert transaction.roots(query(**equal), 2) == []
            assert int(transaction._value(fetched)) - before < 10, equal


@pytest.mark.usefixtures("letters")
async def test_working_reads_none_of_the_indexes_for_lists(cache, postgres_url):
    scans = "SELECT sum(pg_stat_get_xact_numscans(oid)) FROM pg_class WHERE relname LIKE 'runs_by_%'"
    metered, counts = cache.transaction, []

    @contextlib.contextmanager
    def counting():
        with metered() as transaction:
            before = int(transaction._value(scans))
            yield transaction
            counts.append(int(transaction._value(scans)) - before)

    cache.transaction = counting
    await do_a_bit_of_everything(cache, postgres_url, "k")
    assert set(counts) == {0}
    Client(cache).find(lane="none")
    assert counts[-1] > 0
