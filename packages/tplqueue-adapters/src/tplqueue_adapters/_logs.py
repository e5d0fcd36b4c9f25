"""A worker's log: which job each record comes from, and how records are written."""

import functools
import json
import logging
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from tplqueue import current_job
from tplqueue_adapters._text import printable

_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_make_record = logging.Logger.makeRecord
_repeat: Callable[[], None] | None = None


class _TextFormatter(logging.Formatter):
    """Indents all of a record but its first line, so that no message can pass for a record of its own."""

    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")

    def format(self, record: logging.LogRecord) -> str:
        first, *rest = super().format(record).split("\n")
        if {"run_id", "job_id", "job_name", "attempt"} <= vars(record).keys():
            first += " [run {run_id}, job {job_name} ({job_id}), attempt {attempt}]".format_map(vars(record))
        return "\n  ".join(map(printable, [first, *rest]))


class _JsonFormatter(logging.Formatter):
    """Writes a record, with its `extra` fields, as one line of ASCII."""

    def format(self, record: logging.LogRecord) -> str:
        fields: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
            "pid": record.process,
        }
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        if record.stack_info:
            fields["stack"] = record.stack_info
        for name, value in vars(record).items():
            if name not in _STANDARD_FIELDS:
                fields.setdefault(str(name), _json_value(value))
        return json.dumps(fields)


def _json_value(value: object) -> object:
    try:
        return json.loads(json.dumps(value, default=str, allow_nan=False))
    except (TypeError, ValueError):  # such as a NaN, or a key that is a tuple
        return repr(value)


FORMATS: dict[str, Callable[[], logging.Formatter]] = {"text": _TextFormatter, "json": _JsonFormatter}


def _make_record_of_job(*args: Any, **kwargs: Any) -> logging.LogRecord:
    record = _make_record(*args, **kwargs)
    if (job := current_job()).id:
        about = {"run_id": job.root_id, "job_id": job.id, "job_name": job.name, "attempt": job.attempt}
        vars(record).update(about | vars(record))
    return record


def start_logging(log_format: str | None) -> None:
    """Log to standard error. With no format, an application that has set up logging itself keeps its own."""
    global _repeat  # noqa: PLW0603 (logging is the whole process's)
    if log_format is None and logging.root.handlers:
        _repeat = _tag_records  # a new process may set its own up later, when it imports a job's module
    else:
        _repeat = functools.partial(start_logging, log_format)
        _write_to_console(log_format or "text")
    _tag_records()


def logging_setup() -> Callable[[], None] | None:
    """Return what makes a new process log as this one does, if this one is a worker."""
    return _repeat


def _tag_records() -> None:
    # A record factory would make `extra={"run_id": ...}` raise, and a filter would miss handlers that are added later.
    logging.Logger.makeRecord = _make_record_of_job  # type: ignore[method-assign]


def _write_to_console(log_format: str) -> None:
    logging.basicConfig(level=logging.INFO)
    consoles = [each for each in logging.root.handlers if getattr(each, "stream", None) in (sys.stderr, sys.stdout)]
    for handler in consoles or [logging.StreamHandler()]:
        handler.setFormatter(FORMATS[log_format]())
        logging.root.addHandler(handler)
    if log_format == "json":
        logging.captureWarnings(True)
