"""Finding the processes that have outlived their worker."""

import contextlib
import os

import psutil

from tests.drills.jobs import STARTED_BY
from tests.system.fleet import is_alive, wait_until

_PATIENCE = 20


def survivors(find, patience=_PATIENCE):
    """Wait for the processes whose ids `find()` gives to end, and return those that do not."""
    with contextlib.suppress(TimeoutError):
        wait_until(lambda: not any(map(is_alive, find())), patience)
    return list(filter(is_alive, find()))


def _members(group):
    """Return the live processes of a group, each with the id of the process whose job started it, or 0."""
    members = {}
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            if os.getpgid(pid) == group and is_alive(pid):
                members[pid] = int(psutil.Process(pid).environ().get(STARTED_BY, 0))
    return members


def end_orphans(group, buried=None, patience=_PATIENCE):
    """Kill what is left in the process group of a supervisor that has ended, and return what should not have been.

    One that was killed could end the subprocesses of jobs only for the processes that it had `buried` by then.
    """

    def find():
        return [pid for pid, parent in _members(group).items() if buried is None or not parent or parent in buried]

    orphans = survivors(find, patience)
    for pid in _members(group):
        with contextlib.suppress(psutil.NoSuchProcess):
            psutil.Process(pid).kill()
    return [f"process {pid} was left behind by the worker {group}" for pid in orphans]
