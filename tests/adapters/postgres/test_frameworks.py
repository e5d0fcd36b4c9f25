"""Enqueueing inside the transactions of SQLAlchemy and Django."""

import contextlib
import subprocess
import sys

import pytest
import sqlalchemy
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session, scoped_session, sessionmaker

from tests.adapters.postgres.support import Echo, sql, stored_runs
from tplqueue import CacheUnavailable


def for_sqlalchemy(url):
    return url.replace("postgresql:", "postgresql+psycopg:")


def test_sqlalchemy_commits_and_rolls_back_a_run(client, postgres_url):
    engine = sqlalchemy.create_engine(for_sqlalchemy(postgres_url), poolclass=sqlalchemy.NullPool)
    with contextlib.suppress(InterruptedError), engine.begin() as connection:
        client.enqueue(Echo(), connection=connection)
        raise InterruptedError
    with engine.begin() as connection:
        with pytest.raises(TypeError, match="SQLAlchemy's `Connection` or `Session`"):
            client.enqueue(Echo(), connection=engine)
        first = client.enqueue(Echo(), connection=connection)
        assert stored_runs(postgres_url) == []
    with Session(engine) as session:
        client.enqueue(Echo(), connection=session)
        session.rollback()
        second = client.enqueue(Echo(), connection=session)
        assert stored_runs(postgres_url) == [first]
        session.commit()
    assert stored_runs(postgres_url) == [first, second]


@pytest.mark.parametrize("connect", [sqlalchemy.Engine.connect, lambda engine: scoped_session(sessionmaker(engine))])
def test_sqlalchemy_commits_a_run_that_is_all_of_its_transaction(client, postgres_url, connect):
    engine = sqlalchemy.create_engine(for_sqlalchemy(postgres_url), poolclass=sqlalchemy.NullPool)
    with contextlib.closing(connect(engine)) as connection:
        client.enqueue(Echo(), connection=connection)
        connection.rollback()
        run_id = client.enqueue(Echo(), connection=connection)
        assert stored_runs(postgres_url) == []
        connection.commit()
    assert stored_runs(postgres_url) == [run_id]


async def test_an_async_sqlalchemy_connection_commits_a_run_that_is_all_of_its_transaction(client, postgres_url):
    engine = create_async_engine(for_sqlalchemy(postgres_url), poolclass=sqlalchemy.NullPool)
    async with engine.connect() as connection:
        await client.aenqueue(Echo(), connection=connection)
        await connection.rollback()
        run_id = await client.aenqueue(Echo(), connection=connection)
        assert stored_runs(postgres_url) == []
        await connection.commit()
    assert stored_runs(postgres_url) == [run_id]


async def test_an_async_sqlalchemy_session_commits_and_rolls_back_a_run(client, postgres_url):
    async def enqueue():
        return await client.aenqueue(Echo(), connection=session)

    engine = create_async_engine(for_sqlalchemy(postgres_url), poolclass=sqlalchemy.NullPool)
    async with AsyncSession(engine) as session:
        await enqueue()
        await session.rollback()
        run_id = await enqueue()
        assert stored_runs(postgres_url) == []
        await session.commit()
    assert stored_runs(postgres_url) == [run_id]


# In a process of its own, since Django's settings are global.
DJANGO = """
import sys
from urllib.parse import urlsplit

import pytest
from django.conf import settings
from django.db import connection, connections, transaction

from tests.adapters.postgres.support import Echo, stored_runs
from tplqueue import Client, DuplicateKey

url = sys.argv[1]
at = urlsplit(url)
where = {"NAME": at.path[1:], "USER": at.username, "PASSWORD": at.password, "HOST": at.hostname, "PORT": at.port}
settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", **where}})
client = Client(url)

with pytest.raises(InterruptedError), transaction.atomic():
    client.enqueue(Echo(), connection=connection)
    raise InterruptedError
with transaction.atomic():
    print(client.enqueue(Echo(), key="k", connection=connection))
    with pytest.raises(DuplicateKey):
        client.enqueue(Echo(), key="k", if_exists="raise", connection=connection)
    with pytest.raises(InterruptedError), transaction.atomic():
        client.enqueue(Echo(), connection=connections["default"])
        raise InterruptedError
    assert stored_runs(url) == []

connection.close()
connection.settings_dict["AUTOCOMMIT"] = False
client.enqueue(Echo(), connection=connection)  # which is not connected yet
transaction.rollback()
"""


def test_djangos_atomic_commits_and_rolls_back_a_run(postgres_url, pytestconfig):
    command = [sys.executable, "-c", DJANGO, postgres_url]
    process = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr
    assert stored_runs(postgres_url) == [process.stdout.strip()]


DJANGO_REQUESTS = """
import sys

import pytest
from django.conf import settings
from django.core.signals import request_finished, request_started
from django.db import connection, transaction
from psycopg.conninfo import conninfo_to_dict

from tests.adapters.postgres.support import Echo, sql, stored_runs
from tplqueue import CacheUnavailable, Client

url, checks = sys.argv[1], sys.argv[2] == "True"
where = conninfo_to_dict(url)
database = {"ENGINE": "django.db.backends.postgresql", "NAME": where.pop("dbname"), "OPTIONS": where}
settings.configure(DATABASES={"default": database | {"CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": checks}})
client = Client(url)

def request():
    request_started.send(None)
    try:
        return client.enqueue(Echo(), connection=connection)
    finally:
        request_finished.send(None)

first = request()
sql(url, "SELECT pg_terminate_backend(%s, 60000)", connection.connection.info.backend_pid)
if not checks:  # as any query of Django's own would
    with pytest.raises(CacheUnavailable):
        request()
assert [first, request()] == stored_runs(url)

with transaction.atomic(), pytest.raises(transaction.TransactionManagementError):
    transaction.set_rollback(True)
    client.enqueue(Echo(), connection=connection)
"""


@pytest.mark.parametrize("health_checks", [True, False])
def test_django_replaces_a_kept_connection_that_was_dropped(postgres_url, pytestconfig, health_checks):
    command = [sys.executable, "-c", DJANGO_REQUESTS, postgres_url, str(health_checks)]
    process = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr


END_SESSION = "SELECT pg_terminate_backend(%s, 60000)"
PID = sqlalchemy.text("SELECT pg_backend_pid()")


def test_sqlalchemy_learns_that_its_connection_was_dropped(client, postgres_url):
    engine = sqlalchemy.create_engine(for_sqlalchemy(postgres_url), poolclass=sqlalchemy.NullPool)
    with Session(engine) as session:
        with pytest.raises(CacheUnavailable), session.begin():
            sql(postgres_url, END_SESSION, session.scalar(PID))
            client.enqueue(Echo(), connection=session)
        with session.begin():
            run_id = client.enqueue(Echo(), connection=session)
    assert stored_runs(postgres_url) == [run_id]


async def test_async_sqlalchemy_learns_that_its_connection_was_dropped(client, postgres_url):
    engine = create_async_engine(for_sqlalchemy(postgres_url), poolclass=sqlalchemy.NullPool)
    with pytest.raises(CacheUnavailable):
        async with engine.begin() as connection:
            sql(postgres_url, END_SESSION, await connection.scalar(PID))
            await client.aenqueue(Echo(), connection=connection)
