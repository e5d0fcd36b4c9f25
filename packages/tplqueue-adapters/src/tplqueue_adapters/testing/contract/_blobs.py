"""Blobs are bytes, of any size up to the limit."""

import hashlib
import random

from tplqueue.contracts import BlobKey, Cache
from tplqueue_adapters.testing.contract._support import Topic, add, row


def _write(cache: Cache, blobs: dict[BlobKey, bytes]) -> None:
    with cache.transaction() as transaction:
        transaction.write(dict(blobs))


def _read(cache: Cache, *keys: BlobKey) -> dict[BlobKey, bytes]:
    with cache.transaction() as transaction:
        return transaction.read(keys)


def _digests(blobs: dict[BlobKey, bytes]) -> dict[BlobKey, str]:
    """Keep pytest from printing megabytes."""
    return {key: hashlib.sha256(data).hexdigest() for key, data in blobs.items()}


class Blobs(Topic):
    def test_any_bytes_come_back_as_bytes(self, store: Cache) -> None:
        values = [b"", b"\0", b"a\0b", b"", b"\xff\xfe", bytes(range(256)), "żółć".encode(), b"\\x00", b"1.10", b""]
        add(store, *(row("a", number) for number in range(len(values))))
        blobs: dict[BlobKey, bytes] = {("a", number, "payload"): data for number, data in enumerate(values)}
        _write(store, blobs)
        found = _read(store, *blobs)
        assert found == blobs
        assert {type(data) for data in found.values()} == {bytes}

    def test_an_empty_blob_is_not_a_missing_one(self, store: Cache) -> None:
        add(store, row("a"))
        _write(store, {("a", 0, "payload"): b""})
        assert _read(store, ("a", 0, "payload"), ("a", 0, "result"), ("b", 0, "payload")) == {("a", 0, "payload"): b""}

    def test_blobs_of_up_to_16_mib_go_in_one_batch(self, store: Cache) -> None:
        sizes = [1, 2**15 - 1, 2**15, 16 * 2**20, 2**16 + 1, 2**20, 2]
        chance = random.Random(0)
        add(store, *(row("a", number) for number in range(len(sizes))))
        blobs: dict[BlobKey, bytes] = {("a", n, "result"): chance.randbytes(size) for n, size in enumerate(sizes)}
        _write(store, blobs)
        assert _digests(_read(store, *blobs)) == _digests(blobs)

    def test_write_replaces_one_part_and_leaves_the_others(self, store: Cache) -> None:
        add(store, row("a"))
        blobs: dict[BlobKey, bytes] = {
            ("a", 0, "payload"): b"p",
            ("a", 0, "edges"): b"e",
            ("a", 0, "result"): b"r",
            ("a", 0, "error"): b"the first error",
        }
        _write(store, blobs)
        _write(store, {("a", 0, "error"): b"next"})
        assert _read(store, *blobs) == blobs | {("a", 0, "error"): b"next"}

    def test_blobs_outlast_a_save_and_go_with_their_row(self, store: Cache) -> None:
        add(store, row("a", 1), row("a", 10), row("ab", 1))
        kept: dict[BlobKey, bytes] = {("a", 10, "payload"): b"1", ("ab", 1, "payload"): b"2"}
        gone: dict[BlobKey, bytes] = {("a", 1, "payload"): b"3", ("a", 1, "edges"): b"4"}
        gone |= {("a", 1, "result"): b"5", ("a", 1, "error"): b"6"}
        gone |= {("a", 1, part): part.encode() for part in ("follow-up", "attempt 0", "attempt 9", "any other/name")}
        _write(store, kept | gone)
        assert _read(store, *kept, *gone) == kept | gone
        with store.transaction() as transaction:
            transaction.save([row("a", 10, attempts=1)])
            transaction.delete([("a", 1)])
        assert _read(store, *kept, *gone) == kept

    def test_read_some_gives_the_longest_prefix_that_fits(self, store: Cache) -> None:
        blobs = [b"abc", None, b"", bytes(range(256)) * 400, None, b"z", None]
        keys: list[BlobKey] = [("a", 9 - place, "result") for place in range(len(blobs))]
        with store.transaction() as transaction:
            transaction.write({key: data for key, data in zip(keys, blobs, strict=True) if data is not None})
        with store.transaction() as transaction:
            for most_bytes, count in {-1: 0, 0: 0, 2: 0, 3: 3, 102_402: 3, 102_403: 5, 102_404: 7, 2**40: 7}.items():
                assert transaction.read_some(keys, most_bytes) == blobs[:count]
            assert transaction.read_some(keys[1:], 0) == [None, b""]
            assert transaction.read_some([keys[0]] * 3, 8) == [b"abc"] * 2
            assert transaction.read_some([keys[0]] * 12_000, 33_001) == [b"abc"] * 11_000
            assert transaction.read_some([], 9) == []
