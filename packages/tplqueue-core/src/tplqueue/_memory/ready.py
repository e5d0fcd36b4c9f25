"""The order in which ready jobs start."""

import heapq
from collections import deque

from tplqueue._graph.node import Node

# The lowest rank starts first. One integer compares faster than a tuple of priority, run and job.
RANKS_A_RUN = 2**32
RANKS_A_PRIORITY = 2**96


class ReadySet:
    """Jobs that lack only a slot, by rank. Most belong at one end, and never touch the heap."""

    def __init__(self) -> None:
        self._in_order: deque[Node] = deque()
        self._heap: list[tuple[int, Node]] = []
        self._ended = 0

    def __len__(self) -> int:
        return len(self._in_order) + len(self._heap) - self._ended

    def push(self, job: Node) -> None:
        """Add a job."""
        in_order = self._in_order
        if not in_order or job.rank > in_order[-1].rank:
            in_order.append(job)
        elif job.rank < in_order[0].rank:  # as the next job of a chain does
            in_order.appendleft(job)
        else:
            heapq.heappush(self._heap, (job.rank, job))

    def pop(self) -> Node | None:
        """Remove and return the job that is to start next."""
        in_order, heap = self._in_order, self._heap
        while True:
            if heap and (not in_order or heap[0][0] < in_order[0].rank):
                job = heapq.heappop(heap)[1]
            elif in_order:
                job = in_order.popleft()
            else:
                return None
            if job.finished_at is None:
                return job
            self._ended -= 1

    def peek(self) -> Node | None:
        """Return the job that is to start next, and leave it there."""
        if (job := self.pop()) is not None:
            self._in_order.appendleft(job)
        return job

    def discard(self, job: Node) -> None:
        """Note that a job in the set was cancelled. Such jobs are swept out once they are half of it."""
        self._ended += 1
        if self._ended > len(self):
            self._in_order = deque(job for job in self._in_order if job.finished_at is None)
            self._heap = sorted(entry for entry in self._heap if entry[1].finished_at is None)
            self._ended = 0
