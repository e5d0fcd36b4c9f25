"""What a worker is asked to run, and how."""

from collections.abc import Callable, Sequence

import attrs

from tplqueue import CacheQueue, Kernel
from tplqueue.contracts import Monitor
from tplqueue_adapters._processes import cores


@attrs.frozen
class Application:
    """What a process finds once it has imported the user's code."""

    kernel: Kernel
    cache: str = attrs.field(repr=False)
    """The cache's URL."""
    queues: Sequence[str]
    """The names of those to work on."""
    build: Callable[[str, Monitor], CacheQueue]
    """Builds the queue of that name, with that monitor."""
    takes: Callable[[str], bool] = lambda _: True
    """Whether those queues take a payload id that the kernel has a handler for. It is only for the log."""


@attrs.frozen(kw_only=True)
class Settings:
    """How to run a worker."""

    load: Callable[[], Application]
    """Imports the application. It is pickled, and each process calls it outside any event loop."""
    processes: int | str = 1
    """A number, or `"auto"` for one on each core."""
    max_jobs: int | None = None
    max_memory: int | None = None
    log_format: str | None = None
    """`"text"` or `"json"`. By default it is text, unless the application sets up logging itself."""
    until_empty: bool = False
    metrics: tuple[tuple[str, int], ...] = ()
    """The hosts and ports on which to serve metrics."""
    max_names: int = 100
    """How many job names the metrics tell apart."""

    def count_processes(self) -> int:
        """Return how many processes are to take jobs."""
        return self.processes if isinstance(self.processes, int) else cores()

    def status_after(self, signal_number: int) -> int:
        """Return the exit status of a worker that was stopped. A script must not take a stop for an empty queue."""
        return 128 + signal_number if self.until_empty else 0
