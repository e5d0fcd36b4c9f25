"""Printing runs, a line each."""

from collections.abc import Sequence
from datetime import datetime

from tplqueue import RunSummary
from tplqueue_adapters.cli._output import print_list, text
from tplqueue_adapters.cli._words import brief, colour_of, short_state, span


def print_runs(runs: Sequence[RunSummary], now: datetime, *, queues: bool = False) -> None:
    """Print runs, with a column for their `queues` if asked. An ended run's age counts from its end."""
    rows = (
        [
            run.id,
            *[run.queue] * queues,
            text(short_state(run), colour_of(run.state, run.wait)),
            span(run.finished_at or run.enqueued_at, now),
            _description(run),
        ]
        for run in runs
    )
    print_list(["Run", *["Queue"] * queues, "State", "Age", "Name"], rows)


def _description(run: RunSummary) -> str:
    labels = {"key": run.key, "lane": run.lane, "group": run.group}
    details = [f"{run.jobs:,} jobs"] * (run.jobs > 1)
    details += [f"{label} {brief(value, 60)}" for label, value in labels.items() if value is not None]
    about = brief(run.name, 80) + (f" ({', '.join(details)})" if details else "")
    return f"{about}: {brief(run.cause, 80)}" if run.cause else about
