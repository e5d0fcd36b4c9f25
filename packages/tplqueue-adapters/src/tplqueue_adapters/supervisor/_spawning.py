"""Starting a fresh interpreter that cannot outlive this one.

Not multiprocessing: it would import the main script again, which may be any program's, and start a helper process.
"""

import ctypes
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence

from tplqueue_adapters.supervisor._channel import Channel
from tplqueue_adapters.supervisor._signals import STOP_SIGNALS

_PR_SET_PDEATHSIG = 1
_PROGRAM = (
    "import os, sys; sys.path[:] = os.environ.pop('TPLQUEUE_PATH').split(os.pathsep); "
    f"from {__name__} import main; main()"
)


def spawn(
    entry: Callable[[Channel], None], environment: Mapping[str, str], descriptors: Sequence[int] = ()
) -> tuple[subprocess.Popen[bytes], Channel]:
    """Start a process that calls `entry`. Call this on a thread that lasts, since Linux kills it when that one ends."""
    ours, theirs = socket.socketpair()
    flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    flags += ["-u"] if getattr(sys.__stdout__, "write_through", False) else []
    # It inherits the mask, so an early Ctrl-C waits and makes no traceback.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        with theirs:
            process = subprocess.Popen(
                [sys.executable, *flags, "-c", _PROGRAM, str(os.getpid()), str(theirs.fileno())],
                env={**environment, "TPLQUEUE_PATH": os.pathsep.join(map(str, sys.path))},
                pass_fds=[theirs.fileno(), *descriptors],
            )
    except OSError:
        ours.close()
        raise
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    ours.setblocking(True)
    channel = Channel(ours)
    channel.send((sys.argv, entry))
    return process, channel


def main() -> None:
    """Run in the new process, with the stop signals still blocked."""
    parent, descriptor = map(int, sys.argv[1:])
    if sys.platform == "linux":  # the kernel needs no GIL
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    threading.Thread(target=_follow, args=[parent], name="tplqueue-parent", daemon=True).start()
    os.set_inheritable(descriptor, False)
    with socket.socket(fileno=descriptor) as end:
        channel = Channel(end)
        sys.argv[:], entry = channel.receive()
        entry(channel)


def _follow(parent: int) -> None:
    """For other systems, for a parent that has died already, and for a change of user, at which Linux forgets."""
    while os.getppid() == parent:
        time.sleep(1)
    os.kill(os.getpid(), signal.SIGKILL)
