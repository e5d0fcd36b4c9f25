import contextlib
from typing import ClassVar

import apsw
import attrs

from tplqueue import Client


@attrs.frozen
class Note:
    payload_id: ClassVar[str] = "note/v1"
    text: str = ""


def client_at(path, **options):
    return Client(f"sqlite:///{path}", **options)


def make_store(path, runs=1):
    with client_at(path) as client:
        return client.enqueue_many(Note(str(n)) for n in range(runs))


def connected(path):
    return contextlib.closing(apsw.Connection(str(path)))


def sound_runs(path):
    """Return the ids of a store's runs, once SQLite has found it undamaged and each has its payload."""
    with connected(path) as connection:
        assert connection.pragma("integrity_check") == "ok"
        runs, payloads = (
            sorted(run_id for (run_id,) in connection.execute(f"SELECT run_id FROM {rows}"))
            for rows in ("jobs", "blobs UNION ALL SELECT run_id FROM jobs WHERE payload IS NOT NULL")
        )
    assert runs == payloads
    return runs


def contents(folder):
    """Return each file's bytes, but for the shared memory, which holds nothing and which any reader changes."""
    return {path.name: path.read_bytes() for path in folder.iterdir() if not path.name.endswith("-shm")}


@contextlib.contextmanager
def on_connect(hook):
    apsw.connection_hooks.append(hook)
    try:
        yield
    finally:
        apsw.connection_hooks.remove(hook)
