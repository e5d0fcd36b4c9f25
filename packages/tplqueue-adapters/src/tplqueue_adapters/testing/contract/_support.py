"""What the topics share."""

import concurrent.futures
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar, TypeVar

import pytest

from tplqueue.contracts import Cache, JobKey, JobRow, NewRun, Stage

T = TypeVar("T")

QUEUE = "q"
DEADLINE = 60.0
"""How long to wait for what must happen."""
_MOMENT = 0.05

AWKWARD = (
    'it\'s "quoted"; -- $1 ?1 %s %(a)s {a,b}',
    "back\\slash \\u0000 \\x00 \\",
    "line\nbreak\r\ttab \x01\x1f\x7f\u2028",
    "żółć 漢字 🙂 e\u0301 \ufeff\uffff",
    " padded ",
    "null",
    "007",
    "1e3",
    '{"a": [1.10]}',
)
LONGEST_LABEL = "".join(chr(0x1F300 + n * 7 % 251) for n in range(125))  # 500 bytes that compress badly


class Topic:
    """The fixtures."""

    persistent: ClassVar[bool] = True

    @pytest.fixture
    def cache(self) -> Cache:
        """A cache that has not been opened, for a place that holds no store yet. Each test gets a new place."""
        raise NotImplementedError(f"{type(self).__name__} must override the fixture `cache`")

    @pytest.fixture
    def store(self, cache: Cache) -> Iterator[Cache]:
        """That cache, open."""
        cache.open(create=True)
        yield cache
        cache.close()


def row(run_id: str, number: int = 0, **fields: Any) -> JobRow:
    """Build a ready job."""
    defaults: dict[str, Any] = {
        "queue": QUEUE,
        "id": f"{run_id}x{number}",
        "name": None,
        "payload_id": "p",
        "serializer": "json",
        "options": None,
        "payload": None,
        "lane": None,
        "priority": 0,
        "enqueued_at": 1000.0,
        "sequence": 1,
        "stage": Stage.READY,
    }
    return JobRow(run_id, number, **defaults | fields)


def new_run(run_id: str, queue: str = QUEUE, **options: Any) -> NewRun:
    """Build a run of one job, whose payload is its id."""
    root = row(run_id, queue=queue, sequence=0, enqueued_at=0.0, size=1)
    return NewRun([root], {(run_id, 0, "payload"): run_id.encode()}, **options)


def add(cache: Cache, *rows: JobRow) -> None:
    """Commit new rows."""
    with cache.transaction() as transaction:
        transaction.add(rows)


def fetch(cache: Cache, *keys: JobKey) -> list[JobRow]:
    """Read committed rows, in the order of their keys."""
    with cache.transaction() as transaction:
        return sorted(transaction.get(keys, lock=False), key=key_of)


def key_of(job: JobRow) -> JobKey:
    """Return a row's key."""
    return job.run_id, job.number


def runs_of(rows: Iterable[JobRow]) -> list[str]:
    """Return each row's run id."""
    return [job.run_id for job in rows]


def _start(fn: Callable[[], T]) -> concurrent.futures.Future[T]:
    future = concurrent.futures.Future[T]()

    def work() -> None:
        try:
            future.set_result(fn())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()  # a cache that deadlocks must not keep pytest from exiting
    return future


def meanwhile(fn: Callable[[], T]) -> concurrent.futures.Future[T]:
    """Start `fn` on a thread, and give it a moment to finish.

    A cache with one writer may keep it waiting until the caller's transaction ends, so a test must hold either way.
    """
    future = _start(fn)
    concurrent.futures.wait([future], _MOMENT)
    return future


def race(fn: Callable[[int], T], threads: int = 4) -> list[T]:
    """Call `fn` with 0, 1, 2... on threads that start together."""
    barrier = threading.Barrier(threads)

    def start(place: int) -> concurrent.futures.Future[T]:
        def work() -> T:
            barrier.wait(DEADLINE)
            return fn(place)

        return _start(work)

    futures = [start(place) for place in range(threads)]
    concurrent.futures.wait(futures, DEADLINE)
    return [future.result(0) for future in futures]
