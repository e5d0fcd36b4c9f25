"""The options of a cache queue that are about working."""

from collections.abc import Iterable

import attrs

from tplqueue.contracts.monitor import Monitor


@attrs.frozen
class WorkerOptions:
    """Durations are in seconds."""

    lease: float
    pulse: float
    keep_finished: float | None
    only: Iterable[str] | None = None
    skip: Iterable[str] = ()
    monitor: Monitor | None = None
