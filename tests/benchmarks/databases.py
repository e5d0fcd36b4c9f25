"""What the durable benchmarks need of a database: empty stores, the peers that use it, and the goals beside them."""

import contextlib
import tempfile
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import cache, partial
from pathlib import Path

import apsw
import attrs
import psycopg

from tests import servers

from . import peer_dbos, peer_huey, raw_postgres, raw_sqlite
from .children import in_fresh_process
from .harness import SLOTS, peer, require

Work = Callable[[str, int], float]
"""Does a number of jobs on the empty store at a URL, checks them, and returns its figure."""


@attrs.frozen
class Race:
    peers: Mapping[str, Work]
    goal: float | None = None
    aim: float | None = None
    references: Mapping[str, Work] = attrs.field(factory=dict)
    peer_commits: Mapping[str, Work] = attrs.field(factory=dict)


@attrs.frozen(kw_only=True)
class Database:
    name: str
    empty_store: Callable[[], AbstractContextManager[str]]
    expiring_store: Callable[[], AbstractContextManager[str]]
    """An empty store that makes deleted rows' space fit for reuse within seconds."""
    size: Callable[[str], int]
    commits: Callable[[str], AbstractContextManager[list]]
    """After the block, the list has an item for each commit that tplqueue made in it to the store at a URL."""
    races: Mapping[str, Race]
    plain: bool
    """Whether its peers' jobs are plain functions rather than coroutines."""
    idle_workers: Mapping[str, Callable] = attrs.field(factory=dict)
    """The peers' counterparts of `idle.idle_worker`."""
    serves_a_fleet: bool = False


@contextlib.contextmanager
def sqlite_store():
    with tempfile.TemporaryDirectory() as folder:
        yield f"sqlite:///{Path(folder, 'jobs.db')}"


@contextlib.contextmanager
def sqlite_commits(url):
    commits = []

    def count():
        commits.append(None)
        return False  # True would roll the transaction back.

    def watch(connection):
        connection.set_commit_hook(count)

    apsw.connection_hooks.append(watch)
    try:
        yield commits
    finally:
        apsw.connection_hooks.remove(watch)


def sqlite_size(url):
    return sum(path.stat().st_size for path in Path(url.removeprefix("sqlite:///")).parent.iterdir())


def on_file(work, url, jobs, library="huey", **options):
    require(library)
    # Never in this process: `sqlite3` and APSW do not see each other's locks, and peers install signal handlers.
    return in_fresh_process(partial(work, url.removeprefix("sqlite:///"), jobs, **options))


def sqlite(_stack):
    producer = {"huey": partial(on_file, peer_huey.enqueue)}
    consumers = {
        f"huey, {kind} x {workers}": partial(on_file, peer_huey.drain, kind=kind, workers=workers)
        for kind, workers in (("thread", 1), ("thread", SLOTS), ("process", 1), ("process", 2))
    }
    workflows = {
        f"DBOS, thread x {threads}": partial(on_file, peer_dbos.three_steps, library="dbos", threads=threads)
        for threads in (1, SLOTS)
    }
    drain = partial(
        Race,
        consumers,
        aim=12,
        references={"raw batched SQL": partial(on_file, raw_sqlite.lease_and_acknowledge)},
        peer_commits={"huey": partial(on_file, peer_huey.drain_commits)},
    )
    return Database(
        name="SQLite",
        empty_store=sqlite_store,
        expiring_store=sqlite_store,
        size=sqlite_size,
        commits=sqlite_commits,
        races={
            "enqueue": Race(
                producer, goal=0.7, aim=1.2, peer_commits={"huey": partial(on_file, peer_huey.enqueue_commits)}
            ),
            "enqueue_many": Race(producer),
            "drain coroutines": drain(goal=4),
            "drain plain functions": drain(goal=2.5),
            "steps": Race(workflows),
        },
        plain=True,
    )


@contextlib.contextmanager
def postgres_commits(url):
    """Only a transaction that writes takes an id, and only such a one waits for the disk."""
    commits, next_id = [], "SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint"
    with psycopg.connect(url, autocommit=True) as connection:
        (first,) = connection.execute(next_id).fetchone()
        yield commits
        commits += range(first, connection.execute(next_id).fetchone()[0])


@contextlib.contextmanager
def often_vacuumed_store():
    # By default autovacuum looks once a minute, which is often beside a day's retention and rare beside a second's.
    with servers.Postgres(autovacuum_naptime="1s") as server:
        yield server.url()


def postgres_size(url):
    tables = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
    with psycopg.connect(url) as connection:
        return int(connection.execute(tables).fetchone()[0])


def pgqueuer(function, **options):
    return partial(peer("peer_pgqueuer", "pgqueuer", function), **options)


def postgres(stack):
    servers.program("postgres")
    server = cache(lambda: stack.enter_context(servers.Postgres()))
    return Database(
        name="PostgreSQL",
        empty_store=lambda: server().database(),
        expiring_store=often_vacuumed_store,
        size=postgres_size,
        commits=postgres_commits,
        races={
            "enqueue": Race(
                {"PgQueuer": pgqueuer("enqueue")},
                goal=0.8,
                aim=1.2,
                peer_commits={"PgQueuer": pgqueuer("enqueue_commits", counting=postgres_commits)},
            ),
            "drain coroutines": Race(
                {
                    "PgQueuer, one connection": pgqueuer("drain", pooled=False),
                    "PgQueuer, a pool": pgqueuer("drain", pooled=True),
                },
                goal=1.5,
                aim=4,
                references={"raw batched SQL": raw_postgres.lease_and_acknowledge},
                peer_commits={"PgQueuer": pgqueuer("drain_commits", counting=postgres_commits)},
            ),
        },
        plain=False,
        idle_workers={"PgQueuer": pgqueuer("idle_worker")},
        serves_a_fleet=True,
    )


DATABASES = {"sqlite": sqlite, "postgres": postgres}


@contextlib.contextmanager
def opened(names):
    """Yield those of the databases that are installed. A server starts at its first use, and ends with the block."""
    with contextlib.ExitStack() as stack:
        databases = []
        for name in names:
            try:
                databases.append(DATABASES[name](stack))
            except servers.Missing as error:
                print(f"{name} is left out: {error}")
        yield databases
