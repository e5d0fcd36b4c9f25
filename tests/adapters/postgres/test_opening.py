"""Logging in, finding the store, and the server's own settings."""

import asyncio
import traceback

import psycopg
import pytest

from tests.adapters.postgres.support import Echo, database_of, fan_in, sql, stored_runs, worker
from tests.servers import PASSWORD, at_port, free_port
from tplqueue import CacheError, CacheUnavailable, Client
from tplqueue_adapters.caches.postgres import PostgresCache


def all_that_shows(error):
    """Return the text of every exception in a chain, and of the local variables below the test's own."""
    shown = traceback.TracebackException(type(error), error, error.__traceback__.tb_next, capture_locals=True)
    return "".join(shown.format()) + repr(error) + repr(error.__context__)


MISTAKES = {
    "password authentication failed": lambda url: url.replace(PASSWORD, PASSWORD + "x"),
    'database "postgresx" does not exist': lambda url: url + "x",
    "invalid sslmode value": lambda url: url + "?sslmode=always",
    "SSL was required": lambda url: url + "?sslmode=require",
    "connect_timeout": lambda url: url + "?connect_timeout=soon",
}


@pytest.mark.parametrize("complaint", MISTAKES)
async def test_a_mistake_in_the_url_is_a_clear_error_that_no_worker_waits_out(postgres, complaint):
    url = MISTAKES[complaint](postgres.url())
    client = Client(url)
    with pytest.raises(CacheError, match=complaint) as caught:
        client.enqueue(Echo())
    assert not isinstance(caught.value, CacheUnavailable)
    assert PASSWORD not in all_that_shows(caught.value) + repr(client)
    with pytest.raises(CacheError, match=complaint):
        async with worker(url):
            pass


def test_a_wrong_password_is_as_clear_through_a_pooler(pgbouncer):
    with pytest.raises(CacheError, match="authentication failed") as caught:
        Client(pgbouncer.url().replace(PASSWORD, "wrong")).now()
    assert not isinstance(caught.value, CacheUnavailable)


@pytest.mark.parametrize("form", ["postgresql://me:{}@127.0.0.1:{}/db", "postgres://127.0.0.1:{1}/db?password={0}"])
def test_a_server_that_is_down_is_named_without_the_password(form):
    client = Client(form.format(PASSWORD, port := free_port()))
    with pytest.raises(CacheUnavailable, match=f"127.0.0.1:{port}/db") as caught:
        client.enqueue(Echo())
    assert PASSWORD not in all_that_shows(caught.value) + repr(client)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:first@second@127.0.0.1/db",
        "postgresql://me:first/second@127.0.0.1/db",
        "postgresql://me:first%second@127.0.0.1/db",
        "postgresql://me:first@x?second@127.0.0.1/db",
        "postgresql://127.0.0.1?password=first@second",
        "postgresql://127.0.0.1/db?password=first&second",
        "postgresql://me:first-second/db",
        "postgresql+psycopg://me:first@second@127.0.0.1/db",
        "postgresql:me:first-second@127.0.0.1/db",
        "host=127.0.0.1 password=first-second",
    ],
)
def test_a_malformed_url_is_refused_without_quoting_its_password(url):
    with pytest.raises(ValueError) as caught:
        Client(url)
    error, said = caught.value, ""
    while error is not None:
        error, said = error.__context__, said + repr(error)
    assert "first" not in said and "second" not in said


def schema_objects(url):
    return sql(url, "SELECT oid || '/' || xmin FROM pg_class WHERE relnamespace = 'tplqueue'::regnamespace ORDER BY 1")


@pytest.mark.parametrize(
    ("setup", "complaint"),
    [
        ("CREATE TABLE tplqueue.store (format integer); INSERT INTO tplqueue.store VALUES (3)", "has format 3"),
        ("CREATE TABLE tplqueue.jobs (id integer)", "another program's"),
        ("CREATE TABLE tplqueue.store (address text)", "another program's"),
        ("CREATE TABLE tplqueue.store AS SELECT 'retail' AS format", "another program's"),
        ("CREATE SEQUENCE tplqueue.tickets", "another program's"),
    ],
)
def test_a_newer_or_foreign_schema_is_refused_untouched(client, postgres_url, setup, complaint):
    sql(postgres_url, f"CREATE SCHEMA tplqueue; {setup}")
    before = schema_objects(postgres_url)
    with pytest.raises(CacheError, match=complaint) as caught:
        client.enqueue(Echo())
    assert not isinstance(caught.value, CacheUnavailable)
    assert schema_objects(postgres_url) == before


def test_a_database_that_cannot_hold_all_text_is_refused(postgres):
    postgres.execute("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    try:
        with pytest.raises(CacheError, match="LATIN1, and a store needs UTF8"):
            Client(postgres.url("latin")).enqueue(Echo())
    finally:
        postgres.execute("DROP DATABASE latin WITH (FORCE)")


@pytest.fixture
def user(postgres_url):
    """The name and URL of a user with no rights."""
    name = f"user_{database_of(postgres_url)}"
    sql(postgres_url, f"CREATE USER {name} PASSWORD 'p@ss/w?rd%'")
    return name, postgres_url.replace(f"tester:{PASSWORD}", f"{name}:p%40ss%2Fw%3Frd%25")


async def test_a_user_needs_nothing_but_an_empty_schema_of_its_own(postgres_url, user):
    name, url = user
    with pytest.raises(CacheError, match="permission denied for database"):
        Client(url).enqueue(Echo())
    sql(postgres_url, f"CREATE SCHEMA tplqueue AUTHORIZATION {name}")
    async with worker(url) as queue:
        assert await (await queue.enqueue(fan_in(4), lane="a", key="k")) == 6


async def test_a_second_user_needs_only_the_grants_that_the_manual_lists(client, postgres_url, user):
    name, url = user
    client.now()
    sql(postgres_url, f"GRANT USAGE ON SCHEMA tplqueue TO {name}")
    sql(postgres_url, f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA tplqueue TO {name}")
    sql(postgres_url, f"GRANT USAGE ON SEQUENCE tplqueue.counter TO {name}")
    with psycopg.connect(url) as connection:
        run_id = client.enqueue(fan_in(4), key="k", connection=connection)
    async with worker(url) as queue:
        assert await (await queue.get(run_id)) == 6


SPY = """
    CREATE TABLE seen (settings text);
    CREATE FUNCTION spy() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO seen
        VALUES (current_setting('transaction_isolation') || ', ' || current_setting('synchronous_commit'));
        RETURN NULL;
    END $$;
    CREATE TRIGGER spy AFTER INSERT OR UPDATE ON tplqueue.jobs EXECUTE FUNCTION spy();
"""


@pytest.mark.parametrize(("default", "used"), [("off", "on"), ("remote_apply", "remote_apply")])
async def test_a_servers_defaults_make_no_commit_weaker_and_no_transaction_fail(
    client, postgres_url, either_url, default, used, caplog
):
    client.now()
    sql(postgres_url, SPY)
    defaults = {
        "synchronous_commit": default,
        "default_transaction_isolation": "serializable",
        "bytea_output": "escape",
    }
    for name, value in defaults.items():
        sql(postgres_url, f"ALTER DATABASE {database_of(postgres_url)} SET {name} = '{value}'")
    async with worker(either_url) as queue, worker(either_url):
        runs = [await queue.enqueue(root) for root in (fan_in(40), Echo("x" * 50_000))]
        assert await asyncio.gather(*runs) == [780, "x" * 50_000]
    assert sql(postgres_url, "SELECT DISTINCT settings FROM seen") == [f"read committed, {used}"]
    assert not [record for record in caplog.records if "unavailable" in record.message]


def test_a_read_only_server_is_an_outage_as_during_a_failover(client, postgres, postgres_url):
    client.now()
    client.close()
    alter = f"ALTER DATABASE {database_of(postgres_url)} SET default_transaction_read_only ="
    postgres.execute(f"{alter} on")
    with pytest.raises(CacheUnavailable, match="read-only"):
        client.enqueue(Echo())
    postgres.execute(f"{alter} off")
    assert [client.enqueue(Echo())] == stored_runs(postgres_url)


def test_a_url_may_list_hosts_to_try_in_turn(postgres_url):
    down = at_port(postgres_url, free_port()).rpartition("/")[0]
    with Client(f"{down},{postgres_url.partition('@')[2]}?target_session_attrs=read-write") as client:
        assert [client.enqueue(Echo())] == stored_runs(postgres_url)


@pytest.mark.parametrize("option", ["timeout", "connections"])
def test_an_option_of_zero_is_refused(option):
    with pytest.raises(ValueError, match=option):
        PostgresCache("postgresql://127.0.0.1/db", **{option: 0})
