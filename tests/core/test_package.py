"""The names at the top of the package."""

import subprocess
import sys

import pytest

import tplqueue


def test_every_public_name_is_there_and_listed():
    assert [name for name in tplqueue.__all__ if not hasattr(tplqueue, name)] == []
    assert set(tplqueue.__all__) <= set(dir(tplqueue))
    with pytest.raises(AttributeError, match="'tplqueue' has no attribute 'Store'"):
        tplqueue.Store  # noqa: B018


@pytest.mark.parametrize(("name", "unneeded"), [("ParallelQueue", "_ledger"), ("Client", "_worker")])
def test_a_name_loads_only_what_it_needs(name, unneeded):
    code = f"import sys; from tplqueue import {name}; print('tplqueue.{unneeded}' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
