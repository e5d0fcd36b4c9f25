"""What is read from the annotations of handlers and factories."""

import functools
import sys
import types
from collections.abc import Awaitable, Coroutine
from decimal import Decimal
from typing import Any

import pytest

from tests.core.payloads import Database, Say, kernel_of
from tplqueue import DataJob, Handler, Job, JobRoot, PluginError


@pytest.mark.parametrize(
    ("annotation", "returns"),
    [
        (Decimal, Decimal),
        ("list[Decimal]", list[Decimal]),
        (None, type(None)),
        ("NotImportedHere", Any),
        (Awaitable[Decimal], Decimal),
        (Coroutine[Any, Any, Decimal | DataJob], Decimal),
        (Awaitable, Any),
        (Decimal | DataJob[int] | None, Decimal | None),
        (Job[int] | DataJob, Any),
    ],
)
def test_a_handler_returns_what_its_annotation_says(annotation, returns):
    def fn(payload: Say) -> annotation: ...

    assert Handler.of(fn).returns == Handler.of(functools.partial(fn)).returns == returns


def test_a_handler_with_no_return_annotation_returns_anything():
    assert Handler.of(lambda payload: None).returns is Any


SOURCE = """
from typing import TYPE_CHECKING
from tests.core.payloads import Database, Say
from tplqueue import NoRetry, handler, hookimpl

if TYPE_CHECKING:
    from elsewhere import Missing

@handler
def say(payload: Say, db: Database) -> list[Missing]: ...

def vague(payload: Say, service: Missing): ...

def make(when: Missing, db: Database) -> Missing:
    return when, db.url

def alarm(seen: Missing, inputs=()):
    seen.extend(inputs)

def policy(tries: int, clock: Missing = None) -> Missing:
    return NoRetry()

@hookimpl
def tplqueue_retry_policies() -> Missing:
    return {"mine": policy}

@hookimpl
def tplqueue_schedulers(kernel: Missing):
    return []
"""
LAZY = pytest.param("", marks=pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are lazy from 3.14"))


@pytest.mark.parametrize("header", ["from __future__ import annotations", LAZY])
def test_a_type_that_only_type_checkers_import_matters_only_where_it_is_needed(header):
    app = types.ModuleType("app")
    exec(header + SOURCE, vars(app))
    kernel = kernel_of(app, config={"retry_policies": {"named": {"kind": "mine", "tries": 1}}})
    kernel.provide(Database, Database("here"))
    assert Handler.of(kernel.handlers()["say/v1"]).returns is Any
    assert kernel.bind(app.make)("now") == ("now", "here")
    with pytest.raises(PluginError, match=r"vague.*Missing"):
        kernel_of(app.vague)


@pytest.mark.parametrize("header", ["from __future__ import annotations", LAZY])
async def test_a_follow_up_that_names_such_a_type_still_gets_its_failure(header, queue):
    app, seen = types.ModuleType("app"), []
    exec(header + SOURCE, vars(app))
    await queue.enqueue(JobRoot(int, "two", name="parse", on_failure=Job(app.alarm, seen)))
    await queue.join()
    assert [failure.name for failure in seen] == ["parse"]
