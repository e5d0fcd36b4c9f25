"""How many jobs a limit is said to hold back."""

import pytest

from tests.core.helpers import Gate
from tests.stored.flow.test_groups_and_limits import Probe
from tests.stored.helpers import Step, eventually, worker_on
from tplqueue import Concurrency


@pytest.mark.parametrize("full", ["a", None])
async def test_only_the_jobs_of_a_full_group_count_as_waiting_for_its_limit(cache_url, client, full):
    probe = Probe()
    probe.gates["held"] = gate = Gate()
    *_, last = client.enqueue_many([Step("held")] * 3, group=full)
    async with worker_on(cache_url, probe.handler(limits=[Concurrency("one", 1, per_group=True)]), slots=2):
        await eventually(lambda: gate.calls and client.jobs(last)[0].waits_for == "limit")
        client.enqueue(Step("held"), group="b")
        await eventually(lambda: gate.calls == 2)
        client.enqueue_many([Step("lacks a slot")] * 5, group="c")
        assert client.statistics().limits[0].waiting == 2
        client.pause()
        assert client.statistics().limits[0].waiting == 0
