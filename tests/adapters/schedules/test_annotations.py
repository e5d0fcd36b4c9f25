"""A schedule does not depend on the annotations of its `make`."""

import sys

import pytest

from tplqueue_adapters.schedules import Cron, Schedule

SOURCE = """
def make(occasion: Missing) -> Missing: ...

def needs_more(occasion: Missing, other: Missing): ...
"""
LAZY = pytest.param("", marks=pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are lazy from 3.14"))


@pytest.mark.parametrize("header", ["from __future__ import annotations", LAZY])
def test_make_may_name_a_type_that_only_type_checkers_import(header):
    app = {}
    exec(header + SOURCE, app)
    assert Schedule("report", Cron("@daily"), app["make"]).make is app["make"]
    with pytest.raises(TypeError, match="one argument"):
        Schedule("report", Cron("@daily"), app["needs_more"])
