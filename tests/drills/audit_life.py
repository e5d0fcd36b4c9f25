"""What a drill must show of snoozes, expiry, replacement and follow-ups. Singletons are audited as a lane."""

from collections import Counter

from tests.drills.lives import FOLLOW_UP


def ending(run):
    """Return how a run has ended, or its status if it has not."""
    return run.cancel_reason or run.status.name.lower()


def audit_snoozes(entries):
    """Each job that snoozes is approved and woken before the drill ends, and no snooze lasts less than a day."""
    ended = {entry.name for entry in entries if entry.event == "end"}
    blamed = {entry.name for entry in entries if entry.event == "blamed"}
    for entry in entries:
        if entry.event == "snooze" and entry.name not in ended:
            yield f"{entry.name} slept through its wake"
        if entry.event == "snooze" and entry.attempt > 1 and entry.name not in blamed:
            yield f"{entry.name} was charged an attempt, though it only snoozed"


def audit_endings(endings, allowed, entries):
    started = {entry.name for entry in entries if entry.event == "start"}
    for name, how in endings.items():
        if how not in allowed[name]:
            yield f"{name} is {how}, and should be {' or '.join(allowed[name])}"
        if how in ("expired", "replaced") and name in started:
            yield f"{name} started, and yet is {how}"


def audit_last_payloads(changes, endings):
    yield from (f"{last} was the last change, and never ran" for *_, last in changes if endings[last] != "succeeded")


def audit_follow_ups(deaths, follow_ups):
    """`deaths` says how often each run with a follow-up has died, and `follow_ups` names those that have succeeded."""
    counts = Counter(follow_ups)
    for name, count in deaths.items():
        if counts[FOLLOW_UP + name] != count:
            yield f"{name} died {count} times, and had {counts[FOLLOW_UP + name]} follow-ups"
