"""What follows from an outcome. Pure functions, shared by the in-memory queues and the ledger."""

import attrs

from tplqueue.contracts.errors import JobCancelled, JobFailed, Snooze
from tplqueue.contracts.status import JobStatus

USER_ERRORS = (Exception, SystemExit)
"""What to catch around a user's code. Its `sys.exit` must not end the other jobs."""


@attrs.frozen
class Failure:
    """Stands in for a result over an `allow_failure` edge. It names the job where the trouble began."""

    job_id: str
    name: str
    error: BaseException


def spoils(dependency: JobStatus, allow_failure: bool) -> bool:
    """Whether a dependency that ended this way keeps its dependent from running."""
    return dependency is not JobStatus.SUCCEEDED and not allow_failure


def verdict(cancelled: bool, spoiled: bool, replacement: JobStatus | None) -> JobStatus | None:
    """How a job ends now that all it waited for has ended, or `None` if it is ready to run.

    A job is judged only then, never at its first failed dependency, and so a root always ends last.
    `replacement` is how the job that it returned has ended.
    """
    if cancelled:
        return JobStatus.CANCELLED
    if replacement is not None:
        return JobStatus.SKIPPED if replacement is JobStatus.CANCELLED else replacement
    return JobStatus.SKIPPED if spoiled else None


def run_status(root: JobStatus) -> JobStatus:
    """Return the status of a run whose root has ended this way."""
    return JobStatus.FAILED if root is JobStatus.SKIPPED else root


def cancellation(name: str, reason: str | None = None, successor: str | None = None) -> JobCancelled:
    """Build the exception that stands for a cancelled job."""
    why = {
        "expired": ": its run expired before it started",
        "replaced": f": its run was replaced by {successor}",
        "duplicate": f": its key was held by {successor}",
    }
    return JobCancelled(f"job {name!r} was cancelled{why.get(reason or '', '')}", reason, successor)


def snooze_in(error: BaseException) -> Snooze | None:
    """Return the snooze that an exception is, or the shortest of those that are all there is in a task group's.

    It is a plain one, since a subclass may not unpickle. One whose `__init__` set no duration is only an error.
    """
    if isinstance(error, BaseExceptionGroup):
        inner = [snooze for snooze in map(snooze_in, error.exceptions) if snooze is not None]
        return min(inner, key=lambda snooze: snooze.seconds) if len(inner) == len(error.exceptions) else None
    return Snooze(error.seconds) if isinstance(error, Snooze) and hasattr(error, "seconds") else None


def job_failed(failure: Failure) -> JobFailed:
    """Build the exception that whoever asks for a failed job's result gets."""
    error = JobFailed(f"job {failure.name!r} failed: {summary(failure.error)}", failure.job_id, failure.name)
    error.__cause__ = failure.error
    return error


def summary(error: BaseException) -> str:
    """Return an exception's class and message, even if its `__str__` raises."""
    try:
        message = str(error)
    except USER_ERRORS:
        message = "<unprintable>"
    return f"{type(error).__name__}: {message}" if message else type(error).__name__
