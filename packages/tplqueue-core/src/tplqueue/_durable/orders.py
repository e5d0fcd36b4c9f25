"""A graph between `enqueue` and the cache's answer."""

import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import attrs

from tplqueue._durable.packing import PackedJob, Packer, described, pack, refuse_owned, storable_jobs, to_rows
from tplqueue._graph.data import DataJob
from tplqueue._graph.expand import check_inner_root
from tplqueue._graph.identity import OWNERSHIP, QueueIdentity, new_id
from tplqueue._graph.job import JobRoot
from tplqueue._plugins.kernel import Kernel
from tplqueue.contracts.rows import BlobKey, NewRun, Stage
from tplqueue.contracts.status import JobStatus

_NEW, _STORED = JobStatus.NEW, JobStatus.STORED
_READY = Stage.READY


@attrs.frozen
class Destination:
    """Where and how a client stores graphs."""

    owner: QueueIdentity
    queue: str
    serializer: str
    keep_keys: float | None


@attrs.define
class Order:
    """A claimed and encoded graph. `run` is `None` when this destination has stored it before."""

    root: JobRoot[Any]
    jobs: Sequence[DataJob[Any]] = ()
    run: NewRun | None = None

    def confirm(self) -> None:
        """Note that the graph is committed, so that enqueueing it again needs no visit to the cache."""
        now = time.time()
        for job in self.jobs:
            job._enqueued_at = now

    def call_off(self) -> None:
        """Have the graph stored as cancelled, so that no worker can start it before it has been ended."""
        if self.run is not None:
            for row in self.run.rows:
                row.stage = Stage.BLOCKED
            root = self.run.rows[0]
            root.stage, root.due_at, root.held, root.cancelled = Stage.DELAYED, 0.0, True, True

    def release(self) -> None:
        """Undo the claim on a graph that was not stored."""
        with OWNERSHIP:
            for job in self.jobs:
                job._status, job._queue = JobStatus.NEW, None


class Claims:
    """A block after which, if it raises, the graphs of `orders` are free to be enqueued again."""

    def __init__(self, orders: Iterable[Order]) -> None:
        self._orders = orders

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None:
            for order in self._orders:
                order.release()


def place_order(
    root: JobRoot[Any], overrides: Mapping[str, Any], exclusive: bool, destination: Destination, kernel: Kernel
) -> Order:
    """Check, claim and encode a graph. One that is refused is left as it was."""
    options = root._options | dict(overrides) if overrides else root._options
    with OWNERSHIP:
        if root._status is not _NEW:
            if root._queue is not destination.owner or root._rank:
                refuse_owned(root)
            if root._enqueued_at is not None:
                return Order(root)
            _release_unconfirmed(root)
        order = Order(root, storable_jobs(root))
        for job in order.jobs[1:]:
            if job._is_root:
                check_inner_root(job, options)
        for number, job in enumerate(order.jobs):
            job._status, job._queue, job._rank = _STORED, destination.owner, number
    try:
        graph = pack(order.jobs, kernel, destination.serializer, *_divided(options, kernel))
        order.run = _new_run(graph, options, exclusive, destination)
    except BaseException:
        order.release()
        raise
    return order


def run_of_payload(
    payload: object, options: Mapping[str, Any], exclusive: bool, destination: Destination, kernel: Kernel
) -> NewRun:
    """Encode a bare payload. No job stands for it that another graph could share, so there is nothing to claim."""
    run_options, own = _divided(options, kernel)
    job = Packer(kernel, destination.serializer, run_options).pack(payload, new_id(), own)
    return _new_run((job,), options, exclusive, destination)


def _release_unconfirmed(root: JobRoot[Any]) -> None:
    """Free a graph that went into a caller's transaction, which may have rolled back. Storing twice is harmless."""
    jobs: list[Any] = [root]
    for job in jobs:
        if job._status is _STORED:
            job._status = _NEW
            jobs += job.dependencies


def _divided(options: Mapping[str, Any], kernel: Kernel) -> tuple[dict[str, Any], Mapping[str, Any]]:
    """Return what every job of the run carries, and what is the root's own."""
    run_options: dict[str, Any] = {}
    if headers := kernel._headers():
        run_options["headers"] = headers
    if "retry" in options:
        run_options["run_retry"] = described(options["retry"], kernel)
        options = {name: value for name, value in options.items() if name != "retry"}
    return run_options, options


def _new_run(
    graph: Sequence[PackedJob], options: Mapping[str, Any], exclusive: bool, destination: Destination
) -> NewRun:
    lane, priority, delay = options.get("lane"), options.get("priority", 0), options.get("delay")
    blobs: dict[BlobKey, bytes] = {}
    rows = to_rows(graph, (graph[0].id, destination.queue, destination.serializer, lane, priority, 0, 0), blobs)
    root = rows[0]
    root.size = len(rows)
    # Enqueueing only inserts, and leaves the lane to workers: a lock taken here could be held by a caller's
    # transaction for as long as it likes.
    if lane is not None:
        root.stage, root.due_at, root.held = Stage.ARRIVED, 0.0, True
    elif delay:
        root.stage, root.due_at, root.held = Stage.DELAYED, delay, True
    else:
        for row in rows:
            if not row.pending:
                row.stage = _READY
    return NewRun(rows, blobs, options.get("key"), destination.keep_keys, exclusive)
