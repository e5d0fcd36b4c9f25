"""What the supervisor and the process pool both need to know about processes."""

import contextlib
import math
import os
import signal
from pathlib import Path

import psutil


def cores() -> int:
    """Count the cores that this process may use."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):  # a container's quota, which is "max" if it has none
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text(encoding="ascii").split())
        count = min(count, math.ceil(quota / period))
    return count


def has_ended(process: psutil.Process) -> bool:
    try:
        return bool(process.status() == psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return True


def resident_memory(process: psutil.Process) -> int:
    """Return its bytes, or 0 if it has ended."""
    try:
        return process.memory_info().rss
    except psutil.Error:
        return 0


def describe_exit(status: int | None) -> str:
    """Say how a process ended. A negative status is the number of a signal."""
    if status is None or status >= 0:
        return f"exited with status {status}"
    name = next((each.name for each in signal.Signals if each == -status), f"signal {-status}")
    return f"was killed by {name}"
