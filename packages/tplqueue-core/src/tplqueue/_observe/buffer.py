"""Events between the threads that emit them and the one that delivers them."""

from collections.abc import Iterator
from itertools import repeat
from operator import length_hint
from typing import Any

from tplqueue._observe.events import JobEvent
from tplqueue._observe.gil import make_way

WIDTH = len(JobEvent._fields) - 2  # all but the queue's id and name
_AHEAD = 4_096 * WIDTH


class EventBuffer:
    """Holds events' fields end to end, since an object for each would keep the garbage collector busy.

    Any thread adds an event by extending `fields` in one step. If that list is `mark` long, it asks `has_room` first.
    """

    def __init__(self, most: int, queue_id: str, queue: str) -> None:
        self.fields: list[Any] = []
        self._queue = (repeat(queue_id), repeat(queue))
        self._end = self._room = most * WIDTH
        self.mark = min(self._end, _AHEAD)
        self._start = 0
        self._unread: Iterator[Any] = iter(())

    def has_room(self) -> bool:
        """Whether another event fits. If so, the reader has fallen behind, and is first given a turn."""
        if len(self.fields) >= self._end:
            return False
        make_way()
        self.mark = min(self._end, len(self.fields) + _AHEAD)
        return True

    def __len__(self) -> int:
        return (len(self.fields) - self._start + length_hint(self._unread)) // WIDTH

    def take(self, most: int) -> Iterator[Any]:
        """Return the first events. Each leaves the count as it is read, and their room comes free at `tidy`."""
        taken = self.fields[self._start : self._start + most * WIDTH]
        self._start, self._unread = self._start + len(taken), iter(taken)
        fields = zip(*[self._unread] * 5, *self._queue, *[self._unread] * (WIDTH - 5), strict=False)
        return map(tuple.__new__, repeat(JobEvent), fields)  # what a named tuple's constructor calls, in half the time

    def clear(self) -> None:
        """Let go of every event, read or not."""
        self.fields.clear()
        self._start, self._unread = 0, iter(())

    def tidy(self) -> None:
        """Free the room of the events that were taken."""
        if 2 * self._start >= len(self.fields):  # not each time, since it moves all the rest
            start, self._start = self._start, 0
            del self.fields[:start]
        self._end = self._start + self._room
        self.mark = min(self._end, self._start + _AHEAD)
