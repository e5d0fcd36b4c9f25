"""Keeping forks and calls into SQLite apart.

A mutex that SQLite holds in another thread at a fork stays locked in the child. So a fork waits for the calls under
way, but not for a transaction to end, nor for a call that is waiting for the store's lock.
"""

import os
import threading
import time

_inside: dict[object, int] = {}
_forking: set[int] = set()


def enter(caller: object) -> None:
    """Note that a call begins, once no other thread is forking."""
    _inside[caller] = thread = threading.get_ident()
    while _forking and thread not in _forking:
        del _inside[caller]
        time.sleep(0.001)
        _inside[caller] = thread


def leave(caller: object) -> None:
    """Note that a call has ended, or sleeps."""
    _inside.pop(caller, None)


def _before_fork() -> None:
    _forking.add(threading.get_ident())
    while set(_inside.copy().values()) - _forking:
        time.sleep(0.0002)


def _in_child() -> None:
    _forking.clear()
    _inside.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=lambda: _forking.discard(threading.get_ident()), after_in_child=_in_child
    )
