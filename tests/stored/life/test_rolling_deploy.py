"""An old worker meets a field that a new producer has added."""

from typing import ClassVar

import attrs
import pytest

from tests.stored.helpers import eventually, worker_on
from tplqueue import JobStatus, handler


@attrs.frozen
class Fax:
    number: str


def version(**added):
    address = attrs.make_class("Address", {"town": attrs.field(type=str), **added}, frozen=True)

    @attrs.frozen
    class Mail:
        payload_id: ClassVar[str] = "test.mail/v1"

        to: address | None = None
        either: address | Fax | None = None

    @handler
    def send(payload: Mail):
        return len(added)

    return Mail, address, send


_, _, old_handler = version()
Mail, Address, new_handler = version(street=attrs.field(type=str, default=""))


@pytest.mark.parametrize("field", ["to", "either"])
async def test_a_job_waits_uncharged_for_a_worker_that_can_read_it(cache_url, client, field):
    run_id = client.enqueue(Mail(**{field: Address("Leeds", "High Street")}))
    async with worker_on(cache_url, old_handler):
        await eventually(lambda: client.jobs(run_id)[0].waits_for == "unknown field")
    (waiting,) = client.jobs(run_id)
    assert waiting.attempts == 0
    assert "street" in str(waiting.error)
    async with worker_on(cache_url, new_handler) as queue:
        await queue.join()
    assert client.result(run_id) == 1
    assert client.jobs(run_id)[0].attempts == 1


async def test_it_is_a_dead_letter_only_after_fifteen_minutes(line, client):
    run_id, cache = client.enqueue(Mail(Address("Leeds", "High Street"))), line()
    async with worker_on(cache, old_handler):
        await eventually(lambda: client.jobs(run_id)[0].status is JobStatus.SNOOZED)
        commits, cache.ahead = cache.commits, 14 * 60
        await eventually(lambda: cache.commits > commits + 1 and client.jobs(run_id)[0].status is JobStatus.SNOOZED)
        cache.ahead = 15 * 60 + 20
        await eventually(lambda: client.info(run_id).status is JobStatus.FAILED)
    assert "street" in str(client.jobs(run_id)[0].error)
