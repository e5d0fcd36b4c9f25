"""Progress bars in a terminal."""

import sys
from collections import Counter
from typing import TYPE_CHECKING

import attrs

from tplqueue import JobEvent, JobStatus, Progress
from tplqueue_adapters._extras import needs_extra
from tplqueue_adapters._text import printable
from tplqueue_adapters.observers._shared import Closing

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import TaskID

_NOTED = {
    JobStatus.FAILED: "failed",
    JobStatus.SKIPPED: "skipped",
    JobStatus.CANCELLED: "cancelled",
    JobStatus.RETRYING: "retried",
    JobStatus.REQUEUED: "retried",
    JobStatus.SNOOZED: "snoozed",
}


@attrs.define
class _Tally:
    bar: "TaskID"
    stored: int = 0
    enqueued: int = 0
    ended: int = 0
    notes: Counter[str] = attrs.Factory(Counter)


class ConsoleObserver(Closing):
    """Draws a bar for each queue, and one for each running job that reports progress. Needs the `cli` extra.

    It draws on standard error unless given a rich `console`, and prints only the final state where that is not a
    terminal. `transient` erases the bars at the end. Close it after the queue, or use it as a context manager.
    """

    def __init__(self, console: "Console | None" = None, *, transient: bool = False) -> None:
        with needs_extra("cli", "The console observer"):
            from rich import progress
            from rich.console import Console

        self._display = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.fields[note]}", style="yellow"),
            console=console or Console(stderr=True),
            transient=transient,
            # rich moves prints above the bars, onto its own stream. Output that is piped must stay in its pipe.
            redirect_stdout=sys.stdout is not None and sys.stdout.isatty(),
        )
        self._queues: dict[str, _Tally] = {}
        self._jobs: dict[str, TaskID] = {}
        self._closed = False

    def on_event(self, event: JobEvent) -> None:
        if self._closed:
            return
        tally = self._queues.get(event.queue_id) or self._add_queue(event)
        if event.status is JobStatus.PROGRESS and event.progress is not None:
            self._show_job(event, event.progress)
            return
        if (bar := self._jobs.pop(event.job_id, None)) is not None:
            self._display.remove_task(bar)
        tally.stored += event.status is JobStatus.STORED
        tally.enqueued += event.status is JobStatus.ENQUEUED
        tally.ended += event.status.finished
        # A stored job is enqueued anew at each lease, and jobs may have been enqueued before the subscription.
        total = max(tally.stored or tally.enqueued, tally.ended)
        if event.status in _NOTED:
            tally.notes[_NOTED[event.status]] += 1
        note = ", ".join(f"{count:,} {word}" for word, count in tally.notes.items())
        self._display.update(tally.bar, total=total, completed=tally.ended, note=note)

    def close(self) -> None:
        """Draw the final state and give the terminal back."""
        self._closed = True
        if self._display.live.is_started:
            self._display.stop()

    def _add_queue(self, event: JobEvent) -> _Tally:
        self._display.start()
        tally = self._queues[event.queue_id] = _Tally(self._display.add_task(printable(event.queue), total=0, note=""))
        return tally

    def _show_job(self, event: JobEvent, progress: Progress) -> None:
        if event.job_id not in self._jobs:
            self._jobs[event.job_id] = self._display.add_task(f"  {printable(event.name)}", total=None, note="")
        self._display.update(self._jobs[event.job_id], total=progress.total, completed=progress.done)
