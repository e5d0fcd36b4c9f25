"""The graph that `on_failure` names."""

import contextlib
import functools
from typing import Any

from tplqueue._graph.data import as_job, defaults_of, root_of
from tplqueue._graph.expand import expand
from tplqueue._graph.job import Job, node_of
from tplqueue._graph.node import Node, ResultsOf
from tplqueue._graph.rules import Failure
from tplqueue.contracts.errors import GraphError
from tplqueue.contracts.follow_up import FollowUp
from tplqueue.contracts.signatures import signature
from tplqueue.contracts.status import NEW, JobStatus


def follow_up_of(given: object) -> Node:
    """Return a copy of a follow-up's graph, since one may serve many runs."""
    given = as_job(given.job if isinstance(given, FollowUp) else given)
    top = node_of(given) if isinstance(given, Job) else root_of(given)
    for option in top.options.keys() & {"key", "at", "expires"}:
        raise GraphError(f"the follow-up {top.name!r} is enqueued whenever its run dies, so it can have no {option}")
    if top.status is not NEW:
        _refuse_owned(top)
    copies: dict[Any, Node] = {}

    def copied(arg: Any) -> Any:
        return ResultsOf(map(copied, arg)) if type(arg) is ResultsOf else copies[arg] if type(arg) is Node else arg

    for node in expand(top, _refuse_owned):
        copy = copies[node] = Node(node.fn, tuple(map(copied, node.args)), node.options, node is top, node.is_data)
        for dependency, job in node.dependencies.items():
            copy.depend_on({copies[dependency]: job}, dependency in node.tolerated)
    copies[top].options = {name: value for name, value in defaults_of(given).items() if name != "expires"} | top.options
    return copies[top]


def given_failure(top: Node, failure: Failure) -> Node:
    """Have a follow-up in memory get the failure first in its `inputs`, and return it."""
    if top.is_data:
        cause = Node(top.fn, (), {}, False, False)
        cause.status, cause.outcome, cause.finished_at = JobStatus.FAILED, failure, 0.0
        top.dependencies, top.tolerated = {cause: None} | top.dependencies, {cause: None} | top.tolerated
    else:
        with contextlib.suppress(ValueError):  # a built-in may have no signature
            if "inputs" in signature(top.fn).parameters:
                top.fn = functools.partial(top.fn, inputs=[failure])
    return top


def _refuse_owned(node: Node) -> None:
    raise GraphError(f"job {node.name!r} is already enqueued, so it cannot be part of a follow-up; build a new one")
