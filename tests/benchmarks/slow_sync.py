"""Run a function in a process whose every sync takes 2 ms."""

import ctypes
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from .checks import WrongWork
from .harness import GaveUp

SECONDS = 0.002


def is_possible():
    return sys.platform == "linux" and shutil.which("cc") is not None


def with_slow_syncs(seconds, work, *arguments):
    """Like `children.within`, for work that returns a number."""
    here = Path(__file__)
    with tempfile.TemporaryDirectory() as folder:
        shim = Path(folder, "slow_sync.so")
        options = ["-shared", "-fPIC", f"-DSYNC_NANOSECONDS={round(SECONDS * 1e9)}"]
        subprocess.run(["cc", *options, "-o", shim, here.with_suffix(".c"), "-ldl"], check=True)
        try:
            printed = subprocess.check_output(
                [sys.executable, "-m", __name__],
                input=pickle.dumps((work, arguments)),
                cwd=here.parents[2],
                env=os.environ | {"LD_PRELOAD": str(shim)},
                timeout=seconds,
            )
        except subprocess.TimeoutExpired:
            raise GaveUp(seconds) from None
    return float(printed)


if __name__ == "__main__":
    work, arguments = pickle.load(sys.stdin.buffer)
    print(work(*arguments))
    if not ctypes.c_long.in_dll(ctypes.CDLL(None), "slowed_syncs").value:
        raise WrongWork("no sync went through the shim")
