"""The entry point of the caches. A database's driver is imported only when its URL is used."""

from collections.abc import Callable

from tplqueue import hookimpl
from tplqueue.contracts import Cache

# SQLAlchemy's URLs name a driver after the `+`. The database is the same whichever it is.
_SQLITE_SCHEMES = ("sqlite", "sqlite+aiosqlite", "sqlite+pysqlite")
_POSTGRES_SCHEMES = (
    "postgresql",
    "postgres",
    *(f"postgresql+{driver}" for driver in ("asyncpg", "pg8000", "psycopg", "psycopg2")),
)


def _sqlite(url: str) -> Cache:
    from tplqueue_adapters.caches.sqlite import SqliteCache

    return SqliteCache.from_url("sqlite://" + url.partition("://")[2])


def _memory(url: str) -> Cache:
    from tplqueue_adapters.caches.sqlite import MemoryCache

    if url.partition("://")[2]:
        raise ValueError("memory:// takes no name, and each use makes a new store; to share one, pass a MemoryCache")
    return MemoryCache()


def _postgres(url: str) -> Cache:
    from tplqueue_adapters.caches.postgres import PostgresCache

    return PostgresCache(url)


@hookimpl
def tplqueue_caches() -> dict[str, Callable[[str], Cache]]:
    return {
        "memory": _memory,
        **dict.fromkeys(_SQLITE_SCHEMES, _sqlite),
        **dict.fromkeys(_POSTGRES_SCHEMES, _postgres),
    }
