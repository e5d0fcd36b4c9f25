"""The graphs of one enqueue, from the call until the cache has answered."""

import asyncio
import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, Self, TypeAlias

import attrs

from tplqueue._client.capacity import replaces
from tplqueue._client.info import CursorMove
from tplqueue._client.store import Store
from tplqueue._dispatch.deadlock import running_job
from tplqueue._frontend.token import CancelToken, check_token
from tplqueue._graph.data import RootableJob, root_of
from tplqueue._graph.expand import check_inner_root
from tplqueue._graph.follow_up import follow_up_of
from tplqueue._graph.identity import OWNERSHIP
from tplqueue._graph.node import Node
from tplqueue._graph.options import checked, merged, seconds_until
from tplqueue._ledger.encoding import described, is_large, pack, refuse_owned, storable_jobs, to_rows, within_limit
from tplqueue._ledger.follow_ups import encode_follow_up
from tplqueue._ledger.transitions import Ledger, enter
from tplqueue._ledger.waiting import arrive, concerned_by
from tplqueue._plugins.kernel import registry_of
from tplqueue.contracts.cache import Transaction, insert_runs
from tplqueue.contracts.errors import CursorMoved, QueueFull
from tplqueue.contracts.follow_up import FollowUp
from tplqueue.contracts.rows import BlobKey, NewRun, Stage
from tplqueue.contracts.status import NEW, JobStatus
from tplqueue.contracts.values import label, plain

IfExists: TypeAlias = Literal["return", "raise", "replace"]


@attrs.define
class Graph:
    """A claimed and encoded graph. `run` is `None` when it has been stored in this queue before."""

    root: Node
    nodes: Sequence[Node] = ()
    run: NewRun | None = None

    def release(self) -> None:
        """Undo the claim on a graph that was not stored."""
        with OWNERSHIP:
            for node in self.nodes:
                node.status, node.queue = NEW, None


@attrs.define
class Submission:
    """Graphs that are stored together. If a block around it raises, they are free to be enqueued again."""

    graphs: list[Graph]

    @property
    def runs(self) -> list[NewRun]:
        return [graph.run for graph in self.graphs if graph.run is not None]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None:
            for graph in self.graphs:
                graph.release()

    def conclude(self, stored: Iterable[str], *, committed: bool) -> list[str]:
        """Take the cache's answer for `runs`, and return the id of the run that stands for each graph."""
        answers, answered, now = iter(stored), {}, time.time()
        for graph in self.graphs:
            if graph.run is not None:
                answered[graph.root] = next(answers)
                if answered[graph.root] != graph.root.id:  # its key was taken
                    graph.release()
                elif committed:  # so enqueueing it again needs no visit to the cache
                    for node in graph.nodes:
                        node.enqueued_at = now
        return [answered.get(graph.root) or graph.root.id for graph in self.graphs]


def prepare(
    store: Store,
    roots: Iterable[object],
    if_exists: IfExists,
    token: CancelToken | None,
    options: Mapping[str, Any],
    only_inserts: bool = False,
) -> Submission:
    """Check, claim and encode graphs, for a caller's transaction if `only_inserts`. If one is refused, none changes."""
    check_token(token)
    if if_exists not in ("return", "raise", "replace"):
        raise ValueError(f"if_exists must be 'return', 'raise' or 'replace', not {if_exists!r}")
    overrides, seen = checked(options, root=True) | store.forced if options else store.forced, set()
    with Submission([]) as submission:
        for given in roots:
            if isinstance(given, RootableJob):
                given.check_enqueue(if_exists, only_inserts)
            submission.graphs.append(graph := Graph(root := root_of(given)))
            if root not in seen:
                seen.add(root)
                run_options = merged(root.options, overrides) if root.options or overrides else {}
                graph.nodes = _claim(root, run_options, store)
                if run_options or if_exists == "replace":
                    _settle_key(run_options, if_exists, only_inserts)
                if graph.nodes:
                    headers = registry_of(store.kernel).headers(store.queue)
                    cancelled = token is not None and token.cancelled
                    graph.run = _encode(graph.nodes, run_options, headers, store, store.queue, cancelled)
                    graph.run.exclusive = if_exists == "raise"
    return submission


def _settle_key(options: dict[str, Any], if_exists: IfExists, only_inserts: bool) -> None:
    """Check the options about a key. Where the insert cannot take it, leave `if_exists` for the run's arrival."""
    if if_exists == "replace":
        if "key" not in options:
            raise ValueError("if_exists='replace' replaces the run that has the same key, so it needs key=")
        if options.setdefault("key_until", "started") != "started":
            raise ValueError("if_exists='replace' replaces only a run that has not started, so key_until is 'started'")
    elif "max_delay" in options:
        raise ValueError("max_delay= bounds how long replacements put a run off, so it needs if_exists='replace'")
    if if_exists == "replace" or (only_inserts and options.get("key_until") == "started"):
        if if_exists == "raise":
            raise ValueError("with connection=, a key_until='started' key is taken after the commit, too late to raise")
        options["if_exists"] = if_exists


async def aprepare(store: Store, roots: Iterable[object], *how: Any) -> Submission:
    """Do `prepare`, on a thread if it would hold up the event loop."""
    if not is_large(roots := list(roots)):
        return prepare(store, roots, *how)
    preparing = asyncio.create_task(asyncio.to_thread(prepare, store, roots, *how))
    try:
        return await asyncio.shield(preparing)
    except asyncio.CancelledError:
        with await preparing:  # which frees the graphs
            raise


def _claim(root: Node, options: Mapping[str, Any], store: Store) -> list[Node]:
    with OWNERSHIP:
        if root.status is not NEW:
            if root.queue is not store.identity or root.rank:
                refuse_owned(root)
            if root.enqueued_at is not None:
                return []
            _release_unconfirmed(root)
        nodes = storable_jobs(root)
        for node in nodes[1:]:
            if node.is_root:
                check_inner_root(node, options)
        for number, node in enumerate(nodes):
            node.status, node.queue, node.rank = JobStatus.STORED, store.identity, number
    return nodes


def _release_unconfirmed(root: Node) -> None:
    """Free a graph that went into a caller's transaction, which may have rolled back. Storing twice is harmless."""
    nodes = [root]
    for node in nodes:
        if node.status is JobStatus.STORED:
            node.status = NEW
            nodes += node.dependencies


def _encode(
    nodes: Sequence[Node], options: dict[str, Any], headers: dict[str, str], store: Store, queue: str, cancelled: bool
) -> NewRun:
    shared: dict[str, Any] = {}
    key_lifetime = None if "key_until" in options else store.keep_keys
    if headers := headers | options.get("headers", {}):
        shared["headers"] = headers
    if "retry" in options:
        shared["run_retry"] = described(options.pop("retry"), store.kernel)
    if options.get("key_until") == "started":  # whichever job is leased first frees it
        shared |= {"key": options["key"], "key_until": "started"}
        if "expires" in options:  # or, until a worker looked, enqueues would be dropped for a run that cannot start
            key_lifetime = seconds_until(options["expires"])
    if isinstance(options.get("expires"), datetime):
        options["expires_at"] = options.pop("expires").timestamp()
    if "at" in options:
        options["at"] = options["at"].timestamp()
    if "on_failure" in options:
        options["follow_up"] = True
    packed = pack(nodes, store.kernel, store.serializer, shared, options)
    for node, job in zip(nodes, packed, strict=True):
        store.classes[job.payload_id] = type(node.args[0])
    blobs: dict[BlobKey, bytes] = {}
    if "on_failure" in options:
        top = follow_up_of(given := options["on_failure"])
        its_queue = given.queue if isinstance(given, FollowUp) else queue
        forced = store.forced if its_queue == store.queue else {}
        inherited = {"group": options["group"]} if "group" in options else {}
        follow_up = _encode(storable_jobs(top), inherited | top.options | forced, headers, store, its_queue, False)
        blobs[packed[0].id, 0, "follow-up"] = within_limit(encode_follow_up(follow_up), "follow-up", nodes[0].name)
    run = (packed[0].id, queue, store.serializer, options.get("lane"), options.get("priority", 0), 0, 0)
    enter(rows := to_rows(packed, run, blobs), options, cancelled)
    rows[0].key = options.get("key")
    key = None if "if_exists" in options else rows[0].key
    return NewRun(rows, blobs, key, key_lifetime)


def insert(
    store: Store, runs: Sequence[NewRun], bounded: bool, connection: object = None, cursor: CursorMove | None = None
) -> list[str]:
    """Store runs in one transaction, within the queue's capacity if they are `bounded`."""
    cache = store.opened()
    if bounded and not store.capacity.spend(runs):
        find_room(store, runs)
    replacing = [run.rows[0] for run in runs if replaces(run)] if connection is None else []
    if cursor is None and not replacing:
        return cache.insert(runs, connection) if runs else []

    def act(ledger: Ledger) -> list[str]:
        if cursor is not None and not move_cursor(ledger.transaction, store.queue, cursor):
            raise CursorMoved(f"the cursor {cursor.name!r} no longer holds {cursor.old!r}")
        if replacing:
            ledger.lock([*replacing, *concerned_by(ledger, replacing)])
        ids = insert_runs(ledger.transaction, runs) if runs else []
        ledger.load((root.run_id, 0) for root in replacing)
        for root in replacing:
            if (stored := ledger.rows[root.run_id, 0]).stage is Stage.ARRIVED:
                arrive(ledger, stored, is_latest=True)
        return ids

    return store.act(act)


def find_room(store: Store, runs: Sequence[NewRun]) -> None:
    """Raise `QueueFull` unless the runs fit, or come from one of the queue's own jobs, which must end to make room."""
    try:
        store.capacity.recount(store.cache, runs)
    except QueueFull:
        if not store.is_job_of(running_job(), store.queue):
            raise


def move_cursor(transaction: Transaction, queue: str, move: CursorMove) -> bool:
    if not isinstance(move.new, str | None) or "\0" in (move.new or ""):
        raise ValueError(f"a cursor holds a string with no NUL in it, not {move.new!r}")
    old, new = (text and plain(text) for text in (move.old, move.new))
    return transaction.swap_mark(queue, "cursor", label(move.name, "a cursor's name"), old, new)
