"""`tplqueue status`."""

from datetime import datetime

import attrs
import click

from tplqueue import CacheStatistics, Client, RunInfo, RunState, RunSummary
from tplqueue_adapters.caches import without_migrating
from tplqueue_adapters.cli._options import json_option, with_target
from tplqueue_adapters.cli._output import print_json, print_table, say, text
from tplqueue_adapters.cli._run_list import print_runs
from tplqueue_adapters.cli._target import Target
from tplqueue_adapters.cli._words import brief, cause, counted, pauses, span
from tplqueue_adapters.schedules import read_schedules

_STATES = ("running", "ready", "waiting", "succeeded", "failed", "skipped", "cancelled")
_LISTED: tuple[RunState, ...] = ("running", "cancelling", "waiting", "failed")
_MOST_GONE = 5
_IN_MEMORY_ONLY = attrs.filters.exclude("waiting_producers", "events_dropped", "paused")


@attrs.frozen
class _Queue:
    name: str
    counts: CacheStatistics
    runs: list[RunSummary]
    last_failure: RunInfo | None
    schedules: int


@click.command(short_help="Show what runs, what waits and what has failed.")
@click.option("--runs", "most", metavar="N", type=click.IntRange(0), default=5, help="Runs to list in each state.")
@with_target
@json_option
@without_migrating()
def status(target: Target, most: int, as_json: bool) -> None:
    """Show what runs, waits and has failed, in every queue or in --queue."""
    with target.clients() as clients:
        queues = [_read(client, most) for client in clients]
        now = clients[0].now()
    if as_json:
        print_json({"now": now, "queues": [_as_json(queue) for queue in queues]})
        return
    rows = ([queue.name, *(getattr(queue.counts, state) for state in _STATES)] for queue in queues)
    print_table(["Jobs of", *map(str.capitalize, _STATES)], rows)
    for queue in queues:
        _print_summary(queue, now)
        if queue.runs:
            print_runs(queue.runs, now)
    if any(queue.runs for queue in queues):
        say(text("For more: tplqueue show RUN, tplqueue runs, tplqueue dead groups", "dim"))


def _read(client: Client, most: int) -> _Queue:
    runs = [run for state in _LISTED for run in client.runs(state, most)] if most else []
    last_failure = next(iter(client.dead_letters(1)), None)
    return _Queue(client.queue, client.statistics(), runs, last_failure, len(read_schedules(client)))


def _as_json(queue: _Queue) -> dict[str, object]:
    counts = attrs.asdict(queue.counts, recurse=False, filter=_IN_MEMORY_ONLY)
    return {"queue": queue.name, **counts, "listed_runs": queue.runs}


def _print_summary(queue: _Queue, now: datetime) -> None:
    counts = queue.counts
    dead = text(counted(counts.dead_letters, "dead letter"), "red" if counts.dead_letters else "")
    oldest = f"; the oldest ready job is {span(counts.oldest_ready, now)} old" if counts.oldest_ready else ""
    say(text(queue.name, "bold"), f": {counted(counts.runs, 'unfinished run')}, ", dead, oldest)
    _print_workers(queue, now)
    for payload_id, count in sorted(counts.unhandled.items()):
        say(text(f"No live worker handles {payload_id} ({counted(count, 'job')} ready)", "yellow"), indent=2)
    if paused := pauses(counts):
        say(text(f"Paused: {paused}", "yellow"), indent=2)
    for each in counts.limits:
        if each.waiting:
            say(f"The limit {each.limit.name} holds back {counted(each.waiting, 'job')}", indent=2)
    if run := queue.last_failure:
        say(text(f"Last failure, {span(run.finished_at, now)} ago: ", "red"), cause(run), indent=2)
    say()


def _print_workers(queue: _Queue, now: datetime) -> None:
    counts = queue.counts
    for worker in counts.workers:
        slots = "unlimited slots" if worker.slots is None else counted(worker.slots, "slot")
        seen = f", seen {span(worker.last_seen, now)} ago" if worker.last_seen else ""
        handled = brief(", ".join(worker.payload_ids)) or "nothing"
        paused = ", taking no new jobs" if worker.paused else ""
        say(f"Worker {worker.pid} on {worker.host}{seen}{paused}, {slots}: {handled}", indent=2)
        if worker.stuck:
            stuck = f"{counted(len(worker.stuck), 'job')} stuck after a timeout or cancel: "
            say(text(stuck, "red"), brief(", ".join(worker.stuck)), indent=4)
        for payload_id, why in sorted(worker.broken.items()):
            say(text(f"Stopped taking {payload_id}: ", "red"), brief(why), indent=4)
    if not counts.workers:
        missed = f", so {counted(queue.schedules, 'schedule')} will not fire" if queue.schedules else ""
        say(text(f"No live worker{missed}", "yellow" if counts.runs or missed else ""), indent=2)
    for worker in counts.gone_workers[:_MOST_GONE]:
        gone = f"Worker {worker.pid} on {worker.host} is gone, last seen {span(worker.last_seen, now)} ago"
        say(text(gone, "yellow"), indent=2)
    if len(counts.gone_workers) > _MOST_GONE:
        say(text(f"… and {len(counts.gone_workers) - _MOST_GONE:,} more; --json lists them", "dim"), indent=2)
    if counts.abandoned:
        say(text(f"Waiting for a worker after a lease ran out: {counted(counts.abandoned, 'job')}", "yellow"), indent=2)
