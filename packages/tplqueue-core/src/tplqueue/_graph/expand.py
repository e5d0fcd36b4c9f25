"""From a root to the list of its jobs."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tplqueue._graph.job import Job, node_of
from tplqueue._graph.node import Node
from tplqueue._graph.options import RUN_OPTIONS
from tplqueue.contracts.errors import GraphError
from tplqueue.contracts.status import NEW


def expand(top: Node, shared: Callable[[Node], None]) -> list[Node]:
    """List the jobs under `top` that nobody owns yet: depth first, dependencies first, `top` last, each once.

    `shared` is told of each job that already has an owner, and may raise to refuse the graph.
    """
    order: dict[Node, None] = {}
    path: dict[Node, Iterator[Node]] = {}  # the jobs above this one, each with the dependencies left to visit
    node, left = top, iter(top.dependencies)
    while True:
        for dependency in left:
            if dependency in order:
                continue
            if dependency.status is not NEW:
                shared(dependency)
            elif dependency.dependencies:
                path[node] = left
                if dependency in path:
                    raise _cycle(list(path), dependency)
                node, left = dependency, iter(dependency.dependencies)
                break
            else:
                order[dependency] = None
        else:
            order[node] = None
            if not path:
                return list(order)
            node, left = path.popitem()


def _cycle(path: list[Node], again: Node) -> GraphError:
    names = [node.name for node in (*path[path.index(again) :], again)]
    if len(names) > 20:
        names[10:-10] = [f"({len(names) - 20} more)"]
    return GraphError(f"the graph has a cycle, in which each job waits for the next: {' -> '.join(names)}")


def check_inner_root(node: Node, run_options: Mapping[str, Any]) -> None:
    """Refuse a root inside another's graph that asks for something which only a run of its own could give it."""
    for option, value in node.options.items():
        if option in RUN_OPTIONS and value != run_options.get(option):
            raise GraphError(
                f"the root {node.name!r} has a {option} of its own, but would run as part of another root's graph; "
                "enqueue it first, or move the option to the outer root"
            )


def returned_graph(value: object) -> Node | None:
    """Return the job that is to replace the one which returned `value`, if there is one."""
    if isinstance(value, Job):
        if node_of(value).is_root:
            raise GraphError(f"a job may return a plain job to be replaced by, but not the root {value.name!r}")
        return node_of(value)
    if type(value) is list or type(value) is tuple:
        first = value[0] if value else None
        if isinstance(first, Job) and first.status is NEW and not node_of(first).is_root:
            raise GraphError("a returned list of jobs would never run; return one job that depends on them all")
    return None
