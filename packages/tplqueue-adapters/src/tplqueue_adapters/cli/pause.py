"""`tplqueue pause` and `tplqueue resume`."""

import click

from tplqueue import CacheStatistics
from tplqueue.contracts import unknown
from tplqueue_adapters._pasted import unquoted
from tplqueue_adapters.cli._options import json_option, with_target
from tplqueue_adapters.cli._output import note, print_json, say
from tplqueue_adapters.cli._target import Target
from tplqueue_adapters.cli._words import pauses


@click.command(short_help="Have no worker start a queue's jobs, or those of one payload id.")
@click.argument("payload_id", required=False)
@with_target
@json_option
def pause(target: Target, payload_id: str | None, as_json: bool) -> None:
    """Have no worker start the jobs of --queue, or only those of PAYLOAD_ID, until `resume`. Running jobs go on."""
    payload_id = payload_id and unquoted(payload_id)
    with target.client() as client:
        queues = client.queues()
        changed, counts = client.pause(payload_id), client.statistics()
    subject = _subject(target.queue, payload_id)
    if as_json:
        _print_pauses(target.queue, changed, counts)
    else:
        say(f"Paused {subject}." if changed else f"Nothing changed: {subject} was paused already.")
    # Neither is an error, since a pause may come before the work. But a slip must not pass for a pause that holds.
    known = {*counts.ready_by_payload, *(each for worker in counts.workers for each in worker.payload_ids)}
    if target.queue not in queues:
        note(f"Note: {unknown('queue', target.queue, queues)}")
    elif payload_id is not None and payload_id not in known:
        note(f"Note: {unknown('payload id', payload_id, known)} (no ready job or live worker has it)")


@click.command(short_help="End the pause of a queue, or that of one payload id.")
@click.argument("payload_id", required=False)
@with_target
@json_option
def resume(target: Target, payload_id: str | None, as_json: bool) -> None:
    """End the pause of --queue, or that of PAYLOAD_ID. Neither ends the other."""
    payload_id = payload_id and unquoted(payload_id)
    with target.client() as client:
        changed, counts = client.resume(payload_id), client.statistics()
    subject = _subject(target.queue, payload_id)
    if as_json:
        _print_pauses(target.queue, changed, counts)
        return
    say(f"Resumed {subject}." if changed else f"Nothing changed: {subject} was not paused.")
    if still := pauses(counts):
        say(f"Still paused: {still}.")


def _subject(queue: str, payload_id: str | None) -> str:
    return f"the queue {queue!r}" if payload_id is None else f"{payload_id} in the queue {queue!r}"


def _print_pauses(queue: str, changed: bool, counts: CacheStatistics) -> None:
    paused = {"queue_paused": counts.queue_paused, "paused_payloads": counts.paused_payloads}
    print_json({"queue": queue, "changed": changed, **paused})
