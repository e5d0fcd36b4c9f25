"""What a supervisor and its processes tell each other."""

import enum
from pathlib import Path

import attrs


class Order(enum.Enum):
    """From the supervisor."""

    RETIRE = "take no more jobs, and exit when the running ones have ended"
    STOP = "take no more jobs, and give the running ones their grace"
    HURRY = "hand back the running jobs now"


class Milestone(enum.Enum):
    """From a process."""

    READY = "it works on all its queues"
    EMPTIED = "it has seen its queues empty"
    UNSHARED = "its store is in its own memory, so it cannot be supervised"


@attrs.frozen
class QueueTerms:
    """One queue of one process."""

    name: str
    worker_id: str
    lease: float
    grace: float


@attrs.frozen
class Loaded:
    """A process has imported the application, and is about to open its queues."""

    queues: tuple[QueueTerms, ...]
    cache: str = attrs.field(repr=False)
    sqlite_file: Path | None
    libpq_variables: dict[str, str] = attrs.field(repr=False)
    """The application may have set these as it was imported, and they complete a PostgreSQL URL."""


@attrs.frozen
class Fault:
    """A process is ending with an error that needs no traceback."""

    message: str
    lasting: bool
    """Whether a new process would fare no better."""


@attrs.frozen
class Counts:
    """A process's metrics so far: each sample's value, by its family, its name and its labels."""

    families: dict[str, tuple[str, str]]
    """The meaning and the type of each family."""
    samples: dict[tuple[str, str, tuple[tuple[str, str], ...]], float]
