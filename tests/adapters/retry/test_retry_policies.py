import json
import math
from datetime import UTC, datetime, timedelta

import attrs
import pytest

from tplqueue import JobFailed, JobRoot, JobStatus, Kernel, ParallelQueue, Retry, current_job
from tplqueue_adapters.retry import ExponentialBackoff, LinearBackoff, SplitRetry

POLICIES = [LinearBackoff, ExponentialBackoff, SplitRetry]
ERROR = OSError("down")


def retries(policy):
    found = []
    while (retry := policy.decide(len(found) + 1, ERROR)) is not None:
        found.append(retry)
    return found


@pytest.mark.parametrize(
    ("policy", "delays"),
    [
        (LinearBackoff(), [0.1, 0.2, 0.3]),
        (LinearBackoff(5, 1, step=3), [1, 4, 7, 10]),
        (LinearBackoff(3, timedelta(minutes=1), step=0), [60, 60]),
        (LinearBackoff(5, 1, max_delay=2.5), [1, 2, 2.5, 2.5]),
        (LinearBackoff(1), []),
        (ExponentialBackoff(), [0.1, 0.2, 0.4]),
        (ExponentialBackoff(5, 1, factor=3, max_delay=timedelta(seconds=10)), [1, 3, 9, 10]),
    ],
)
def test_backoff_waits_as_configured_and_gives_up_its_slot(policy, delays):
    assert [retry.delay for retry in retries(policy)] == pytest.approx(delays)
    assert not any(retry.immediate for retry in retries(policy))


@pytest.mark.parametrize(("attempts", "immediate", "delayed"), [(1, 0, 0), (2, 1, 0), (3, 1, 1), (7, 3, 3), (10, 5, 4)])
def test_split_makes_the_first_half_of_its_retries_immediate(attempts, immediate, delayed):
    assert [retry.immediate for retry in retries(SplitRetry(attempts))] == [True] * immediate + [False] * delayed


def test_split_doubles_each_half_from_its_own_start():
    assert [retry.delay for retry in retries(SplitRetry())] == [0.1, 0.2, 0.4, 5, 10, 20]
    assert [retry.delay for retry in retries(SplitRetry(5, immediate_delay=1, delayed_delay=7))] == [1, 2, 7, 14]


@pytest.mark.parametrize("attempt", [2_000, 10**18, 10**400], ids=["thousands", "int64", "beyond-float"])
@pytest.mark.parametrize("make", POLICIES)
def test_a_huge_attempt_number_gives_a_usable_delay(make, attempt):
    delay = make(10**500).decide(attempt, ERROR).delay
    assert datetime.now(UTC) + timedelta(seconds=delay) > datetime.now(UTC)
    assert make(10**500, max_delay=60).decide(attempt, ERROR).delay == 60


def test_a_delay_that_does_not_grow_stays_the_same_for_ever():
    assert ExponentialBackoff(None, 0).decide(10**400, ERROR) == Retry(0)
    assert ExponentialBackoff(None, 3, factor=1).decide(10**400, ERROR) == Retry(3)
    assert LinearBackoff(None, 3, step=0).decide(10**400, ERROR) == Retry(3)


def test_jitter_spreads_capped_delays_and_never_lengthens_them():
    policy = ExponentialBackoff(None, 1, max_delay=8, jitter=0.25)
    delays = {policy.decide(50, ERROR).delay for _ in range(300)}
    assert 6 <= min(delays) < 6.5
    assert 7.5 < max(delays) <= 8


@pytest.mark.parametrize("retry_on", [OSError, (KeyError, OSError), lambda error: "down" in str(error)])
@pytest.mark.parametrize("make", POLICIES)
def test_only_errors_that_match_retry_on_are_retried(make, retry_on):
    policy = make(retry_on=retry_on)
    assert policy.decide(1, ConnectionError("down")).delay == 0.1
    assert policy.decide(1, ValueError("bad")) is None


@pytest.mark.parametrize(
    ("make", "option", "value"),
    [
        (LinearBackoff, "max_attempts", 0),
        (LinearBackoff, "delay", -1),
        (LinearBackoff, "step", math.nan),
        (LinearBackoff, "max_delay", timedelta(seconds=-1)),
        (LinearBackoff, "jitter", 1.5),
        (LinearBackoff, "jitter", "0.5"),
        (LinearBackoff, "retry_on", "OSError"),
        (LinearBackoff, "retry_on", (OSError, int)),
        (LinearBackoff, "retry_on", OSError()),
        (ExponentialBackoff, "factor", 0.5),
        (ExponentialBackoff, "factor", math.inf),
        (SplitRetry, "max_attempts", 0),
        (SplitRetry, "immediate_delay", -1),
        (SplitRetry, "delayed_delay", math.inf),
    ],
)
def test_a_bad_option_is_refused_by_name(make, option, value):
    with pytest.raises(ValueError, match=option):
        make(**{option: value})


@pytest.mark.parametrize("make", POLICIES)
def test_a_policy_is_immutable(make):
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        make().max_attempts = 9


@pytest.mark.parametrize(
    "policy",
    [
        *(make() for make in POLICIES),
        LinearBackoff(None, timedelta(seconds=2), step=timedelta(seconds=1), max_delay=9, jitter=0.5),
        ExponentialBackoff(9, 3, factor=1.5, max_delay=timedelta(hours=1)),
        SplitRetry(3, immediate_delay=0, delayed_delay=60),
    ],
)
def test_a_descriptor_survives_json_and_builds_an_equal_policy(policy):
    assert Kernel().retry_policy(json.loads(json.dumps(policy.describe()))) == policy


@pytest.mark.parametrize("make", POLICIES)
def test_a_policy_that_names_code_cannot_be_described(make):
    with pytest.raises(ValueError, match=r"retry_on.*handler"):
        make(retry_on=OSError).describe()


@pytest.mark.parametrize(
    "retry", [LinearBackoff(3, 0), {"kind": "exponential", "max_attempts": 3, "delay": 0}, "thrice"], ids=type
)
async def test_a_queue_takes_a_policy_as_an_object_a_descriptor_or_a_name(retry):
    attempts = []

    async def fail():
        attempts.append(current_job().attempt)
        raise ERROR

    kernel = Kernel(config={"retry_policies": {"thrice": {"kind": "linear", "max_attempts": 3, "delay": 0}}})
    async with ParallelQueue("q", kernel=kernel) as queue:
        with pytest.raises(JobFailed):
            await (await queue.enqueue(JobRoot(fail, retry=retry)))
    assert attempts == [1, 2, 3]


async def test_split_retries_first_in_place_and_then_through_the_queue():
    async def third_time_lucky():
        return 1 / (current_job().attempt // 3)

    events = []
    async with ParallelQueue("q", retry={"kind": "split", "max_attempts": 3, "delayed_delay": 0.001}) as queue:
        queue.subscribe(events.append)
        await queue.enqueue(third_time_lucky)
    outcomes = [event.status for event in events if event.status not in {JobStatus.ENQUEUED, JobStatus.RUNNING}]
    assert outcomes == [JobStatus.RETRYING, JobStatus.REQUEUED, JobStatus.SUCCEEDED]
