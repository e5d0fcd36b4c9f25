"""A queue's counts."""

import attrs


@attrs.frozen(kw_only=True)
class Statistics:
    """A snapshot of a queue. All but `runs` and `waiting_producers` count jobs."""

    runs: int
    """Unfinished runs, which is what `capacity` bounds."""
    running: int
    """Jobs that hold a slot."""
    ready: int
    """Jobs that lack only a slot."""
    waiting: int
    """Jobs that wait for a dependency, their lane or a delay."""
    succeeded: int
    failed: int
    cancelled: int
    skipped: int
    waiting_producers: int = 0
    """Calls of `enqueue` that wait for room."""
    events_dropped: int = 0
    """Events that observers never got, because they were too far behind."""
    paused: bool = False
