"""Telling whether a store of our format has all that this version needs. It may have more."""

import zlib
from collections.abc import Collection

from tplqueue import CacheError
from tplqueue_adapters.caches._sql.schema import COLUMNS, FORMAT, INDEXES, column, definition


class Shape:
    """A fingerprint of each column of `jobs` and each index, and of the `others` that one database needs."""

    def __init__(self, **others: str) -> None:
        parts = {column(name): definition(name) for name in COLUMNS} | INDEXES | others
        self._prints = {name: f"{name}:{zlib.crc32(''.join(sql.split()).encode()):08x}" for name, sql in parts.items()}
        self.text = " ".join(self._prints.values())
        """What a store keeps."""

    def check(self, stored: str, present: Collection[str], where: str) -> None:
        """Refuse a store unless each part is in its `stored` shape, and among the names `present` in its catalog."""
        prints = set(stored.split())
        if lacking := [name for name, ours in self._prints.items() if ours not in prints or name not in present]:
            raise CacheError(
                f"{where} has an interim shape of format {FORMAT}, in which these are missing or different: "
                f"{', '.join(lacking)}. It is untouched. Finish its jobs with the tplqueue that made it and start a "
                "new store, or restore a backup"
            )
