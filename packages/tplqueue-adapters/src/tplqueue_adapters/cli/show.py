"""`tplqueue show`."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

import click
from rich.text import Text

from tplqueue import CacheStatistics, Failure, JobInfo, JobStatus, RunInfo
from tplqueue_adapters.caches import without_migrating
from tplqueue_adapters.cli._options import Target, json_option, with_target
from tplqueue_adapters.cli._output import console, print_json, print_list, say, text, traceback_of
from tplqueue_adapters.cli._tree import Line, layout
from tplqueue_adapters.cli._words import COLOURS, brief, by_status, counted, how_far, span

_MOST_ERRORS = 10
_MOST_NAMED = 3
_NEED_ACTION = ("handler", "pause")


@click.command(short_help="Show a run's jobs, its errors, and what each job waits for.")
@click.argument("run_id", metavar="RUN")
@click.option("--all", "everything", is_flag=True, help="Show every job and error, however many there are.")
@click.option("--traceback", "tracebacks", is_flag=True, help="Show errors with their tracebacks.")
@with_target
@json_option
@without_migrating()
def show(target: Target, run_id: str, everything: bool, tracebacks: bool, as_json: bool) -> None:
    """Show a run as a tree, with its errors and what each job waits for. The run may be in any queue."""
    with target.client() as client:
        run = client.info(run_id)
        jobs = client.jobs(run_id, None) if everything else client.jobs(run_id, outline=True)
        now = client.now()
    complete = len(jobs) >= sum(run.counts.values())
    if as_json:
        print_json({"now": now, "run": run, "jobs": jobs, "all_jobs_listed": complete})
        return
    _print_heading(run, now)
    if any(job.waits_for in ("lane", *_NEED_ACTION) for job in jobs):
        with target.client(run.queue) as client:
            _print_standstills(run, client.statistics())
    say()
    lines = layout(jobs, everything=everything)
    if drawn_in_part := sum(line.job is not None for line in lines) < sum(run.counts.values()):
        print_list(["Payload id", "Jobs"], ((name, by_status(counts)) for name, counts in sorted(run.payloads.items())))
    print_list(["Job", "Attempts", "State"], _rows(lines, run, now, complete))
    _print_errors([job.error for job in jobs if job.error], everything, tracebacks)
    if drawn_in_part:
        say(text("Some jobs are left out (…); --all draws them.", "dim"))
    if run.status is JobStatus.FAILED:
        say(text(f"To run it again: tplqueue dead retry {run.id}", "dim"))


def _print_heading(run: RunInfo, now: datetime) -> None:
    state = "waiting" if run.status is JobStatus.STORED else run.status
    ended = f" {span(run.finished_at, now)} ago" if run.finished_at else ""
    say(text(f"Run {run.id}", "bold"), ": ", text(state, COLOURS[run.status]), ended)
    options = {"Queue": run.queue, "group": run.group, "lane": run.lane, "priority": run.priority, "key": run.key}
    say(
        *(f"{name} {value}, " for name, value in options.items() if value), f"enqueued {span(run.enqueued_at, now)} ago"
    )
    say(f"{counted(sum(run.counts.values()), 'job')}: {by_status(run.counts)}")


def _print_standstills(run: RunInfo, counts: CacheStatistics) -> None:
    if not counts.workers:
        say(text("This queue has no live worker.", "yellow"))
    resume = ["tplqueue", "resume", "--queue", run.queue]
    if counts.queue_paused:
        say(text(f"This queue is paused, until: {shlex.join(resume)}", "yellow"))
    for payload_id in counts.paused_payloads:
        if payload_id in run.payloads:
            say(text(f"{payload_id} is paused, until: {shlex.join([*resume, payload_id])}", "yellow"))


def _rows(lines: Sequence[Line], run: RunInfo, now: datetime, complete: bool) -> list[tuple[Text, str, Text]]:
    mentioned = {job.id for line in lines for job in line.elsewhere}
    drawn = (line.job.id for line in lines if line.job and line.job.id in mentioned)
    tags = {job_id: f"#{number} " for number, job_id in enumerate(drawn, 1)}
    widest = max(console().width - 43, 20)
    rows = []
    for line in lines:
        attempts = ""
        if job := line.job:
            name = text(f"{'… ' * line.indirect}{tags.get(job.id, '')}{brief(job.name, 80)}")
            attempts = str(job.attempts + _is_executing(job) or "")
            state = text(_state(job, run, now), "yellow" if job.waits_for in _NEED_ACTION else COLOURS[job.status])
        elif line.left_out:
            # Of a run that was read in part, these counts would mislead.
            name = text(f"… {line.left_out.total():,} more" if complete else "… more", "dim")
            state = text(by_status(line.left_out) if complete else "", "dim")
        else:
            named = ", ".join(tags[job.id] + brief(job.name, 20) for job in line.elsewhere[:_MOST_NAMED])
            name, state = text(f"see {named}{_others(len(line.elsewhere))}", "dim"), Text()
        name = Text.assemble(text(line.guide, "dim"), name)
        name.truncate(widest, overflow="ellipsis")
        rows.append((name, attempts, state))
    return rows


def _others(count: int) -> str:
    return f" and {count - _MOST_NAMED:,} more" if count > _MOST_NAMED else ""


def _is_executing(job: JobInfo) -> bool:
    return job.status is JobStatus.RUNNING and job.waits_for is None


def _state(job: JobInfo, run: RunInfo, now: datetime) -> str:
    if _is_executing(job):
        return f"running for {span(job.started_at, now)}" + (f", {how_far(job.progress)}" if job.progress else "")
    match job.waits_for:
        case None:
            return job.status
        case "dependency" if job.status is JobStatus.RUNNING:
            return "waits for the job it returned"
        case "delay":
            return f"{'retries' if job.attempts else 'delayed, starts'} in {span(now, job.due_at)}"
        case "lane":
            return f"waits for its lane, {run.lane}"
        case "pause":
            return "paused"
        case "limit":
            return f"waits for the limit {job.limit}"
        case "handler":
            return f"no live worker handles {job.payload_id}"
    return f"waits for a {job.waits_for}"


def _print_errors(failures: Sequence[Failure], everything: bool, tracebacks: bool) -> None:
    alike = defaultdict[str, list[Failure]](list)
    for failure in failures:
        alike[str(failure.error)].append(failure)
    groups = sorted(alike.items(), key=lambda group: -len(group[1]))
    for error, group in groups if everything else groups[:_MOST_ERRORS]:
        names = ", ".join(brief(failure.name, 80) for failure in group[:_MOST_NAMED]) + _others(len(group))
        say(text(f"Error in {names}", "red"))
        for line in ((tracebacks and traceback_of(group[0])) or brief(error, 400)).rstrip("\n").split("\n"):
            say(line, indent=4)
    if len(groups) > _MOST_ERRORS and not everything:
        say(text("There are further errors; --all lists them.", "dim"))
    if groups and not tracebacks:
        say(text("--traceback shows errors in full.", "dim"))
