"""The limit on a stored value's size."""

import attrs
import pytest

from tplqueue import Kernel, SerializationError
from tplqueue.contracts import MOST_BYTES


@attrs.frozen
class Pair:
    first: str | bytes | list[int] | list[str] | dict[str, bytes]
    second: int


@pytest.mark.parametrize("name", ["json", "xml"])
@pytest.mark.parametrize(
    "build",
    [
        lambda: "x" * (MOST_BYTES + 1),
        lambda: b"x" * (MOST_BYTES + 1),
        lambda: [0] * (MOST_BYTES // 2 + 1),
        lambda: ["x" * 2**20] * 10_000,
        lambda: dict.fromkeys(map(str, range(10_000)), b"x" * 2**20),
    ],
    ids=["text", "bytes", "many items", "many texts", "many blobs"],
)
def test_a_value_over_the_limit_is_refused_before_the_rest_is_looked_at(name, build):
    with pytest.raises(SerializationError, match=r"Pair\.first.*16 MiB"):
        Kernel().serializer(name).dumps(Pair(build(), second="no int"), Pair)


def test_the_limit_is_exact():
    json = Kernel().serializer("json")
    assert len(json.dumps(["x" * (MOST_BYTES - 4)], list[str])) == MOST_BYTES
    with pytest.raises(SerializationError, match="16 MiB"):
        json.dumps(["x" * (MOST_BYTES - 3)], list[str])


def test_a_member_of_a_union_that_does_not_fit_uses_up_no_room():
    json, kind = Kernel().serializer("json"), tuple[str, bytes] | tuple[str, int]
    value = ("x" * (MOST_BYTES * 3 // 4), 1)
    assert json.loads(json.dumps(value, kind), kind) == value
