"""LMDB is one map in the order of its keys' bytes, so each table or index is a range of keys with one first byte."""

import hashlib
import struct

from tplqueue.contracts import BlobKey, JobRow, ReadyPlace, Stage

FORMAT = b"format"
SEQUENCE = b"sequence"
COUNTS = b"C"
MARKS = b"M"
PERMIT_HOLDERS = b"P"


def digest(*texts: str) -> bytes:
    """A key holds 511 bytes, and one name may take 500."""
    return hashlib.blake2b("\0".join(texts).encode(), digest_size=16).digest()


def integer(value: int) -> bytes:
    return (value + 2**63).to_bytes(8)


def moment(value: float) -> bytes:
    """Floats sort as their bits do, once a negative one has them all flipped and any other its sign."""
    bits = int.from_bytes(struct.pack(">d", value + 0.0))  # the sum turns -0.0 into 0.0
    return (bits ^ (2**64 - 1 if value < 0 else 2**63)).to_bytes(8)


def run(run_id: str) -> bytes:
    return b"J" + run_id.encode() + b"\0"


def job(run_id: str, number: int) -> bytes:
    return run(run_id) + integer(number)


def blob(key: BlobKey) -> bytes:
    return b"B" + job(*key[:2]) + key[2].encode()


def ready(queue: str, payload_id: str) -> bytes:
    return b"R" + digest(queue, payload_id)


def place(at: ReadyPlace) -> bytes:
    priority, sequence, number = at
    return integer(-priority) + integer(sequence) + integer(number)


def grouped(queue: str, payload_id: str) -> bytes:
    return b"G" + digest(queue, payload_id)


def of_group(queue: str, payload_id: str, priority: int, group: str) -> bytes:
    return grouped(queue, payload_id) + integer(-priority) + digest(group)


def group_names(queue: str, payload_id: str, priority: int) -> bytes:
    """A whole name follows, in UTF-8, which sorts by code point. That leaves 11 bytes for this."""
    return b"N" + digest(queue, payload_id, str(priority))[:10]


def group_sizes(queue: str) -> bytes:
    return b"S" + digest(queue)


def delayed(queue: str) -> bytes:
    return b"D" + digest(queue)


def timed(queue: str, stage: str) -> bytes:
    return b"T" + digest(queue, stage)


def expiring_runs(queue: str) -> bytes:
    return b"X" + digest(queue)


def lane(queue: str, name: str) -> bytes:
    return b"L" + digest(queue, name)


def indexes(row: JobRow) -> list[bytes]:
    """The index entries that point to a row. Each ends with the row's own key, so that no two rows share one."""
    entries = [PERMIT_HOLDERS] if row.permits is not None and row.stage in (Stage.LEASED, Stage.OVERDUE) else []
    if row.stage == Stage.READY and row.group is not None:
        entries.append(
            of_group(row.queue, row.payload_id, row.priority, row.group) + place((0, row.sequence, row.number))
        )
    elif row.stage == Stage.READY:
        entries.append(ready(row.queue, row.payload_id) + place((row.priority, row.sequence, row.number)))
    elif row.due_at is not None:
        entries.append(timed(row.queue, row.stage) + moment(row.due_at))
        if row.stage == Stage.DELAYED:
            entries.append(delayed(row.queue) + integer(-row.priority) + moment(row.due_at))
    if row.number == 0 and row.finished_at is None and row.lane is not None:
        entries.append(lane(row.queue, row.lane) + bytes([not row.has_turn]) + integer(row.sequence))
    if row.number == 0 and row.finished_at is None and row.expires_at is not None:
        entries.append(expiring_runs(row.queue) + moment(row.expires_at))
    return [entry + job(row.run_id, row.number) for entry in entries]


def counts(queue: str) -> bytes:
    return COUNTS + digest(queue)


def marks(queue: str, kind: str) -> bytes:
    return MARKS + digest(queue) + digest(kind)


def expiring(queue: str) -> bytes:
    return b"E" + digest(queue)
