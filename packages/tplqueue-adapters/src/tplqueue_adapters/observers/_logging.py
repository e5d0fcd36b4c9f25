"""One log line for each event."""

import logging

from tplqueue import JobEvent, JobStatus
from tplqueue.contracts import label
from tplqueue_adapters._text import printable

_LEVELS = {
    JobStatus.SUCCEEDED: logging.INFO,
    JobStatus.CANCELLED: logging.INFO,
    JobStatus.SKIPPED: logging.INFO,
    JobStatus.SNOOZED: logging.INFO,
    JobStatus.RETRYING: logging.WARNING,
    JobStatus.REQUEUED: logging.WARNING,
    JobStatus.FAILED: logging.ERROR,
}


class LoggingObserver:
    """Logs failures as ERROR, retries as WARNING, other outcomes as INFO, and the steps between as DEBUG.

    `logger` is a logger or its name. Each record carries the event as `job_event`, for structured formatters.
    Tracebacks are left out, since the queue itself logs that of every final failure.
    """

    def __init__(self, logger: logging.Logger | str = "tplqueue.events") -> None:
        self._logger = logger if isinstance(logger, logging.Logger) else logging.getLogger(label(logger, "logger"))

    def on_event(self, event: JobEvent) -> None:
        level = _LEVELS.get(event.status, logging.DEBUG)
        if self._logger.isEnabledFor(level):
            self._logger.log(level, "%s", printable(_line(event)), extra={"job_event": event})


def _line(event: JobEvent) -> str:
    details = [f"job {event.job_id}"]
    if event.attempt:
        details.append(f"attempt {event.attempt}")
    if event.duration is not None:
        details.append(f"{event.duration:.3f} s")
    if event.progress is not None:
        details.append(f"{event.progress.done} of {'?' if event.progress.total is None else event.progress.total}")
    line = f"{event.queue}: {event.name} {event.status.name.lower()} ({', '.join(details)})"
    return line if event.error is None else f"{line}: {event.error!r}"
