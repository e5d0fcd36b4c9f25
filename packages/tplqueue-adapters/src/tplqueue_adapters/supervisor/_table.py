"""A process's running jobs and signs of life, in a file that it maps and its supervisor reads.

Neither waits for the other, and what was running can be read after the process has died. Times are by the monotonic
clock, which all of a machine's processes share.
"""

import enum
import math
import mmap
import os
import struct
import tempfile
import time

import attrs


class Field(enum.IntEnum):
    """The numbers at the head of the file. Each is 0 until it is first written."""

    THREADS_RAN = 0
    """When a thread last got the GIL."""
    LOOP_RAN = 1
    LOOP_SETTLED = 2
    """The loop has had several turns since this time, so it has dealt with whatever was due by then."""
    BLOCKER = 3
    """The place of the job that blocks the loop, if one is known to."""
    STARTED = 4
    """How many attempts have started."""
    RETIRING = 5
    SIGNALLED = 6
    """When the process itself was told to stop."""


_NUMBER = struct.Struct("d")
_HEAD = struct.Struct(f"{len(Field)}d")
# When it was called off, its start, timeout, queue, id and name. Whether the record is in use is written last.
_RECORD = struct.Struct("dddI64s400s?3x")
_TIMING = struct.Struct("dd")
_IN_USE = _RECORD.size - 4
_FIRST_SIZE = _HEAD.size + 16 * _RECORD.size


@attrs.frozen
class RunningJob:
    place: int
    called_off_at: float
    started_at: float
    timeout: float
    queue: int
    """Its queue's place among those of the process."""
    id: str
    name: str

    @property
    def due_at(self) -> float:
        """When it was to stop."""
        return min(self.started_at + self.timeout, self.called_off_at)

    @property
    def times_out(self) -> bool:
        """Whether that is because of its timeout, and not of a cancel."""
        return self.started_at + self.timeout <= self.called_off_at


def new_file() -> int:
    """Return the descriptor of an empty table."""
    if hasattr(os, "memfd_create"):  # not every build for Linux has it
        descriptor = os.memfd_create("tplqueue-jobs")  # a container may have no folder to write in
    else:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    os.ftruncate(descriptor, _FIRST_SIZE)
    return descriptor


def read(descriptor: int) -> tuple[tuple[float, ...], list[RunningJob]]:
    """Return the head and the running jobs. A record that changes meanwhile may be half written, and is left out."""
    size = os.fstat(descriptor).st_size
    data, again = os.pread(descriptor, size, 0), os.pread(descriptor, size, 0)
    jobs = []
    for place in range(_HEAD.size, size, _RECORD.size):
        if data[place + _IN_USE] and data[place : place + _RECORD.size] == again[place : place + _RECORD.size]:
            called_off_at, started_at, timeout, queue, job_id, name, _ = _RECORD.unpack_from(data, place)
            jobs.append(RunningJob(place, called_off_at, started_at, timeout, queue, _text(job_id), _text(name)))
    return _HEAD.unpack_from(again), jobs


def _text(padded: bytes) -> str:
    return padded.rstrip(b"\0").decode(errors="ignore")  # a long name may be cut inside a character


class Table:
    """The writer's side. Without a descriptor, nobody else can read it."""

    def __init__(self, descriptor: int = -1) -> None:
        self._descriptor = descriptor
        self._memory = mmap.mmap(descriptor, _FIRST_SIZE)
        self._free = list(range(_HEAD.size, _FIRST_SIZE, _RECORD.size))

    def set(self, field: Field, value: float) -> None:
        place = field * _NUMBER.size
        self._memory[place : place + _NUMBER.size] = _NUMBER.pack(value)  # `pack_into` would first write a 0

    def add(self, queue: int, job_id: str, name: str, timeout: float | None) -> int:
        """Write a job that starts now, and return its place."""
        place = self._free.pop() if self._free else self._grow()
        texts = job_id.encode(), name.encode(errors="replace")
        _RECORD.pack_into(self._memory, place, math.inf, time.monotonic(), timeout or math.inf, queue, *texts, True)
        return place

    def retime(self, place: int, timeout: float | None) -> None:
        """Have a job's timeout count from now."""
        start = place + _NUMBER.size
        self._memory[start : start + _TIMING.size] = _TIMING.pack(time.monotonic(), timeout or math.inf)

    def call_off(self, place: int) -> None:
        self._memory[place : place + _NUMBER.size] = _NUMBER.pack(time.monotonic())

    def remove(self, place: int) -> None:
        self._memory[place + _IN_USE] = 0
        self._free.append(place)

    def _grow(self) -> int:
        old = len(self._memory)
        new = 2 * old - _HEAD.size
        if self._descriptor >= 0:
            os.ftruncate(self._descriptor, new)
        self._memory = mmap.mmap(self._descriptor, new)
        self._free += range(old, new, _RECORD.size)
        return self._free.pop()
