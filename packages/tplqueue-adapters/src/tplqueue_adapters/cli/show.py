"""`tplqueue show`."""

import contextlib
import shlex
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime

import click
from rich.text import Text

from tplqueue import CacheStatistics, Client, Failure, JobInfo, JobStatus, RunInfo, RunNotFound, RunSummary
from tplqueue.contracts import cause_of
from tplqueue_adapters.caches import without_migrating
from tplqueue_adapters.cli._options import json_option, with_target
from tplqueue_adapters.cli._output import console, print_json, print_list, say, text, traceback_of
from tplqueue_adapters.cli._records import print_attempts, print_data, read_data
from tplqueue_adapters.cli._run_list import print_runs
from tplqueue_adapters.cli._target import Target
from tplqueue_adapters.cli._tree import Line, layout
from tplqueue_adapters.cli._words import (
    COLOURS,
    brief,
    by_status,
    cause,
    colour_of,
    counted,
    how_far,
    needs_action,
    reason,
    span,
)

_MOST_ERRORS = 10
_MOST_NAMED = 3
_MOST_FAILED = 50
_MOST_MATCHES = 10
_MOST_SEARCHED = 200


@click.command(short_help="Show a run's jobs, its errors, and what each job waits for.")
@click.argument("wanted", metavar="RUN")
@click.option("--all", "everything", is_flag=True, help="Show every job and error, however many there are.")
@click.option("--traceback", "tracebacks", is_flag=True, help="Show errors with their tracebacks.")
@click.option("--data", is_flag=True, help="Show the jobs' payloads and results.")
@click.option("--attempts", is_flag=True, help="Show each attempt's times, worker, outcome and traceback.")
@click.option(
    "--job", "chosen", metavar="N", type=click.IntRange(0), multiple=True, help="Only this job's data or attempts."
)
@with_target
@json_option
@without_migrating()
def show(
    target: Target,
    wanted: str,
    everything: bool,
    tracebacks: bool,
    data: bool,
    attempts: bool,
    chosen: tuple[int, ...],
    as_json: bool,
) -> None:
    """Show a run as a tree, with its errors and what each job waits for.

    RUN is an id, the start of one, a key or a lane, in any queue.
    """
    if chosen and not (data or attempts):
        raise click.UsageError("--job needs --data or --attempts")
    with target.client() as client:
        run, others = _look_up(client, wanted)
        if chosen and max(chosen) >= (size := sum(run.counts.values())):
            raise ValueError(f"run {run.id} has no job {max(chosen)}; its jobs are numbered from 0 to {size - 1}")
        jobs = client.jobs(run.id, None) if everything else client.jobs(run.id, outline=True)
        lines = [] if as_json else layout(jobs, everything=everything)
        numbers = chosen or ([job.number for job in jobs] if as_json else _drawn_or_failed(lines, jobs))
        values = read_data(client, run.id, numbers) if data else []
        histories = client.attempts(run.id, numbers) if attempts else []
        now = client.now()
    complete = len(jobs) >= sum(run.counts.values())
    if as_json:
        document = {"now": now, "run": run, "jobs": jobs, "all_jobs_listed": complete, "other_matches": others}
        print_json(document | {name: each for name, each in [("data", values), ("attempts", histories)] if each})
        return
    _print_heading(run, now)
    if needs_action(run.wait) or any(job.waits_for == "lane" or needs_action(job.wait) for job in jobs):
        with target.client(run.queue) as client:
            _print_standstills(run, client.statistics())
    say()
    if drawn_in_part := sum(line.job is not None for line in lines) < sum(run.counts.values()):
        print_list(["Payload id", "Jobs"], ((name, by_status(counts)) for name, counts in sorted(run.payloads.items())))
    print_list(["Job", "Attempts", "State"], _rows(lines, run, now, complete))
    _print_errors([job.error for job in jobs if job.error], everything, tracebacks)
    print_data(values, whole=everything or bool(chosen))
    if attempts:
        print_attempts(histories)
    if drawn_in_part:
        say(text("Some jobs are left out (…); --all draws them.", "dim"))
    if run.state == "failed":
        say(text(f"To run it again: tplqueue dead retry {run.id}", "dim"))
    _print_others(others, run, now)


def _look_up(client: Client, wanted: str) -> tuple[RunInfo, list[RunSummary]]:
    """Return the run that is most likely meant, and some others that go by the same key or lane."""
    with contextlib.suppress(RunNotFound):
        return client.info(wanted), []
    found = client.search(wanted, _MOST_SEARCHED)
    named = [run for run in found if {run.key, run.lane} & {wanted, wanted.strip()}]
    if not found:
        raise RunNotFound(f"there is no run with the id, key or lane {wanted!r}; if it ended, it may have been deleted")
    if len(found) > 1 and not named:
        raise ValueError(f"several ids start with {wanted!r}, such as {found[0].id} and {found[1].id}")
    first, *others = named or found
    return client.info(first.id), others[:_MOST_MATCHES]


def _drawn_or_failed(lines: Sequence[Line], jobs: Sequence[JobInfo]) -> list[int]:
    failed = [job.number for job in jobs if job.error]
    return [*(line.job.number for line in lines if line.job), *failed[:_MOST_FAILED]]


def _print_others(others: Sequence[RunSummary], run: RunInfo, now: datetime) -> None:
    if others:
        say()
        say(text("Other runs with this key or lane", "bold"))
        print_runs(others, now, queues=any(other.queue != run.queue for other in others))
    if len(others) == _MOST_MATCHES:
        say(text("There may be more; tplqueue runs lists them by --key or --lane.", "dim"))


def _print_heading(run: RunInfo, now: datetime) -> None:
    why = f" ({run.cancel_reason})" if run.cancel_reason else ""
    ended = f" {span(run.finished_at, now)} ago" if run.finished_at else ""
    say(text(f"Run {run.id}", "bold"), ": ", text(run.state + why, colour_of(run.state, run.wait)), ended)
    options = {"Queue": run.queue, "group": run.group, "lane": run.lane, "priority": run.priority, "key": run.key}
    expiry = f", expires in {span(now, run.expires_at)}" if run.expires_at and run.status is JobStatus.STORED else ""
    enqueued = f"enqueued {span(run.enqueued_at, now)} ago{expiry}"
    say(*(f"{name} {value}, " for name, value in options.items() if value), enqueued)
    say(f"{counted(sum(run.counts.values()), 'job')}: {by_status(run.counts)}")
    if run.wait is not None:
        behind = f", behind run {run.wait.behind}" if run.wait.behind else ""
        say("Why: ", text(reason(run.wait, run.lane, now) + behind, colour_of(run.state, run.wait)))
    if run.state == "failed" and run.errors:
        say("Why: ", text(cause(run), "red"))
    if run.successor:
        say(f"{'Replaced by' if run.cancel_reason == 'replaced' else 'Its key was held by'} run {run.successor}")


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
            state = text(_state(job, run, now), "yellow" if needs_action(job.wait) else COLOURS[job.status])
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
        progress = f", {how_far(job.progress)}" if job.progress else ""
        return f"running for {span(job.started_at, now)}{progress}" + ", told to stop" * (run.state == "cancelling")
    if job.wait is None:
        return job.status
    if job.wait.obstacle == "dependency" and job.status is JobStatus.RUNNING:
        return "waits for the job it returned"
    return reason(job.wait, run.lane, now)


def _grouped(failures: Sequence[Failure], kind: Callable[[str], str]) -> list[list[Failure]]:
    alike = defaultdict[str, list[Failure]](list)
    for failure in failures:
        alike[kind(str(failure.error))].append(failure)
    return sorted(alike.values(), key=len, reverse=True)


def _print_errors(failures: Sequence[Failure], everything: bool, tracebacks: bool) -> None:
    groups = _grouped(failures, str)
    if merged := len(groups) > _MOST_ERRORS and not everything:  # or one cause's many messages could hide another
        groups = _grouped(failures, cause_of)
    for group in groups if everything else groups[:_MOST_ERRORS]:
        error = str(group[0].error)
        names = ", ".join(brief(failure.name, 80) for failure in group[:_MOST_NAMED]) + _others(len(group))
        say(text(f"Error in {names}", "red"))
        for line in ((tracebacks and traceback_of(group[0])) or brief(error, 400)).rstrip("\n").split("\n"):
            say(line, indent=4)
    if merged:
        say(text("There are further errors; --all lists them.", "dim"))
    if groups and not tracebacks:
        say(text("--traceback shows errors in full.", "dim"))
