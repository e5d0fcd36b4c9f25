"""Keeping a job from waiting for its own queue, in which it holds a slot that the awaited work may need."""

from tplqueue._dispatch.attempt import Attempt
from tplqueue._graph.identity import QueueIdentity
from tplqueue.contracts.current import CURRENT, CurrentJob
from tplqueue.contracts.errors import GraphError


def running_job() -> CurrentJob | None:
    """Return the job that the caller is part of, unless its attempt has ended."""
    job = CURRENT.get(None)
    return None if type(job) is Attempt and job.over else job


def in_job_of(queue: QueueIdentity | None) -> bool:
    """Whether the caller is a running job of that queue."""
    job = running_job()
    return type(job) is Attempt and job.host.identity is queue


def refuse_to_wait_if(own_queue: bool) -> None:
    """Raise if the caller, which is about to wait for a queue, is one of its jobs."""
    if own_queue:
        raise GraphError(
            f"job {CURRENT.get().name!r} waits for unfinished work of its own queue, which can deadlock; "
            "order the jobs with after(), or return a Job to be replaced by it"
        )
