"""Sharing the interpreter with a busy event loop."""

from time import sleep


def make_way() -> None:
    """Let a thread that waits for the GIL have it.

    A busy loop lets go of it at every turn, too briefly for another thread to take it but often enough that Python
    never steps in. That thread can then wait for as long as the loop is busy.
    """
    sleep(0.00001)
