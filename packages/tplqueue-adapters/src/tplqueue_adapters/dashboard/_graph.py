"""Turns a run's jobs into boxes and arrows that fit on a screen."""

import graphlib
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from tplqueue import JobInfo, JobStatus, RunInfo

_WIDEST_FAN = 5
_MOST_BOXES = 80
_MOST_MEMBERS = 25
_NOTABLE_FIRST = (JobStatus.FAILED, JobStatus.REQUEUED, JobStatus.RUNNING, JobStatus.SNOOZED, JobStatus.STORED)


def draw(run: RunInfo, jobs: Sequence[JobInfo]) -> list[dict[str, Any]]:
    """Return the boxes, the root's first. A box's `rank` is its longest way to the root, and `inputs` are its arrows.

    `jobs` may be a sample. Counts then come from `run`, so they still cover every job.
    """
    root = jobs[0]
    depths = _ranks({job.id: job.dependencies for job in jobs})
    fans = Counter((job.payload_id, depths[job.id]) for job in jobs)

    def by_fan(job: JobInfo) -> Hashable:
        fan = (job.payload_id, depths[job.id])
        return fan if fans[fan] > _WIDEST_FAN else job.id

    groups, sampled = _grouped(jobs, by_fan), len(jobs) < sum(run.counts.values())
    if len(groups) > _MOST_BOXES and not sampled:
        depths = _stretches(jobs)
        groups = _grouped(jobs, lambda job: (job.payload_id, depths[job.id]))
    counts: list[Mapping[JobStatus, int]] = [Counter(job.status for job in group) for group in groups]
    payload_ids = [group[0].payload_id for group in groups]
    if len(groups) > _MOST_BOXES or sampled:
        listed = {group[0].payload_id: group for group in _grouped(jobs[1:], lambda job: job.payload_id)}
        rest = {payload_id: Counter(tally) for payload_id, tally in run.payloads.items()}
        rest[root.payload_id] -= Counter([_counted_as(root, rest[root.payload_id])])
        for payload_id, group in listed.items():  # the run may have grown since it was counted
            rest[payload_id] = rest.get(payload_id) or Counter(job.status for job in group)
        payload_ids = [root.payload_id, *sorted(payload_id for payload_id in rest if rest[payload_id])]
        groups = [[root], *(listed.get(payload_id, []) for payload_id in payload_ids[1:])]
        counts = [{root.status: 1}, *(rest[payload_id] for payload_id in payload_ids[1:])]

    places = {job.id: place for place, group in enumerate(groups) for job in group}
    # Groups can need each other both ways, so arrows are kept only where they lead towards the root.
    order = [(max((depths[job.id] for job in group), default=0), place) for place, group in enumerate(groups)]
    inputs = {
        place: sorted(
            other for other in {places[i] for job in group for i in job.dependencies} if order[other] > order[place]
        )
        for place, group in enumerate(groups)
    }
    ranks = _ranks(inputs | {0: range(1, len(groups))})  # even a box with no arrow onwards comes before the root
    keys = [
        f"{group[0].id if group else ''}:{payload_id}" for group, payload_id in zip(groups, payload_ids, strict=True)
    ]
    return [
        {
            "key": keys[place],
            "payload_id": payload_ids[place],
            "rank": ranks[place],
            "inputs": [keys[other] for other in inputs[place]],
            "counts": counts[place],
            "wait": next((job.wait for job in sorted(group, key=notability) if job.wait), None),
            "jobs": [member(job) for job in sorted(group, key=notability)[:_MOST_MEMBERS]],
        }
        for place, group in enumerate(groups)
    ]


def _counted_as(root: JobInfo, tally: Counter[JobStatus]) -> JobStatus:
    """A large run is counted by stage, where any job that waits is just stored. The root may also have moved since."""
    likeliest = (JobStatus.STORED if root.waits_for else root.status, root.status, *_NOTABLE_FIRST[::-1], *tally)
    return next(status for status in likeliest if tally[status])


def _ranks(inputs: Mapping[Any, Sequence[Any]], step: Callable[[Any, Any], int] = lambda _, __: 1) -> dict[Any, int]:
    ranks = dict.fromkeys(inputs, 0)
    for node in reversed(list(graphlib.TopologicalSorter(inputs).static_order())):
        for other in inputs[node]:
            ranks[other] = max(ranks[other], ranks[node] + step(node, other))
    return ranks


def _stretches(jobs: Sequence[JobInfo]) -> dict[str, int]:
    """Count how often the payload id changes on each job's way to the root, which is a stretch by itself."""
    kinds = {job.id: job.payload_id for job in jobs[1:]}
    return _ranks({job.id: job.dependencies for job in jobs}, lambda job, other: kinds.get(job) != kinds[other])


def _grouped(jobs: Sequence[JobInfo], key: Callable[[JobInfo], Hashable]) -> list[list[JobInfo]]:
    groups = defaultdict(list)
    for job in jobs:
        groups[key(job)].append(job)
    return list(groups.values())


def notability(job: JobInfo) -> tuple[int, bool]:
    """Sort first what has failed or runs, and last among the waiting what only waits for other jobs."""
    place = _NOTABLE_FIRST.index(job.status) if job.status in _NOTABLE_FIRST else len(_NOTABLE_FIRST)
    return place, job.waits_for == "dependency"


def member(job: JobInfo) -> dict[str, object]:
    """Return a job as the page takes it."""
    fields = (
        "id",
        "number",
        "name",
        "payload_id",
        "status",
        "attempts",
        "snoozes",
        "wait",
        "started_at",
        "finished_at",
    )
    progress = job.progress and {"done": job.progress.done, "total": job.progress.total}
    return {name: getattr(job, name) for name in fields} | {"progress": progress}
