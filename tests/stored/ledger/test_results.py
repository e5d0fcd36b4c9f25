"""Results that are stored by their handler's return annotation."""

import enum
from datetime import date
from typing import ClassVar

import attrs
import pytest
from django.utils.safestring import SafeString

from tests.stored.helpers import Orphan, ended, worker_on
from tplqueue import Client, DataJob, DataJobRoot, JobFailed, Kernel


@attrs.frozen
class Asset:
    made: date


class Colour(enum.StrEnum):
    RED = "red"


@attrs.frozen
class Collect:
    payload_id: ClassVar[str] = "test.collect/v1"


ASSET = Asset(date(2026, 1, 2))


def returning(kind, value):
    async def make(payload: Orphan) -> kind:
        return value

    return make


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (Asset, ASSET),
        (list[Asset], [ASSET]),
        (Asset | DataJob, ASSET),
        (Colour, Colour.RED),
        (tuple[int, str], (1, "a")),
    ],
)
async def test_a_result_comes_back_as_its_handlers_annotation_says(cache_url, kind, value):
    make = returning(kind, value)
    async with worker_on(cache_url, make) as queue:
        run = await queue.enqueue(Orphan())
        result = await ended(run)
    with Client(cache_url, kernel=Kernel([make])) as client:
        assert [(type(each), each) for each in (result, client.result(run.id))] == [(type(value), value)] * 2


@pytest.mark.parametrize(("kind", "value"), [(str, SafeString("a")), (Asset, {"wrong": 1}), (object, [1])])
async def test_what_is_plain_data_can_be_read_with_no_class_at_all(cache_url, client, kind, value):
    async with worker_on(cache_url, returning(kind, value)) as queue:
        await ended(run := await queue.enqueue(Orphan()))
    assert client.result(run.id) == value


async def test_a_reader_without_the_handler_gets_the_data_or_the_type_that_it_asks_for(cache_url, client):
    async def collect(payload: Collect, inputs: list[Asset]):
        return inputs == [ASSET]

    alone, joined = client.enqueue_many([Orphan(), DataJobRoot(Collect()).after(DataJob(Orphan()))])
    async with worker_on(cache_url, returning(Asset, ASSET)), worker_on(cache_url, collect) as queue:
        assert await ended(await queue.get(joined)) is True
        await queue.join()
    assert client.result(alone) == {"made": "2026-01-02"}


async def test_a_result_that_fits_neither_its_annotation_nor_plain_data_fails_its_job(cache_url):
    async with worker_on(cache_url, returning(Asset, {date(2026, 1, 2)})) as queue:
        error = await ended(await queue.enqueue(Orphan()))
    assert type(error) is JobFailed and "Asset" in str(error)
