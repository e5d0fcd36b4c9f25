"""Finding dead letters. Here a payload id is that of the root or of any failed job, while a client knows the root's."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import TypeVar

from tplqueue import Client, JobStatus, RunFilter, RunInfo, RunNotFound, RunSummary

Letter = TypeVar("Letter", RunInfo, RunSummary)

_PAGE = 2_000


def failed_ids(letter: RunInfo) -> list[str]:
    return sorted(payload_id for payload_id, counts in letter.payloads.items() if counts.get(JobStatus.FAILED))


def matching(client: Client, where: RunFilter) -> Iterator[RunSummary]:
    """Give the dead letters that a client's own filter matches."""
    after, where = None, where | {"state": "failed"}
    while True:
        page = client.find(_PAGE, after=after, **where)
        yield from page.runs
        if (after := page.next) is None:
            return


def matching_by_a_job(client: Client, where: RunFilter) -> list[RunSummary]:
    """Return the dead letters in which a failed job has the filter's payload id, while their root has another."""
    if (wanted := where.get("payload_id")) is None:
        return []
    others = root_ids(client, where | {"payload_id": None}) - {wanted}
    graphs = {run.id: run for each in others for run in matching(client, where | {"payload_id": each}) if run.jobs > 1}
    return [graphs[letter.id] for letter in described(client, graphs.values()) if wanted in failed_ids(letter)]


def root_ids(client: Client, where: RunFilter) -> set[str]:
    return {group.payload_id for group in client.dead_letter_groups(None, **where)}


def described(client: Client, letters: Iterable[RunSummary]) -> Iterator[RunInfo]:
    """Describe those of the letters that are still stored."""
    for letter in letters:
        try:
            yield client.info(letter.id)
        except RunNotFound:
            continue


def in_lane_order(letters: Iterable[Letter]) -> list[Letter]:
    """Sort by enqueue. Runs of a lane that were enqueued together have ended in their order."""

    def place(letter: Letter) -> tuple[datetime, datetime]:
        return letter.enqueued_at, letter.finished_at or letter.enqueued_at

    return sorted(letters, key=place)
