"""Ids, and the lock under which a job gets its id and its owner."""

import os
import random
import struct
import threading
from time import time_ns

from tplqueue.contracts.values import label

OWNERSHIP = threading.RLock()
"""Graphs on different threads can share jobs, so no one queue's lock could guard who owns them."""

# Not uuid4: it costs as much as the rest of a job, and time-ordered ids keep a store's indexes compact.
# Not the shared generator: a program that seeds it would repeat its ids.
_random = random.Random()
_pack = struct.Struct(">QQ").pack


def new_id() -> str:
    """Return 32 hex digits: the time in nanoseconds, then 64 random bits. Unique, but no secret."""
    return _pack(time_ns(), _random.getrandbits(64)).hex()


class QueueIdentity:
    """Stands for one queue or client. Two of them may have been given the same `id`, and are still told apart."""

    def __init__(self, given: str | None = None) -> None:
        self.id = new_id() if given is None else label(given, "a queue's id")


def _start_child() -> None:
    _random.seed()
    OWNERSHIP.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=OWNERSHIP.acquire, after_in_parent=OWNERSHIP.release, after_in_child=_start_child)
