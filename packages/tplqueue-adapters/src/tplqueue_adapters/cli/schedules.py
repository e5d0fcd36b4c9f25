"""`tplqueue schedules`."""

import click

from tplqueue import RunInfo
from tplqueue_adapters.caches import without_migrating
from tplqueue_adapters.cli._options import json_option, with_target
from tplqueue_adapters.cli._output import print_json, print_table
from tplqueue_adapters.cli._target import Target
from tplqueue_adapters.cli._words import clock_time, short_state
from tplqueue_adapters.schedules import ScheduleState, forget_schedule, read_schedules, reset_schedule

_HEADINGS = ("Schedule", "When", "Zone", "Last occasion", "Next occasion", "Last outcome", "Last run", "Skipped")


@click.command()
@click.option("--reset", metavar="ID", help="First make this schedule start from now, with nothing skipped.")
@click.option("--forget", metavar="ID", help="First delete the cursor of this schedule, which is no longer declared.")
@with_target
@json_option
@without_migrating()
def schedules(target: Target, reset: str | None, forget: str | None, as_json: bool) -> None:
    """List the schedules that the queue's workers have seen."""
    if reset is not None and forget is not None:
        raise click.UsageError("give --reset or --forget, not both")
    with target.client() as client:
        if reset is not None:
            reset_schedule(client, reset)
        if forget is not None:
            forget_schedule(client, forget)
        listed = [(state, state.last_run(client)) for state in read_schedules(client)]
    if as_json:
        print_json([state.as_json() | {"last_run_state": run and run.state} for state, run in listed])
    elif not listed:
        click.echo(f"The queue {target.queue!r} has no schedules. One is listed once a worker has seen it.")
    else:
        print_table(_HEADINGS, (_row(*each) for each in listed))
        if errors := [(state.id, state.error) for state, _ in listed if state.error]:
            print_table(["Schedule", "Error"], errors)


def _row(state: ScheduleState, run: RunInfo | None) -> tuple[str, ...]:
    last, upcoming = clock_time(state.last_occasion), clock_time(state.next_occasion)
    last_run = short_state(run) if run else "no longer stored" if state.last_run_id else "-"
    skipped = f"{state.skipped:,}{'+' if state.skipped_capped else ''}"
    return state.id, state.expression, state.zone, last, upcoming, state.last_outcome, last_run, skipped
