"""Jobs that wait, in a worker's slots, and how full they keep them."""

import asyncio
import time

from .checks import WrongWork, each_ran_once

JOB_SECONDS = 0.02


class Slots:
    def __init__(self, count):
        self.count = count
        self.ran = []
        self._spans = []
        self._busy = self._most_busy = 0

    async def job(self, index):
        self._busy += 1
        self._most_busy = max(self._most_busy, self._busy)
        start = time.perf_counter()
        await asyncio.sleep(JOB_SECONDS)
        self._spans.append((start, time.perf_counter()))
        self._busy -= 1
        self.ran.append(index)

    def share_in_jobs(self, jobs):
        """Of the slots' time, from the first job's start to the last one's end."""
        each_ran_once(self.ran, jobs)
        if self._most_busy > self.count:
            raise WrongWork(f"{self._most_busy} jobs ran at once in {self.count} slots")
        starts, ends = zip(*self._spans, strict=True)
        return sum(end - start for start, end in self._spans) / (self.count * (max(ends) - min(starts)))
