"""What stands for the store in tests. Enqueues stay in the test database's outbox, so they end with the test."""

import contextlib
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper

from tplqueue.contracts import Cache, NewRun
from tplqueue_adapters.django._cache import ProjectCache
from tplqueue_adapters.django._outbox import Outbox

if TYPE_CHECKING:
    from tplqueue_adapters.testing import Sandbox


@contextlib.contextmanager
def borrowing(lent: Sequence[BaseDatabaseWrapper]) -> Iterator[None]:
    """Use another thread's connections inside the block, as Django's live server does."""
    with contextlib.ExitStack() as stack:
        for connection in lent:
            if (own := connections[connection.alias]) is not connection:
                connection.inc_thread_sharing()
                stack.callback(connection.dec_thread_sharing)
                connections[connection.alias] = connection
                stack.callback(connections.__setitem__, connection.alias, own)
        yield


def _is_of_a_test_case(block: object) -> bool:
    return getattr(block, "_from_testcase", False)


class TestCache(ProjectCache):
    """Its store is that of a sandbox, which lasts as long as a row that marks it: until a rollback or a flush."""

    __test__ = False

    def __init__(self, backend: str, database: str) -> None:
        from tplqueue_adapters.caches.sqlite import MemoryCache

        # Under another name, so that no worker would forward these rows if they were in a real database.
        super().__init__(MemoryCache(), f"test:{backend}", database, frozenset())
        self._store.open(create=True)
        self._marks = Outbox(f"sandbox:{backend}", database)
        self._marked: tuple[str, Sandbox] | None = None
        self._connections: Sequence[BaseDatabaseWrapper] = []
        self.cancelled: set[str] = set()
        """The runs that were cancelled in the outbox."""

    @property
    def sandbox(self) -> "Sandbox | None":
        """The current test's sandbox, if it has run tasks."""
        if self._marked is not None and not self._marks.rows().filter(run_id=self._marked[0]).exists():
            self._marked = None
        return None if self._marked is None else self._marked[1]

    def adopt(self, sandbox: "Sandbox") -> None:
        self._connections = connections.all(initialized_only=True)
        if self._marked is None:
            self._marks.rows().create(backend=self._marks.backend, run_id=(mark := uuid.uuid4().hex))
            self._marked = (mark, sandbox)

    @property
    def store(self) -> Cache:
        return self._store if (sandbox := self.sandbox) is None else sandbox._cache

    def insert(self, runs: Sequence[NewRun], connection: object = None) -> list[str]:
        self._connections = connections.all(initialized_only=True)
        return Outbox(self._backend, self.connection_for(connection).alias).add(runs, self.store)

    def in_transaction(self) -> bool:
        """The one that a `TestCase` wraps around a test does not count, since production has none like it."""
        blocks = self.connection_for().atomic_blocks
        return not all(map(_is_of_a_test_case, blocks)) if blocks else super().in_transaction()

    def visiting(self) -> AbstractContextManager[object]:
        """A handle's async methods look from other threads, which cannot see into a `TestCase`'s transaction."""
        return borrowing([each for each in self._connections if any(map(_is_of_a_test_case, each.atomic_blocks))])

    def forward(self) -> None:
        """Leave that to `run_tasks`."""

    def why_stuck(self, run_id: str) -> str:
        return "in a test until run_tasks() is called"

    def withdraw(self, run_id: str, cancel: Callable[[], object]) -> None:
        self.cancelled.add(run_id)

    @contextlib.contextmanager
    def _passing_over(self, alias: str) -> Iterator[None]:
        from django.test.testcases import DatabaseOperationForbidden

        self._migrated.discard(alias)  # each test names the databases that it may use
        with contextlib.suppress(DatabaseOperationForbidden):
            yield
