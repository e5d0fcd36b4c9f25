"""A bad limit or group is refused at once, with its cause."""

import asyncio
import math

import pytest

from tests.core.helpers import PATIENCE
from tests.stored.flow.test_groups_and_limits import Other, Probe
from tests.stored.helpers import Step
from tplqueue import Concurrency, Job, Kernel, QueueClosed, Rate, handler


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Concurrency("db", 0), "n .* 0"),
        (lambda: Concurrency("db", True), "n .* True"),
        (lambda: Concurrency("db", None), "n .* None"),
        (lambda: Concurrency(" ", 1), "name must not be blank"),
        (lambda: Concurrency(2, "db"), "name must be a string"),
        (lambda: Concurrency("db", 1, per_group="no"), "per_group must be True or False"),
        (lambda: Rate("api", -1), "n .* -1"),
        (lambda: Rate("api", 0.5), "n .* 0.5"),
        (lambda: Rate("api", 1, per=0), "per .* 0"),
        (lambda: Rate("api", 1, per=math.nan), "per .* nan"),
        (lambda: Rate("api", 1, per=math.inf), "per .* inf"),
        (lambda: Rate("api", 1, per="1m"), "per .* '1m'"),
        (lambda: Rate("api", 1, burst=0), "burst .* 0"),
        (lambda: handler(limits=Rate("api", 1)), "limits must be a list"),
        (lambda: handler(limits="api"), "limits must be a list"),
        (lambda: handler(limits={"api": 10}), "limits must be a list"),
        (lambda: handler(limits=iter([Rate("api", 1)])), "limits must be a list"),
        (lambda: handler(limits=[10]), "a limit is a Concurrency, a Rate or a configured name"),
        (lambda: handler(group="a"), "takes no group="),
        (lambda: Job(print, group=7), "group must be a string"),
        (lambda: Job(print, group=""), "group must not be blank"),
    ],
)
def test_a_bad_value_is_refused(make, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        make()


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({}, "needs either concurrency, or rate"),
        ({"concurrency": 1, "rate": 1}, "needs either concurrency, or rate"),
        ({"concurrency": 1, "per": 1}, "needs either concurrency, or rate"),
        ({"rate": 0}, "limits.api.rate"),
        ({"rate": 1, "per": None}, "limits.api.per"),
        ({"rate": 1, "brust": 2}, "burst"),
        ({"rate": 1, "per_group": "yes"}, "limits.api.per_group"),
        ({"rate": 1, "payload_ids": "test.*"}, "limits.api.payload_ids"),
        (10, "limits.api"),
    ],
)
def test_a_bad_configured_limit_is_refused_by_its_key(table, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        Kernel(config={"limits": {"api": table}})


@pytest.mark.parametrize(
    ("limit", "cause"),
    [("apj", "limit 'apj'.*api"), (Rate("api", 2), "two meanings"), (Concurrency("api", 1), "two meanings")],
)
async def test_an_unknown_name_or_a_second_meaning_is_refused_at_start_up(queues, limit, cause):
    handlers = Probe().handler(Step), Probe().handler(Other, limits=[limit])
    with pytest.raises((ValueError, QueueClosed), match=cause):
        async with queues(*handlers, config={"limits": {"api": {"rate": 1}}}) as (queue,):
            queue.resume()  # a worker that is entered paused starts only now
            await asyncio.wait_for(queue.wait_closed(), PATIENCE)
