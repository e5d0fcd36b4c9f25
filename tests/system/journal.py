"""An append-only record that processes share, and that owes nothing to the cache under test."""

import json
import os
import time
from pathlib import Path
from types import SimpleNamespace


class Journal:
    """Each entry is one `write` to the end of one file, so the file's order is the order in time."""

    def __init__(self, folder=Path()):
        self.path = folder / "journal.jsonl"

    def note(self, event, name, **details):
        entry = {"event": event, "name": name, "pid": os.getpid(), "time": time.time(), **details}
        with self.path.open("ab", buffering=0) as file:
            # A write that kill -9 tears is left on a line of its own.
            file.write(b"\n" + json.dumps(entry).encode() + b";")

    def entries(self, event=None, name=None):
        lines = self._read().splitlines()
        entries = (SimpleNamespace(**json.loads(line[:-1])) for line in lines if line.endswith(b"};"))
        return [entry for entry in entries if event in (None, entry.event) and name in (None, entry.name)]

    def names(self, event):
        return [entry.name for entry in self.entries(event)]

    def count(self, event, name):
        """Count entries without parsing them."""
        return self._read().count(json.dumps({"event": event, "name": name})[:-1].encode() + b",")

    def _read(self):
        return self.path.read_bytes() if self.path.exists() else b""
