"""When a store of format 1 is migrated, when it is left alone, and what survives."""

import functools
import json
import logging
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import psycopg
import pytest
from click.testing import CliRunner
from prometheus_client import CollectorRegistry

from tests.adapters.formats import app
from tests.adapters.formats.support import contents, format_of, migrate, restore, schema_of, sql
from tests.servers import at_port
from tests.system.fleet import wait_until
from tplqueue import CacheError, CacheUnavailable, Client, Kernel
from tplqueue_adapters.caches.postgres import PostgresCache
from tplqueue_adapters.cli._app import app as command
from tplqueue_adapters.dashboard._fleet import Fleet
from tplqueue_adapters.dashboard._lists import Lists
from tplqueue_adapters.dashboard._run import RunReader
from tplqueue_adapters.observers._gauges import StoredGauges


def abandoned(url):
    """Restore the kept store of format 1, with its worker long gone."""
    restore(1, url)
    sql(url, "UPDATE marks SET expires_at = 1 WHERE kind = 'worker'")
    return url


@pytest.fixture
def url(cache_url):
    return abandoned(cache_url)


def tplqueue(url, *arguments):
    return CliRunner().invoke(command, [*arguments, "--cache", url], catch_exceptions=False)


def test_opening_migrates_and_changes_no_stored_value(url):
    before = contents(url)
    with Client(url, create=False) as client:
        client.now()
    assert (format_of(url), contents(url)) == (2, before)
    assert sql(url, "SELECT DISTINCT edges, swept FROM jobs") == [(None, 0)]


def test_a_live_worker_of_any_queue_keeps_opening_from_migrating(url):
    sql(url, "INSERT INTO marks VALUES ('other', 'worker', 'w', '{}', 9e9)")
    before = contents(url)
    with Client(url) as client, pytest.raises(CacheError, match=r"1 live worker.*`tplqueue migrate`"):
        client.enqueue(app.Say("new"))
    assert (format_of(url), contents(url)) == (1, before)


def test_commands_that_only_read_change_nothing_and_name_the_command(url):
    for arguments in (["status"], ["show", "0" * 32], ["schedules"], ["dead", "list"], ["dashboard", "--port=0"]):
        result = tplqueue(url, *arguments)
        assert (result.exit_code, "`tplqueue migrate`" in result.stderr, format_of(url)) == (1, True, 1), arguments


def test_the_dashboard_and_the_gauges_change_nothing_and_name_the_command(url, caplog):
    with closing(Kernel().cache(url)) as cache:
        fleet = Fleet(cache, Kernel())
        run = functools.partial(RunReader(fleet.client, show_data=True).run, "0" * 32, None)
        for read in (fleet.overview, fleet.chart, fleet.schedules, fleet.lanes, run, lambda: Lists(fleet).count(())):
            with pytest.raises(CacheError, match="`tplqueue migrate`"):
                read()
        with caplog.at_level(logging.WARNING), closing(StoredGauges(Client(cache))) as gauges:
            (registry := CollectorRegistry()).register(gauges)
            assert registry.get_sample_value("tplqueue_cache_up", {"queue": "default"}) == 0
            wait_until(lambda: "`tplqueue migrate`" in caplog.text)
    assert format_of(url) == 1


def test_a_command_that_acts_migrates(url):
    assert tplqueue(url, "dead", "retry", "--all").exit_code == 0
    assert format_of(url) == 2


def test_the_command_migrates_once_even_under_a_live_worker(cache_url):
    restore(1, cache_url)
    assert tplqueue(cache_url, "migrate").stdout.startswith("Migrated ")
    assert json.loads(tplqueue(cache_url, "migrate", "--json").stdout) == {"migrated": False}
    assert format_of(cache_url) == 2


def test_the_command_makes_no_store(cache_url):
    assert "there is no store" in tplqueue(cache_url, "migrate").stderr


STARTING = """
import sys, tplqueue
cache = tplqueue.Kernel().cache(sys.argv[1])
print(flush=True)
sys.stdin.read()
cache.open(create=True)
with cache.transaction() as transaction:  # as a worker would, which the slower ones must not take for an old one
    transaction.swap_mark("default", "worker", sys.argv[2], None, "{}", 9e9)
"""


def test_many_processes_may_open_it_at_once(url):
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        processes = [
            stack.enter_context(subprocess.Popen([sys.executable, "-c", STARTING, url, name], **pipes))
            for name in "abcde"
        ]
        for process in processes:
            process.stdout.readline()
        for process in processes:
            process.stdin.close()
        assert [process.wait(60) for process in processes] == [0] * 5
    assert format_of(url) == 2


KILLED = """
import os, sys, tplqueue
from tplqueue_adapters.caches.postgres._link import COMMIT, Link
from tplqueue_adapters.caches.sqlite._connection import FileConnection

run, exchange = FileConnection.run, Link.exchange

def run_and_die(self, statements, *rest):
    rows = run(self, statements, *rest)
    return os.kill(os.getpid(), 9) if "RENAME" in statements else rows

def exchange_and_die(self, commands, *rest):
    if not any("RENAME" in statement for statement, _ in commands):
        return exchange(self, commands, *rest)
    exchange(self, [command for command in commands if command != COMMIT])
    os.kill(os.getpid(), 9)

FileConnection.run, Link.exchange = run_and_die, exchange_and_die
tplqueue.Kernel().cache(sys.argv[1]).migrate()
"""


def test_a_migration_that_is_killed_before_its_commit_changes_nothing_and_can_be_run_again(url):
    before = contents(url)
    assert subprocess.run([sys.executable, "-c", KILLED, url], check=False).returncode == -9
    assert (format_of(url), contents(url)) == (1, before)
    assert migrate(url)
    assert contents(url) == before


PRIVILEGES = """
    SELECT concat_ws(' ', oid, relowner, relacl, reloptions) FROM pg_class
    WHERE relnamespace = 'tplqueue'::regnamespace AND relkind <> 'i'
    UNION ALL SELECT concat_ws(' ', oid, proowner, proacl) FROM pg_proc WHERE pronamespace = 'tplqueue'::regnamespace
"""


def test_a_user_without_the_right_changes_nothing_and_keeps_its_grants_when_the_owner_migrates(postgres_url):
    parts = urlsplit(abandoned(postgres_url))
    user = f"app_{parts.path[1:]}"
    sql(
        postgres_url,
        f"""
        CREATE USER {user} PASSWORD 'secret';
        GRANT USAGE ON SCHEMA tplqueue TO {user};
        GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA tplqueue TO {user};
        GRANT USAGE ON SEQUENCE counter TO {user};
        REVOKE ALL ON FUNCTION insert_runs FROM PUBLIC;
        GRANT EXECUTE ON FUNCTION insert_runs TO {user};
        ALTER TABLE jobs SET (autovacuum_vacuum_threshold = 77);
        """,
    )
    before = sql(postgres_url, PRIVILEGES)
    with Client(postgres_url.replace(f"{parts.username}:{parts.password}", f"{user}:secret")) as client:
        with pytest.raises(CacheError, match="may not alter it; run `tplqueue migrate` as the owner"):
            client.enqueue(app.Say("new"))
        assert format_of(postgres_url) == 1
        migrate(postgres_url)
        assert client.info(client.enqueue(app.Say("new")))
    assert set(before) <= set(sql(postgres_url, PRIVILEGES))


def test_it_gives_up_on_a_long_transaction_and_never_asks_for_a_lock_behind_it(postgres_url):
    abandoned(postgres_url)
    waiting = "SELECT FROM pg_locks WHERE relation = 'jobs'::regclass AND NOT granted"
    with (
        psycopg.connect(postgres_url) as application,
        closing(PostgresCache(postgres_url, timeout=2)) as cache,
        ThreadPoolExecutor() as threads,
    ):
        application.execute("SELECT FROM tplqueue.jobs")
        migration = threads.submit(cache.migrate)
        while not migration.done():
            assert sql(postgres_url, waiting) == []
        with pytest.raises(CacheUnavailable, match=rf"process {application.info.backend_pid}\).*`tplqueue migrate`"):
            migration.result()
        assert format_of(postgres_url) == 1
        application.commit()
        assert cache.migrate()


def test_it_gives_way_to_a_transaction_that_began_just_before_its_lock(postgres_url, monkeypatch):
    abandoned(postgres_url)
    monkeypatch.setattr("tplqueue_adapters.caches.postgres._migration._lock_holders", lambda link: set())
    with psycopg.connect(postgres_url) as application, closing(PostgresCache(postgres_url, timeout=1)) as cache:
        application.execute("SELECT FROM tplqueue.jobs")
        with pytest.raises(CacheUnavailable, match="open transactions have been using it"):
            cache.migrate()
    assert format_of(postgres_url) == 1


def test_it_migrates_through_a_pooler(postgres_url, pgbouncer):
    with Client(postgres_url) as client:
        client.now()
    new = schema_of(postgres_url)
    assert migrate(at_port(abandoned(postgres_url), pgbouncer.port))
    assert schema_of(postgres_url) == new


@pytest.mark.parametrize("text", ["a\0b", "\ud800", '"key"'], ids=["NUL", "a lone surrogate", "the word key"])
def test_keys_and_causes_are_filled_in_whatever_the_json_beside_them_holds(url, text, monkeypatch):
    monkeypatch.setattr("tplqueue_adapters.caches._sql.backfill._BATCH", 2)
    runs = json.loads(sql(url, "SELECT value FROM marks WHERE name = 'runs'")[0][0])
    headers = {"headers": {"key": text}}
    for name, options in {"dead": headers | {"key": "żółć 🙂"}, "with headers": headers}.items():
        sql(url, f"UPDATE jobs SET options = '{json.dumps(options)}' WHERE run_id = '{runs[name]}' AND number = 0")
    with Client(url, create=False) as client:
        assert [run.id for run in client.find(key="żółć 🙂").runs] == [runs["dead"]]
        assert (client.info(runs["with headers"]).key, client.info(runs["succeeded"]).key) == (None, "kept")
        assert [(group.cause, group.count) for group in client.dead_letter_groups()] == [("LookupError: no mended", 1)]
