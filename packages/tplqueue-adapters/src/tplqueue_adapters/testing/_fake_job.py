"""A `current_job()` for a handler that a test calls itself."""

import contextlib
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, Self

import attrs

from tplqueue import Progress
from tplqueue.contracts import running_as


@attrs.define(kw_only=True)
class FakeJob:
    """Inside `with`, this is what `current_job()` returns. Its fields may be changed while the handler runs."""

    id: str = "job"
    name: str = "job"
    root_id: str = "run"
    queue: str = "default"
    attempt: int = 1
    snoozes: int = attrs.field(default=0, kw_only=True)
    enqueued_at: datetime = attrs.field(factory=lambda: datetime.now(UTC), kw_only=True)
    payload: Any = attrs.field(default=None, kw_only=True)
    result: Any = attrs.field(default=None, kw_only=True)
    cancelled: bool = False
    timed_out: bool = False
    headers: Mapping[str, str] = attrs.field(factory=dict)
    reports: list[Progress] = attrs.field(factory=list, init=False)
    """What the handler has passed to `progress`, in order."""
    _exits: contextlib.ExitStack = attrs.field(factory=contextlib.ExitStack, init=False, repr=False, eq=False)

    def progress(self, done: float, total: float | None = None) -> None:
        """Add to `reports`."""
        self.reports.append(Progress(done, total))

    def __enter__(self) -> Self:
        self._exits.enter_context(running_as(self))
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._exits.close()
