"""The exceptions that tplqueue raises or gives a meaning to."""

from tplqueue.contracts.values import Duration, time_left


class TplqueueError(Exception):
    """The base of every error in this module. `Snooze` is no error."""


class GraphError(TplqueueError):
    """A graph cannot run as it is built. A job that fails with this is not retried."""


class JobFailed(TplqueueError):
    """A job failed for good. `__cause__` is its exception; `job_id` and `name` say which job it was."""

    def __init__(self, message: str, job_id: str = "", name: str = "") -> None:
        super().__init__(message)
        self.job_id = job_id
        self.name = name


class JobCancelled(TplqueueError):
    """The job, or the run that owns it, was cancelled.

    Unless someone asked for that, `reason` is `"expired"`, or `"replaced"` or `"duplicate"` with the id of the run that
    stands in its place in `successor`.
    """

    def __init__(self, message: str = "", reason: str | None = None, successor: str | None = None) -> None:
        super().__init__(message)
        self.reason = reason
        self.successor = successor


class Snooze(BaseException):
    """Raise this in a job to have it run again, from the top, after `duration`. That spends no attempt."""

    def __init__(self, duration: Duration) -> None:
        self.seconds = time_left(duration, "a snooze's duration")
        super().__init__(self.seconds)


class PermanentError(TplqueueError):
    """Raise this in a job to fail it without any further retry."""


class QueueFull(TplqueueError):
    """The queue holds as many unfinished runs as its capacity allows."""


class QueueClosed(TplqueueError):
    """The queue is not open: it has been closed, or has not been entered yet."""


class PluginError(TplqueueError):
    """A plugin or handler cannot be loaded or used. The message names it."""


class SerializationError(TplqueueError):
    """A value cannot be stored or read back as it was. A job that fails with this is not retried."""


class UnknownField(SerializationError):
    """Stored data has a field that its class lacks here. A stored job waits for a worker that can read it."""


class CacheError(TplqueueError):
    """A cache cannot do what was asked. What it held before is unharmed."""


class CacheUnavailable(CacheError):
    """A cache is locked, full or out of reach. That may pass, so a worker keeps trying."""


class Conflict(TplqueueError):
    """A row that was saved unread had changed. The transaction must be undone, and done again with rows read."""


class RunNotFound(TplqueueError, LookupError):
    """The cache has no run with that id: it never had, or has deleted it."""


class DuplicateKey(TplqueueError):
    """The `key` is taken by the run `run_id`."""

    def __init__(self, key: str, run_id: str) -> None:
        super().__init__(key, run_id)
        self.key = key
        self.run_id = run_id

    def __str__(self) -> str:
        return f"the key {self.key!r} is taken by run {self.run_id}"


class CursorMoved(TplqueueError):
    """A cursor no longer holds the value that it was to be moved from, so nothing was enqueued."""


class StoredError(TplqueueError):
    """A job's exception as a cache keeps it: as text, since stored data never names code to import."""

    def __init__(self, summary: str, traceback: str = "") -> None:
        super().__init__(summary)
        self.traceback = traceback
        if traceback:
            self.add_note(traceback)
