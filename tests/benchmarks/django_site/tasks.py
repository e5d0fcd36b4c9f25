import mmap
import os
import time
from pathlib import Path

try:
    from django.tasks import task
except ImportError:
    from django_tasks import task

with Path(os.environ["BENCHMARK_STARTS"]).open("r+b") as _file:
    starts = memoryview(mmap.mmap(_file.fileno(), 0)).cast("d")
    """For each job, how often it has started and when."""


@task
def noop(index):
    starts[2 * index] += 1
    starts[2 * index + 1] = time.monotonic()
