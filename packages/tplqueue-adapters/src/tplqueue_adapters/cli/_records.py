"""Reading and printing what went into a run's jobs, and how their attempts ended."""

import json
from collections.abc import Sequence

from tplqueue import AttemptInfo, Client, JobAttempts, JobData
from tplqueue_adapters.cli._output import plain, say, text
from tplqueue_adapters.cli._words import brief, clock_time

_LONGEST = 2_000
_COLOURS = {"running": "cyan", "succeeded": "green", "failed": "red", "lost": "red"}


def read_data(client: Client, run_id: str, numbers: Sequence[int]) -> list[JobData]:
    """Return the data of all these jobs, though a client gives only so much at once."""
    return [client.data(run_id, [job.number])[0] if job.left_out else job for job in client.data(run_id, numbers)]


def print_data(jobs: Sequence[JobData], *, whole: bool) -> None:
    was_cut = False
    for job in jobs:
        say(text(f"Data of job {job.number}, {brief(job.name, 80)}", "bold"))
        for label, value in [("Payload", job.payload), ("Result", job.result)][: 1 + job.has_result]:
            line = json.dumps(value, ensure_ascii=False, default=plain)
            was_cut |= not whole and len(line) > _LONGEST
            say(f"{label}: {line if whole else brief(line, _LONGEST)}", indent=4)
    if was_cut:
        say(text("Long values are cut (…); --all, --job N and --json give them whole.", "dim"))


def print_attempts(jobs: Sequence[JobAttempts]) -> None:
    if not any(job.attempts for job in jobs):
        say("No attempts are on record.")
    for job in jobs:
        if job.attempts:
            say(text(f"Attempts of job {job.number}, {brief(job.name, 80)}", "bold"))
        for place, attempt in enumerate(job.attempts):
            _print_attempt(attempt)
            if place == 0 and job.left_out:
                say(text(f"… {job.left_out:,} more, no longer kept", "dim"), indent=2)


def _print_attempt(attempt: AttemptInfo) -> None:
    outcome = "lost its lease" if attempt.outcome == "lost" else attempt.outcome
    times = {"started": attempt.started_at, "ended": attempt.finished_at}
    details = [f"{event} {clock_time(time, 'milliseconds')}" for event, time in times.items() if time]
    details += [f"worker {worker}"] if (worker := attempt.process or attempt.worker) else []
    coloured = text(outcome, _COLOURS.get(attempt.outcome, ""))
    say(f"Attempt {attempt.attempt}: ", coloured, *(f", {each}" for each in details), indent=2)
    if error := attempt.traceback or attempt.error:
        for line in error.rstrip("\n").split("\n"):
            say(line, indent=4)
