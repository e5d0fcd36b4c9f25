"""The tasks that jobs run in.

Making a task costs more than all the rest of a short job. So a runner task goes on to the next job whenever nobody
could tell: the last one has not changed the task, and has kept no reference to it, as task-scoped state does.
"""

import asyncio
import types
from collections.abc import Generator
from contextvars import Context
from typing import Any

# A runner lets the loop's other tasks have their turn after this many jobs or seconds.
MOST_JOBS = 128
TIME_SLICE = 0.0005
MANY_JOBS = 16  # in one slice


class Runner(asyncio.Task[None]):
    """A task that notes when it is cancelled, followed, listed, renamed or given an attribute."""

    touched = False

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        super().__setattr__("touched", True)

    def cancel(self, msg: Any = None) -> bool:
        self.touched = True
        return super().cancel(msg)

    def add_done_callback(self, fn: Any, /, **options: Any) -> None:
        self.touched = True
        super().add_done_callback(fn, **options)

    def done(self) -> bool:
        self.touched = True  # `all_tasks` asks this, and a reference that its caller drops could hide a job's
        return super().done()

    def set_name(self, value: object, /) -> None:
        self.touched = True
        super().set_name(value)


@types.coroutine
def next_turn() -> Generator[None, None, None]:
    """Suspend once."""
    yield


@types.coroutine
def resume_in(context: Context, steps: Generator[Any, None, None], awaited: Any) -> Generator[Any, None, None]:
    """Await the rest of a coroutine that has suspended on `awaited`, with each of its steps taken in `context`."""
    try:
        while True:
            try:
                yield awaited
            except BaseException as error:
                thrown: BaseException | None = error
            else:
                thrown = None
            # Outside the except block, or the job would see this error as one that is being handled.
            awaited = context.run(next, steps) if thrown is None else context.run(steps.throw, thrown)
    except StopIteration:
        return
