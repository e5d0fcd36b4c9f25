"""Events between the threads that emit them and the one that delivers them."""

from collections.abc import Iterator
from itertools import repeat
from operator import length_hint
from typing import Any

from tplqueue._observe.events import JobEvent

WIDTH = len(JobEvent._fields)


class EventBuffer:
    """Holds events' fields end to end, since an object for each would keep the garbage collector busy.

    Any thread adds an event by extending `fields` in one step. The buffer is full when that list is `end` long.
    """

    def __init__(self, most: int) -> None:
        self.fields: list[Any] = []
        self.end = self._room = most * WIDTH
        self._start = 0
        self._unread: Iterator[Any] = iter(())

    def __len__(self) -> int:
        return (len(self.fields) - self._start + length_hint(self._unread)) // WIDTH

    def take(self, most: int) -> Iterator[Any]:
        """Return the first events. Each leaves the count as it is read, and their room comes free at `tidy`."""
        taken = self.fields[self._start : self._start + most * WIDTH]
        self._start, self._unread = self._start + len(taken), iter(taken)
        # What a named tuple's own constructor calls, in half the time.
        return map(tuple.__new__, repeat(JobEvent), zip(*[self._unread] * WIDTH, strict=True))

    def tidy(self) -> None:
        """Free the room of the events that were taken."""
        if 2 * self._start >= len(self.fields):  # not each time, since it moves all the rest
            start, self._start = self._start, 0
            del self.fields[:start]
        self.end = self._start + self._room
