"""Sequences of jobs that take no container each.

A list for every job of a large graph would have the garbage collector pass over them all again and again. So a run
keeps one list of links, and each sequence is a chain through it.
"""

from typing import Any, TypeAlias

from tplqueue._graph.job import Job

Chain: TypeAlias = Job[Any] | int | None
"""No job, one job, or the place of a link."""

Links: TypeAlias = list[Any]
"""Pairs of a job and the rest of its chain, one after another."""


def prepend(links: Links, job: Job[Any], rest: Chain) -> Chain:
    """Return the chain of `job` and then `rest`."""
    if rest is None:
        return job
    links.append(job)
    links.append(rest)
    return len(links) - 2
