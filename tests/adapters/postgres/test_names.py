"""Names that are not plain ASCII `str`s, and URLs as other libraries write them."""

import enum
from contextlib import closing

import psycopg
import pytest

from tests.adapters.postgres.support import Echo, echo, sql, stored_runs
from tests.adapters.schedules.helpers import HOURLY, at, report
from tests.servers import free_port
from tplqueue import CacheError, CacheQueue, CacheUnavailable, Client, CursorMove, DuplicateKey, Kernel, ParallelQueue
from tplqueue_adapters.caches.postgres import PostgresCache
from tplqueue_adapters.schedules import Schedule, SchedulePass, read_schedules, reset_schedule


class Q(str, enum.Enum):  # noqa: UP042 (unlike a StrEnum's, its str() is not its value)
    MAIL = "mail"


class Level(int, enum.Enum):
    HIGH = 7


async def test_an_enum_member_names_the_same_queue_lane_and_key_as_its_value(postgres_url):
    with Client(postgres_url, Q.MAIL) as client, Client(postgres_url, "mail") as plain:
        run_id = client.enqueue(Echo(3), lane=Q.MAIL, key=Q.MAIL)
        assert plain.enqueue(Echo(), key="mail") == run_id
        assert (client.statistics().runs, client.queues(), client.info(run_id).lane) == (1, ["mail"], "mail")
    async with CacheQueue(postgres_url, ParallelQueue(Q.MAIL), kernel=Kernel([echo])) as queue:
        assert await (await queue.enqueue(Echo(4), lane=Q.MAIL)) == 4
        assert await (await queue.get(run_id)) == 3


def test_an_enum_member_names_the_same_cursor_as_its_value(client):
    assert client.move_cursors(CursorMove(Q.MAIL, None, Q.MAIL)) == [True]
    assert (dict(client.cursors()), client.cursor(Q.MAIL)) == ({"mail": "mail"}, "mail")


def test_an_enum_member_names_the_same_schedule_as_its_value(postgres_url):
    schedules = SchedulePass([Schedule(Q.MAIL, HOURLY, report, queue=Q.MAIL)])
    with Client(postgres_url, Q.MAIL) as client:
        assert [schedules.run(client, at(hour, 1))[0].outcome for hour in (0, 1)] == ["seeded", "dispatched"]
        reset_schedule(client, Q.MAIL)
    with Client(postgres_url, "mail") as client:
        assert [(state.id, state.last_outcome) for state in read_schedules(client)] == [("mail", "reset")]


def test_the_cache_sends_a_subclass_of_str_or_int_as_its_value(postgres_url):
    locks = "SELECT objid FROM pg_locks JOIN pg_database d ON d.oid = database AND datname = current_database()"
    held = []
    with closing(PostgresCache(postgres_url)) as cache:
        cache.open(create=True)
        for name, number in [(Q.MAIL, Level.HIGH), ("mail", 7)]:
            with cache.transaction() as transaction:
                transaction.lock_lanes(name, [name])
                assert len(transaction.next_sequence(number)) == 7
                transaction.swap_mark(name, "cursor", name, None, name)
                held += sql(postgres_url, f"{locks} WHERE locktype = 'advisory'")
    assert held == [held[0]] * 2
    assert sql(postgres_url, "SELECT concat(queue, name, value) FROM tplqueue.marks") == ["mail" * 3]


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII", "SJIS"])
async def test_a_callers_encoding_limits_no_name(postgres_url, encoding):
    text = "żółć é 表 🙂"
    with Client(postgres_url, text) as client:
        with psycopg.connect(postgres_url, client_encoding=encoding) as connection:
            run_id = client.enqueue(Echo(), key=text, lane=text, name=text, connection=connection)
        async with await psycopg.AsyncConnection.connect(postgres_url, client_encoding=encoding) as connection:
            with pytest.raises(DuplicateKey) as taken:
                await client.aenqueue(Echo(), key=text, if_exists="raise", connection=connection)
        info = client.info(run_id)
        assert (taken.value.key, info.queue, info.lane, info.name) == (text,) * 4
        assert client.enqueue(Echo(), key=text) == run_id


@pytest.mark.parametrize(
    ("driver", "options"),
    [
        ("psycopg", ""),
        ("psycopg2", "?sslmode=prefer"),
        ("pg8000", ""),
        ("asyncpg", "?prepared_statement_cache_size=0"),
        ("asyncpg", "?statement_cache_size=0&ssl=disable"),
    ],
)
def test_sqlalchemys_url_opens(postgres_url, driver, options):
    with Client(postgres_url.replace("://", f"+{driver}://") + options) as client:
        assert [client.enqueue(Echo())] == stored_runs(postgres_url)


@pytest.mark.parametrize("value", ["require", "true", "True"])
def test_asyncpgs_demand_for_tls_is_kept(postgres_url, value):
    with pytest.raises(CacheError, match="SSL was required"):
        Client(postgres_url.replace("://", "+asyncpg://") + f"?ssl={value}").now()


@pytest.mark.parametrize("driver", ["pysqlite", "aiosqlite"])
def test_sqlalchemys_sqlite_url_names_the_same_file(tmp_path, driver):
    with Client(f"sqlite+{driver}:///{tmp_path}/jobs.db") as client, Client(f"sqlite:///{tmp_path}/jobs.db") as plain:
        assert plain.info(client.enqueue(Echo(), name="n")).name == "n"


def test_an_error_gives_each_host_with_its_own_port():
    hosts = f"127.0.0.1:{free_port()},127.0.0.1:{free_port()}"
    with pytest.raises(CacheUnavailable, match=f"^postgresql://me@{hosts}/db: "):
        Client(f"postgresql://me:secret@{hosts}/db").now()


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("a,b/db", "a,b/db"),
        ("a:1,b/db", "a:1,b/db"),
        ("[::1]:1,b:2/db", "[::1]:1,b:2/db"),
        ("/db?host=a,b&port=1", "a:1,b:1/db"),
        ("/db", "/db"),
    ],
)
def test_a_cache_is_shown_as_a_url(given, shown):
    assert repr(PostgresCache(f"postgresql://{given}")) == f"postgresql://{shown}"
