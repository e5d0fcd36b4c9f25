"""From a graph to rows and blobs."""

import itertools
import json
import operator
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import attrs

from tplqueue._graph.data import routed
from tplqueue._graph.expand import expand
from tplqueue._graph.job import Job, node_of
from tplqueue._graph.node import Node
from tplqueue._graph.rules import summary
from tplqueue._plugins.kernel import Kernel, registry_of
from tplqueue._plugins.services import title
from tplqueue.contracts.cache import Transaction
from tplqueue.contracts.errors import GraphError, SerializationError
from tplqueue.contracts.retry import RetrySpec
from tplqueue.contracts.rows import BlobKey, JobRow, Stage
from tplqueue.contracts.serializer import MOST_BYTES

MOST_JOBS = 1_000_000
_STORED_OPTIONS = (
    "timeout",
    "delay",
    "at",
    "expires",
    "expires_at",
    "key",
    "key_until",
    "if_exists",
    "max_delay",
    "follow_up",
)
_LARGE = 250
_LONGEST_NAME = 1_000
_LONGEST_IN_ROW = 160  # bytes of payload or edges, which are then copied at each change of its row

RunFields: TypeAlias = tuple[str, str, str, str | None, int, float, int]
run_fields = operator.attrgetter("run_id", "queue", "serializer", "lane", "priority", "enqueued_at", "sequence")
"""What all the rows of a run have in common."""


@attrs.define
class PackedJob:
    """A job as bytes and plain data. Its edges are places in its graph's list, whose first job is the top one."""

    id: str
    name: str | None
    payload_id: str
    options: str | None
    payload: bytes
    inputs: list[int]
    dependents: list[tuple[int, bool]]
    """Each with whether it allows this job to fail."""
    group: str | None


def storable_jobs(top: Node) -> list[Node]:
    """List a graph's jobs, the top one first and the rest in the order of expansion, or refuse the graph."""
    nodes = [top, *expand(top, refuse_owned)[:-1]] if top.dependencies else [top]
    if len(nodes) > MOST_JOBS:
        raise too_many_jobs(len(nodes))
    for node in nodes:
        if not node.is_data:
            raise GraphError(f"job {node.name!r} is a plain job, and a function cannot be stored; use a DataJob")
    return nodes


def is_large(items: Sequence[object]) -> bool:
    """Whether there are so many jobs or payloads that encoding them would hold up an event loop."""
    nodes = {node_of(item): None for item in items[:_LARGE] if isinstance(item, Job)}
    left = list(nodes)
    while left and len(nodes) < _LARGE:
        new = [node for node in itertools.islice(left.pop().dependencies, _LARGE) if node not in nodes]
        nodes.update(dict.fromkeys(new))
        left += new
    return max(len(items), len(nodes)) >= _LARGE


def refuse_owned(node: Node) -> None:
    """Raise for a job that has an owner."""
    raise GraphError(f"job {node.name!r} belongs to another graph, and stored graphs share no jobs; build a new one")


def too_many_jobs(count: int) -> GraphError:
    """Build the refusal of a graph that is over the limit."""
    return GraphError(f"a stored graph holds at most {MOST_JOBS:,} jobs, and this one would have {count:,}")


def pack(
    nodes: Sequence[Node],
    kernel: Kernel,
    serializer: str,
    run_options: Mapping[str, Any],
    top_options: Mapping[str, Any],
) -> list[PackedJob]:
    """Encode the result of `storable_jobs`.

    Every job carries `run_options`, so a worker needs no other row to run it. `top_options` are the top job's own, and
    its group is that of the jobs which have none.
    """
    dumps, common, packed = kernel.serializer(serializer).dumps, json.dumps(run_options) if run_options else None, []
    for node in nodes:
        if node.fn is not routed:
            _check_handler(node, kernel)
        payload, payload_id, name, options = node.args[0], node.payload_id, None, common
        if own := top_options if node is nodes[0] else node.options:
            name = own.get("name") and as_text(own["name"], _LONGEST_NAME)
            if stored := _stored_options(name or payload_id, own, kernel):
                options = json.dumps({**run_options, **stored})
        data = within_limit(dumps(payload, type(payload)), "payload", name or payload_id)
        packed.append(
            PackedJob(node.id, name, payload_id, options, data, [], [], own.get("group", top_options.get("group")))
        )
    if len(nodes) > 1:
        places = {node: place for place, node in enumerate(nodes)}
        for place, node in enumerate(nodes):
            for dependency in node.dependencies:
                packed[place].inputs.append(source := places[dependency])
                packed[source].dependents.append((place, dependency in node.tolerated))
    return packed


def _check_handler(node: Node, kernel: Kernel) -> None:
    registered = registry_of(kernel).handlers.values.get(node.payload_id)
    if registered is None or registered.fn != node.fn:
        raise GraphError(
            f"job {node.name!r} names the handler {title(node.fn)}, but a stored job goes to the one registered for "
            f"{node.payload_id!r}; register that handler, or leave it out of the job"
        )


def _stored_options(name: str, own: Mapping[str, Any], kernel: Kernel) -> dict[str, Any]:
    if "executor" in own:
        raise GraphError(f"job {name!r} has an executor, which cannot be stored; put it on the handler")
    if own.get("limits"):
        raise GraphError(f"job {name!r} has limits, which are not stored with jobs; put them on the handler")
    stored = {option: own[option] for option in _STORED_OPTIONS if option in own}
    if "retry" in own:
        stored["retry"] = described(own["retry"], kernel)
    return stored


def described(spec: RetrySpec, kernel: Kernel) -> Any:
    """Return the name or descriptor from which a worker will rebuild a policy."""
    policy = kernel.retry_policy(spec)
    if isinstance(spec, str):
        return spec
    try:
        describe = getattr(policy, "describe", None)
        if describe is None and not isinstance(spec, Mapping):
            raise ValueError("it has no describe()")
        descriptor = json.loads(json.dumps(spec if describe is None else describe(), allow_nan=False))
        if type(kernel.retry_policy(descriptor)) is not type(policy):
            raise ValueError(f"its descriptor {descriptor!r} builds a policy of another class")
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"the retry policy {policy!r} cannot be stored with a job ({summary(error)}); "
            "put it on the handler, as in @handler(retry=...)"
        ) from error
    return descriptor


def within_limit(data: bytes, part: str, job_name: str) -> bytes:
    """Refuse a payload or result that is too big."""
    if len(data) > MOST_BYTES:
        what = f"the {part} of job {job_name!r}"
        raise SerializationError(
            f"{what} takes {len(data):,} bytes, and the limit is 16 MiB; keep the data elsewhere and pass its address"
        )
    return data


def as_text(text: str, most: int) -> str:
    """Escape what a database refuses in text, and cut out the middle of what is over `most` bytes."""
    data = text.replace("\0", "\\x00").encode(errors="backslashreplace")
    if len(data) > most:
        data = data[: most // 2 - 4] + b" [...] " + data[-(most // 2 - 4) :]
    return data.decode(errors="ignore")


def to_rows(
    graph: Sequence[PackedJob], run: RunFields, blobs: dict[BlobKey, bytes], first: int = 0, returned_by: int = 0
) -> list[JobRow]:
    """Number a graph's jobs from `first`, as blocked jobs of a run, and add their blobs.

    Unless the graph is the run's first, the job numbered `returned_by` waits for it.
    """
    run_id, queue, serializer, lane, priority, enqueued_at, sequence = run
    rows = []
    for number, job in enumerate(graph, first):
        text = _short_text(job.payload)
        if text is None:
            blobs[run_id, number, "payload"] = job.payload
        row = JobRow(
            run_id, number, queue, job.id, job.name, job.payload_id, serializer, job.options, text, lane, priority,
            enqueued_at, sequence, Stage.BLOCKED,
        )  # fmt: skip
        row.group = job.group
        rows.append(row)
        waiting = [(returned_by, True)] if first and number == first else []
        if job.inputs or job.dependents or waiting:
            row.pending = len(job.inputs)
            waiting += [(first + place, tolerant) for place, tolerant in job.dependents]
            if len(edges := _compact([[first + place for place in job.inputs], waiting])) <= _LONGEST_IN_ROW:
                row.edges = edges
            else:
                blobs[run_id, number, "edges"] = edges.encode()
    return rows


def _short_text(payload: bytes) -> str | None:
    return payload.decode() if len(payload) <= _LONGEST_IN_ROW and payload.isascii() and 0 not in payload else None


_compact = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def read_edges(transaction: Transaction, rows: Sequence[JobRow]) -> list[str | bytes | None]:
    """Fetch each job's edges, from its row or else from its blob."""
    keys: list[BlobKey] = [(row.run_id, row.number, "edges") for row in rows if row.edges is None and row.size != 1]
    blobs = transaction.read(keys) if keys else {}
    return [row.edges or blobs.get((row.run_id, row.number, "edges")) for row in rows]


Edges: TypeAlias = tuple[list[int], list[tuple[int, bool]]]
"""The numbers of a job's inputs, and its dependents with whether they allow it to fail."""


def edges_of(blob: str | bytes | None) -> Edges:
    """Read a job's edges."""
    inputs, dependents = ([], []) if blob is None else json.loads(blob)
    return inputs, dependents


def options_of(row: JobRow) -> dict[str, Any]:
    """Read a row's options."""
    options: dict[str, Any] = {} if row.options is None else json.loads(row.options)
    return options
