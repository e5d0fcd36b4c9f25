"""What a backup does to a SQLite store's files, done again and again from inside a process that uses the store."""

import contextlib
import shutil
import sqlite3
import tempfile
from pathlib import Path

from tplqueue_adapters.caches.sqlite import SqliteCache


def _files(path):
    return list(path.parent.glob(f"{path.name}*"))


def read_files(path):
    for file in _files(path):
        with contextlib.suppress(FileNotFoundError):
            file.read_bytes()


def copy_files(path):
    with tempfile.TemporaryDirectory() as folder:
        for file in _files(path):
            with contextlib.suppress(FileNotFoundError):
                shutil.copy(file, folder)


def query(path):
    """Open the store with the standard library's SQLite, which knows nothing of APSW's."""
    with contextlib.closing(sqlite3.connect(path, timeout=60)) as connection:
        return connection.execute("SELECT count(*) FROM jobs").fetchone()[0]


WAYS = (read_files, copy_files, query)


def store_path(url):
    """Return the file that a cache's URL names, or None if it is not SQLite's."""
    return SqliteCache.from_url(url).path if url.startswith("sqlite") else None


class Backups:
    """Takes each way in turn, and notes it in the journal. As a load, it runs in the producers' process."""

    pause = 0.1

    def __init__(self, path: Path, journal, who):
        self._path = path
        self._journal = journal
        self._who = who
        self._turn = 0

    def begin(self):
        self.feed()

    def feed(self):
        self._turn += 1
        way = WAYS[self._turn % len(WAYS)]
        # Another thread's backup may drop the locks of the standard library's SQLite, whose read can then fail.
        with contextlib.suppress(sqlite3.DatabaseError):
            way(self._path)
            self._journal.note(f"backup in a {self._who}", way.__name__)


def damage(path):
    """Return what SQLite finds wrong with the store."""
    with contextlib.closing(sqlite3.connect(path, timeout=60)) as connection:
        try:
            found = [line for (line,) in connection.execute("PRAGMA integrity_check") if line != "ok"]
        except sqlite3.DatabaseError as error:
            found = [error]
    return [f"the store is damaged: {line}" for line in found]
