"""What a drill must show of limits. Stale copies of jobs are left out beforehand, since they may exceed one."""

import math

from tests.drills.jobs import AT_ONCE, IN_A_GROUP, RATE

_MARGIN = 1.05  # for the workers' readings of the cache's clock


def audit_concurrency(entries, starts):
    """An execution that never ended counts until the last sign of life from its process."""
    marks, running = {start.mark for start in starts}, {}
    signs = [entry for entry in entries if entry.event in ("start", "end")]
    last_signs = {entry.pid: entry for entry in signs}
    for entry in signs:
        if entry.event == "end":
            running.pop(entry.mark, None)
        elif entry.mark in marks:
            running[entry.mark] = entry
            if len(running) > AT_ONCE.n:
                yield f"{entry.name} made {len(running)} at once, under a limit of {AT_ONCE.n}"
            if (count := sum(other.group == entry.group for other in running.values())) > IN_A_GROUP.n:
                yield f"{entry.name} made {count} at once in its group, under a limit of {IN_A_GROUP.n}"
        if entry is last_signs[entry.pid]:
            running = {mark: other for mark, other in running.items() if other.pid != entry.pid}


def audit_rate(times):
    """Check every span of time, and report the worst.

    A handler notes its start later than it was let start, by any time on a busy machine. But it holds a permit
    meanwhile, so no more than `AT_ONCE.n` starts can slip into a span from before it.
    """
    rate, times = _MARGIN * RATE.n / RATE.per, sorted(times)
    lowest, worst = (math.inf, 0), (0, 0, 0)
    for last, time in enumerate(times):
        lowest = min(lowest, (last - rate * time, last))
        worst = max(worst, (last + 1 - rate * time - lowest[0], lowest[1], last))
    excess, first, last = worst
    if excess > RATE.burst + AT_ONCE.n:
        yield f"{last - first + 1} jobs started in {times[last] - times[first]:.2f} s, under {RATE}"


def audit_permits(limits):
    """`limits` is what the cache says of them once every run has ended."""
    for info in limits:
        if info.limit.name in (AT_ONCE.name, IN_A_GROUP.name) and info.running:
            yield f"{info.running} permits of {info.limit.name} were never given back"
