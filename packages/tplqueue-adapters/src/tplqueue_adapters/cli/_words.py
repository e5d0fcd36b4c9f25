"""How stored work is put into words."""

from collections.abc import Mapping
from datetime import datetime

from tplqueue import CacheStatistics, JobStatus, Progress, RunInfo, RunState, RunSummary, Wait

COLOURS = {
    JobStatus.RUNNING: "cyan",
    JobStatus.STORED: "",
    JobStatus.REQUEUED: "yellow",
    JobStatus.SNOOZED: "",
    JobStatus.SUCCEEDED: "green",
    JobStatus.FAILED: "red",
    JobStatus.SKIPPED: "dim",
    JobStatus.CANCELLED: "dim",
}
_STATE_COLOURS = {"running": "cyan", "cancelling": "yellow", "succeeded": "green", "failed": "red", "cancelled": "dim"}
_NEED_ACTION = ("worker", "handler", "unknown field", "pause")
_UNITS = (("d", 86_400), ("h", 3_600), ("m", 60))


def span(start: datetime | None, end: datetime | None) -> str:
    """Give the time between two moments, roughly."""
    if start is None or end is None:
        return "-"
    seconds = max(0, int((end - start).total_seconds()))
    return next((f"{seconds // size:,}{unit}" for unit, size in _UNITS if seconds >= 2 * size), f"{seconds}s")


def clock_time(moment: datetime | None, timespec: str = "auto") -> str:
    return "-" if moment is None else moment.isoformat(" ", timespec).replace("+00:00", "Z")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def by_status(counts: Mapping[JobStatus, int]) -> str:
    """List counts of jobs, as in "2 running, 1 failed"."""
    words = {JobStatus.STORED: "waiting", JobStatus.REQUEUED: "to be retried"}
    return ", ".join(f"{counts[status]:,} {words.get(status, status)}" for status in COLOURS if counts.get(status))


def how_far(progress: Progress) -> str:
    done, total = (f"{round(number or 0, 2):,.12g}" for number in (progress.done, progress.total))
    return f"{done}/{total} ({progress.done / progress.total:.0%})" if progress.total else f"{done} done"


def needs_action(wait: Wait | None) -> bool:
    return wait is not None and wait.obstacle in _NEED_ACTION


def colour_of(state: RunState, wait: Wait | None) -> str:
    return "yellow" if needs_action(wait) else _STATE_COLOURS.get(state, "")


def short_state(run: RunInfo | RunSummary) -> str:
    """Give a run's state in a word or two, for a table."""
    if run.state == "waiting" and run.wait is not None:
        return f"waits: {'retry' if run.wait.is_retry else run.wait.obstacle}"
    return f"{run.state}: {run.cancel_reason}" if run.cancel_reason else run.state


def pauses(counts: CacheStatistics) -> str:
    """List what is paused in a queue."""
    return ", ".join(["the whole queue"] * counts.queue_paused + list(counts.paused_payloads))


def reason(wait: Wait, lane: str | None, now: datetime) -> str:
    """Say why a job or a run is not running."""
    left = span(now, wait.until)
    return {
        "delay": f"retries in {left}" if wait.is_retry else f"delayed, starts in {left}",
        "snooze": f"snoozed, wakes in {left}",
        "unknown field": f"has a field unknown to the workers of {wait.payload_id}, tries again in {left}",
        "lane": f"waits for its lane, {lane}",
        "pause": "paused",
        "limit": f"waits for the limit {wait.limit}",
        "handler": f"no live worker handles {wait.payload_id}",
    }.get(wait.obstacle, f"waits for a {wait.obstacle}")


def cause(run: RunInfo) -> str:
    """Say in a line why a run failed."""
    if not run.errors:
        return ""
    first = run.errors[0]
    job = "" if first.name in run.payloads else f"{brief(first.name, 60)}: "
    return job + brief(str(first.error), 140) + (" (and others)" if len(run.errors) > 1 else "")


def brief(text: str, most: int = 200) -> str:
    """Cut what would swamp a table. The JSON has it whole."""
    return text if len(text) <= most else f"{text[: most - 1]}…"
