"""The PostgreSQL cache."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager

from tplqueue import CacheError, CacheUnavailable
from tplqueue.contracts import Cache, Duration, NewRun, Transaction, limit, seconds
from tplqueue_adapters.caches._sql.formats import opening_migrates, wrong_format
from tplqueue_adapters.caches._sql.pool import Pool
from tplqueue_adapters.caches._sql.schema import FORMAT
from tplqueue_adapters.caches.postgres._address import Address
from tplqueue_adapters.caches.postgres._borrowed import IDENTITY, Borrower
from tplqueue_adapters.caches.postgres._errors import is_mistake
from tplqueue_adapters.caches.postgres._inserting import INSERT, insert_parameters, inserted_ids
from tplqueue_adapters.caches.postgres._link import IDLE_LIMIT, Link, first_value
from tplqueue_adapters.caches.postgres._migration import migrate_store
from tplqueue_adapters.caches.postgres._store import open_store
from tplqueue_adapters.caches.postgres._transaction import PostgresTransaction
from tplqueue_adapters.caches.postgres._watcher import Watcher

_OWN_MOST_JOBS = 10_000  # more go in chunks, so that no one statement nears the timeout


class PostgresCache(Cache):
    """A store in the schema `tplqueue` of a database, for workers on any number of machines: `postgresql://...`.

    It gives up on a server that is silent for `timeout`. It opens up to `connections` as threads need them, and one
    more for each worker.
    """

    def __init__(self, url: str, *, timeout: Duration = 10, connections: int = 8) -> None:
        self._address = Address(url)
        self._timeout = seconds(timeout, "timeout", zero=False)
        self._connect = functools.partial(Link, self._address, self._timeout)
        self._pool = Pool(self._connect, limit(connections, "connections"))
        self._borrower = Borrower(self._address)
        self._thread = threading.local()

    def _take(self) -> Link:
        while (link := self._pool.take()).has_hung_up():
            self._pool.give_back(link, broken=True)
        return link

    def _give_back(self, link: Link, sound: bool) -> None:
        self._pool.give_back(link, broken=not sound)
        if not sound:  # what broke this one has likely broken the idle ones, and each would take a timeout to find out
            self._pool.close()

    @contextlib.contextmanager
    def _link(self) -> Iterator[Link]:
        link, sound = self._take(), False
        try:
            yield link
            sound = True
        finally:
            self._give_back(link, sound)

    def open(self, *, create: bool) -> None:
        self._open(create=create, force=False)

    def migrate(self) -> bool:
        return self._open(create=False, force=True)

    def _open(self, *, create: bool, force: bool) -> bool:
        try:
            with self._link() as link:
                if (found := open_store(link, self._address, create=create)) == FORMAT:
                    return False
                if not (force or opening_migrates.get()):
                    raise wrong_format(found, f"the store in {self._address}")
                return migrate_store(link, self._address, self._timeout, force=force)
        except CacheUnavailable as error:
            if is_mistake(error):
                raise CacheError(*error.args) from None
            raise

    def close(self) -> None:
        self._pool.close()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[Transaction]:
        link = self._take()
        transaction = PostgresTransaction(link, getattr(self._thread, "idle_limit", IDLE_LIMIT))
        try:
            yield transaction
            transaction.commit()
        except BaseException:
            if transaction.sound:
                with contextlib.suppress(CacheError):
                    transaction.roll_back()
            raise
        finally:
            self._thread.idle_limit = transaction.next_idle_limit
            self._give_back(link, transaction.sound)

    def watch(self, queue: str, wake: Callable[[], None]) -> AbstractContextManager[object]:
        return Watcher(self._connect, queue, wake, self._timeout)

    def insert(self, runs: Sequence[NewRun], connection: object = None) -> list[str]:
        if connection is not None:
            return self._borrower.insert(runs, connection, self._identity)
        if (parameters := insert_parameters(runs, _OWN_MOST_JOBS)) is None:
            return super().insert(runs)
        with self._link() as link:
            answer = first_value(link.visit([(INSERT, parameters)])[0])
        return inserted_ids(runs, answer, self._address)

    async def insert_async(self, runs: Sequence[NewRun], connection: object) -> list[str]:
        return await self._borrower.insert_async(runs, connection, self._identity)

    def _identity(self) -> int:
        with self._link() as link:
            return int(link.value(IDENTITY) or 0)

    def __repr__(self) -> str:
        return repr(self._address)
