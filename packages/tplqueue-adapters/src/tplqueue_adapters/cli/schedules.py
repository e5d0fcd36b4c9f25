"""`tplqueue schedules`."""

from datetime import datetime

import click

from tplqueue_adapters.caches import without_migrating
from tplqueue_adapters.cli._options import Target, json_option, with_target
from tplqueue_adapters.cli._output import print_json, print_table
from tplqueue_adapters.schedules import ScheduleState, forget_schedule, read_schedules, reset_schedule

_HEADINGS = ("Schedule", "When", "Zone", "Last occasion", "Next occasion", "Last outcome", "Skipped")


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
        states = read_schedules(client)
    if as_json:
        print_json([state.as_json() for state in states])
    elif not states:
        click.echo(f"The queue {target.queue!r} has no schedules. One is listed once a worker has seen it.")
    else:
        print_table(_HEADINGS, map(_row, states))
        if errors := [(state.id, state.error) for state in states if state.error]:
            print_table(["Schedule", "Error"], errors)


def _row(state: ScheduleState) -> tuple[str, ...]:
    last, upcoming = _time(state.last_occasion), _time(state.next_occasion)
    skipped = f"{state.skipped:,}{'+' if state.skipped_capped else ''}"
    return state.id, state.expression, state.zone, last, upcoming, state.last_outcome, skipped


def _time(moment: datetime | None) -> str:
    return "-" if moment is None else moment.isoformat(" ").replace("+00:00", "Z")
