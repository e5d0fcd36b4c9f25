"""Ending a process with all that it has started, and reaping orphans. As a script, it ends those with a mark."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Collection, Iterator

import psutil

from tplqueue_adapters._processes import has_ended

MARK = "TPLQUEUE_PROCESS"
"""An environment variable that differs for each worker process. Its descendants keep it even as orphans."""
_PATIENCE = 0.5


def kill_family(mark: str, root: psutil.Process | None = None) -> None:
    """Kill `root`, the processes whose marks start with `mark`, and their descendants.

    Each is stopped first, so that it starts no more.
    """
    family: set[psutil.Process] = set()
    found = {root} if root else _relatives(mark, family)
    while found:
        for process in found:
            with contextlib.suppress(psutil.Error):
                process.suspend()
        family |= found
        found = _relatives(mark, family)
    for process in family:
        with contextlib.suppress(psutil.Error):
            process.kill()
    deadline = time.monotonic() + _PATIENCE
    while not all(map(has_ended, family)) and time.monotonic() < deadline:
        time.sleep(0.002)


def _relatives(mark: str, family: Collection[psutil.Process]) -> set[psutil.Process]:
    pids, found, born = {process.pid for process in family}, set(), psutil.Process().create_time()
    for pid in set(psutil.pids()) - pids:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            if process.create_time() < born or "multiprocessing.resource_tracker" in " ".join(process.cmdline()):
                continue  # the tracker ends by itself, once it has freed what the others leave
            if process.ppid() in pids or process.environ().get(MARK, "").startswith(mark):
                found.add(process)
    return found


@contextlib.contextmanager
def guarding(mark: str) -> Iterator[None]:
    """Have `kill_family(mark)` called if this process is killed inside the block.

    The guard is a shell, to save memory. It waits for its standard input to close, and only then starts Python.
    """
    if os.getpid() == 1 or not os.access("/bin/sh", os.X_OK):  # a container's processes all end with its first
        yield
        return
    script = "trap '' INT TERM; read _; exec \"$@\""
    with subprocess.Popen(
        ["/bin/sh", "-c", script, "tplqueue-guard", sys.executable, "-P", __file__, mark],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        start_new_session=True,
    ) as guard:
        try:
            yield
        finally:
            guard.kill()


def reap_orphans(own: Collection[int]) -> None:
    """As a container's first process, collect the ended children that are not in `own`."""
    with contextlib.suppress(ChildProcessError):
        while os.getpid() == 1 and (ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)):
            if ended.si_pid in own:
                return
            os.waitpid(ended.si_pid, 0)


if __name__ == "__main__":
    kill_family(sys.argv[1])
