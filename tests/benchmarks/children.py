"""Other processes, none of which inherits a connection or a grown heap from this one."""

import contextlib
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from .harness import PATIENCE, Contender, GaveUp

# Imported once, or each child would take a second to start.
PRELOADED = [
    f"{__package__}.registry",
    *(f"tplqueue_adapters.{name}" for name in ("caches.sqlite", "caches.postgres", "serializers._json")),
]


def context():
    forkserver = multiprocessing.get_context("forkserver")
    forkserver.set_forkserver_preload(PRELOADED)
    return forkserver


def in_fresh_process(contender: Contender) -> float:
    with ProcessPoolExecutor(1, context()) as pool:
        return pool.submit(contender).result()


@contextlib.contextmanager
def child(target, *arguments, patience=PATIENCE):
    """Run `target(pipe, *arguments)`, and yield the pipe's other end. The child is to return by the block's end."""
    pipe, far_end = context().Pipe()
    process = context().Process(target=target, args=(far_end, *arguments), daemon=True)
    with pipe:
        with far_end:
            process.start()
        try:
            yield pipe
            process.join(patience)
        finally:
            process.kill()
            process.join()


def running(target, *arguments):
    """A `child` that is killed at the block's end."""
    return child(target, *arguments, patience=0)


def answer(pipe, seconds=PATIENCE):
    if not pipe.poll(seconds):
        raise GaveUp(seconds)
    return pipe.recv()


def _send_result(pipe, work, *arguments):
    pipe.send(work(*arguments))


def within(seconds, work, *arguments):
    """Return `work(*arguments)` from a fresh process, which is killed if it takes longer than `seconds`."""
    with running(_send_result, work, *arguments) as pipe:
        return answer(pipe, seconds)
