import contextlib
import dataclasses
import enum
import random
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from uuid import UUID
from zoneinfo import ZoneInfo

import attrs
import pydantic
import pytest

from tplqueue import Kernel, SerializationError

Suit = enum.Enum("Suit", {"CLUBS": "clubs", "HEARTS": 2})
ZONES = [None, UTC, ZoneInfo("Europe/Warsaw"), ZoneInfo("Australia/Lord_Howe"), timezone(-timedelta(seconds=12345))]
SCALARS = {
    bool: lambda r: r.random() < 0.5,
    int: lambda r: r.randrange(-(2**63), 2**64) >> r.randrange(64),
    float: lambda r: r.uniform(-1, 1) * 10.0 ** r.randrange(-300, 300),
    str: lambda r: "".join(r.choices("a1 \t\r\n\x00\x85<&\"'\\]é😀\ufffe", k=r.randrange(5))),
    bytes: lambda r: r.randbytes(r.randrange(5)),
    Decimal: lambda r: Decimal(r.randrange(-999, 999)).scaleb(r.randrange(-9, 9)),
    UUID: lambda r: UUID(int=r.getrandbits(128)),
    Path: lambda r: Path(*r.choices(["/", "a b", "..", "1"], k=2)),
    Suit: lambda r: r.choice(list(Suit)),
    date: lambda r: date.fromordinal(r.randrange(1, 10**6)),
    datetime: lambda r: datetime.fromtimestamp(r.uniform(-4e9, 4e9), UTC).replace(
        tzinfo=r.choice(ZONES), fold=r.randrange(2)
    ),
    timedelta: lambda r: timedelta(microseconds=r.randrange(-(2**66), 2**66) >> r.randrange(66)),
}


def random_type(r, depth):
    """Return a type, and a function that makes values of it."""
    if depth == 0:
        kind = r.choice(list(SCALARS))
        return kind, lambda: SCALARS[kind](r)
    (a, make_a), (b, make_b) = random_type(r, depth - 1), random_type(r, r.randrange(depth))
    key, make_key = random_type(r, 0)

    def some(make):
        return [make() for _ in range(r.randrange(4))]

    def record():
        name = f"Record{r.getrandbits(32)}"
        cls = r.choice(
            [
                lambda: attrs.make_class(name, {"a": attrs.field(type=a), "b": attrs.field(type=b)}),
                lambda: dataclasses.make_dataclass(name, [("a", a), ("b", b)]),
                lambda: pydantic.create_model(name, a=(key, ...), b=(list[key], ...)),
            ]
        )()
        if issubclass(cls, pydantic.BaseModel):
            return cls, lambda: cls(a=make_key(), b=some(make_key))
        return cls, lambda: cls(a=make_a(), b=make_b())

    def union():
        (first, make_first), (second, make_second) = record(), record()
        other, make_other = random_type(r, 0)
        makers = [make_first, make_second, make_key, make_other]
        return first | second | key | other, lambda: next(make() for make in r.sample(makers, 1))

    return r.choice(
        [
            record,
            union,
            lambda: (list[a], lambda: some(make_a)),
            lambda: (Sequence[a], lambda: r.choice([list, tuple])(some(make_a))),
            lambda: (tuple[a, b], lambda: (make_a(), make_b())),
            lambda: (frozenset[key], lambda: frozenset(some(make_key)[:1])),
            lambda: (dict[key, a], lambda: {item: make_a() for item in some(make_key)}),
            lambda: (a | None, lambda: r.choice([None, make_a()])),
        ]
    )()


@pytest.mark.parametrize("name", ["json", "xml"])
def test_random_values_of_random_types_come_back_as_they_were(name):
    serializer, r = Kernel().serializer(name), random.Random(1)
    for _ in range(200):
        kind, make = random_type(r, r.randrange(4))
        for _ in range(5):
            value = make()
            copy = serializer.loads(serializer.dumps(value, kind), kind)
            assert (copy, repr(copy)) == (value, repr(value))


@pytest.mark.parametrize("name", ["json", "xml"])
def test_damaged_bytes_raise_only_serialization_errors(name):
    serializer, r = Kernel().serializer(name), random.Random(2)
    loaded = 0
    for _ in range(300):
        kind, make = random_type(r, 2)
        data = bytearray(serializer.dumps(make(), kind))
        data[r.randrange(len(data))] = r.randrange(256)
        with contextlib.suppress(SerializationError):
            serializer.loads(bytes(data), kind)
            loaded += 1
    assert loaded < 150
