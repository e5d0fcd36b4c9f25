"""Finding the processes that have outlived their worker."""

import contextlib
import os

import psutil

from tests.system.fleet import is_alive, wait_until

_PATIENCE = 20


def survivors(find, patience=_PATIENCE):
    """Wait for the processes whose ids `find()` gives to end, and return those that do not."""
    with contextlib.suppress(TimeoutError):
        wait_until(lambda: not any(map(is_alive, find())), patience)
    return list(filter(is_alive, find()))


def _members(group):
    members = []
    for pid in psutil.pids():
        with contextlib.suppress(OSError):
            members += [pid] if os.getpgid(pid) == group else []
    return members


def end_orphans(group, patience=_PATIENCE):
    """Kill what is left in the process group of a supervisor that has ended, and return a violation for each."""
    orphans = survivors(lambda: _members(group), patience)
    for pid in orphans:
        with contextlib.suppress(psutil.NoSuchProcess):
            psutil.Process(pid).kill()
    return [f"process {pid} was left behind by the worker {group}" for pid in orphans]
