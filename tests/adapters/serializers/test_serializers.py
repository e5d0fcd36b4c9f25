import dataclasses
import subprocess
import sys
from collections import OrderedDict, deque
from collections.abc import Mapping, Sequence
from collections.abc import Set as AbstractSet
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from threading import Barrier
from typing import Annotated, Any, Literal
from uuid import UUID

import pydantic
import pytest

from tests.adapters.serializers.serializer_samples import (
    WARSAW,
    Access,
    Basket,
    Box,
    Cat,
    Checked,
    Colour,
    DateCrate,
    Discounted,
    Dog,
    Doubling,
    Even,
    HomeMadeZone,
    Letter,
    Level,
    Line,
    Nest,
    Odd,
    OddData,
    Options,
    Order,
    Page,
    Patch,
    Point,
    User,
    UserId,
)
from tplqueue import Kernel, PluginError, SerializationError

KEPT = [
    (Decimal("0.10"), Decimal),
    (3, float),
    (-0.0, float),
    (2**64 - 1, int),
    (" a\x00\r\n\t<&>\\n\uffff é😀 ", str),
    ({"\x00": 1, " \n\t\"'<": 2, "": ""}, Any),
    (b"\x00\xff", bytes),
    (UUID(int=7), UUID),
    (Path("/a/b c"), Path),
    (datetime(2025, 10, 26, 2, 30, tzinfo=WARSAW), datetime),
    (datetime(2025, 10, 26, 2, 30, tzinfo=WARSAW, fold=1), datetime),
    (datetime(2025, 3, 30, 2, 30, tzinfo=WARSAW, fold=1), datetime),
    (datetime(2025, 1, 1, tzinfo=timezone(timedelta(hours=1), "CET")), datetime),
    (datetime(2025, 1, 1, tzinfo=UTC, fold=1), datetime),
    (time(1, 2, 3, 4, tzinfo=WARSAW), time),
    (timedelta.max, timedelta),
    (timedelta(microseconds=-1), timedelta),
    ([Colour.RED, Colour.GREY], list[Colour]),
    (Access.READ | Access.WRITE, Access),
    ([1, True, "a", None, b"b", Colour.GREY], list[Literal[1, True, "a", b"b", Colour.GREY] | None]),
    (UserId(4), UserId),
    (4, Annotated[int, []]),
    ([1, [2, [3]]], Nest),
    ((), tuple[()]),
    ((1, "a"), tuple),
    (deque([1]), deque[int]),
    ({1: "a", -2: "b"}, dict[int, str]),
    ({(1, 2): {3}}, dict[tuple[int, int], set[int]]),
    ({1: 1, "1": 2}, dict[int | str, int]),
    ([[1], (1,)], list[Sequence[int]]),
    ([{1}, frozenset({1})], list[AbstractSet[int]]),
    ([{"a": 1}, OrderedDict(a=1)], list[Mapping[str, int]]),
    (["1", Decimal(1), Path("1"), 1, Level.LOW, True], list[str | Decimal | Path | int | Level | bool]),
    ([date(2025, 1, 1), datetime(2025, 1, 1, tzinfo=UTC)], list[date | datetime]),
    ([Cat("a"), Dog("a"), {"name": "a"}, {"$type": "Cat"}], list[Cat | Dog | dict[str, str]]),
    ([Line(Decimal(1)), Discounted(Decimal(1))], list[Line | Discounted]),
    (Box(Decimal(1)), Box[Decimal]),
    (DateCrate([date.min], date.max), DateCrate),
    (Point(1), Point),
    ({"day": date.min}, Options),
    (User(userName="Ann", line=Line(Decimal("1.0")), about={"a": [1]}), User),
    (Page[date](items=[date.min], more=[1]), Page[date]),
    (pydantic.RootModel[list[date]]([date.min]), pydantic.RootModel[list[date]]),
    (Checked(date.min), Checked),
]


@pytest.mark.parametrize(("value", "kind"), KEPT, ids=range(len(KEPT)))
def test_a_value_comes_back_as_it_was(serializer, value, kind):
    copy = serializer.loads(serializer.dumps(value, kind), kind)
    assert (copy, repr(copy)) == (value, repr(value))


@pytest.mark.parametrize("value", [Odd(1, called=" a ", size=2), OddData(1, size=2)])
def test_private_aliased_keyword_only_and_uninitialised_fields_are_kept(serializer, value):
    value.seen = 5
    getattr(value, "triple", None)
    assert repr(serializer.loads(serializer.dumps(value, type(value)), type(value))) == repr(value)


def test_a_time_parsed_by_pydantic_keeps_its_offset(serializer):
    user = User(userName="a", joined="2025-01-01T00:00:00+02:00")
    assert serializer.loads(serializer.dumps(user, User), User).joined.isoformat() == "2025-01-01T00:00:00+02:00"


@pytest.mark.parametrize("kind", [Patch, Patch | Cat])
def test_a_model_remembers_which_fields_it_was_given(serializer, kind):
    patch = Patch(email=None)
    copy = serializer.loads(serializer.dumps(patch, kind), kind)
    assert (copy, copy.model_dump(exclude_unset=True)) == (patch, {"email": None})


def test_a_model_keeps_the_default_that_it_was_stored_with(serializer):
    old, new = (pydantic.create_model("Fetch", tries=(int, default)) for default in (1, 2))
    assert serializer.loads(serializer.dumps(old(), old), new).tries == 1


def test_what_a_slotted_class_has_cached_does_not_get_it_refused(serializer):
    letter = Letter("abc")
    assert {letter: letter.length} == {serializer.loads(serializer.dumps(letter, Letter), Letter): 3}


def altered(value, **attributes):
    for name, item in attributes.items():
        object.__setattr__(value, name, item)
    return value


REFUSED = [
    (Order([Line(Decimal(1)), Line(Decimal(1)), Line(1.5)]), Order, "Order.lines[2].price: expected Decimal"),
    (Order([Discounted(Decimal(1))]), Order, "Order.lines[0]: expected Line, got Discounted"),
    (Order([], None), Order, "Order.note: expected str, got None"),
    (Order([], "\ud800"), Order, "Order.note: '\\ud800' has a lone surrogate"),
    (Order([Line(Decimal("NaN"))]), Order, "Order.lines[0].price"),
    (altered(Order([]), tag=1), Order, "Order.tag: this attribute is not a field"),
    (altered(OddData(1), double=7), OddData, "OddData.double: int 7 would come back as int 2"),
    (altered(Odd(1, "a"), size=0), Odd, "Odd.size: the class does not accept it"),
    (altered(User(userName="a"), user_name="A"), User, "User.user_name: str 'A' would come back as str 'a'"),
    (altered(User(userName="a"), __pydantic_private__={"_session": 1}), User, "User._session"),
    (altered(Even(2), n=3), Even, "Even.n: the class does not accept it (ValueError: odd)"),
    (altered(Letter("a"), stamp=1), Letter, "Letter.stamp: this attribute is not a field"),
    (Basket([1]), Basket, "contents would be lost"),
    (Doubling(1), Doubling, "Doubling.n: int 2 would come back as int 4"),
    (True, int, "got bool"),
    (True, float, "got bool"),
    (True, Literal[1], "got bool"),
    (Colour.RED, str, "got Colour"),
    (Access(8), Access, "Access"),
    (2**64, Any, "64 bits"),
    ([10**5000], list[int], "4300 digits"),
    (float("inf"), Any, "finite"),
    (float("nan"), float, "finite"),
    (datetime(2025, 1, 1, tzinfo=UTC), date, "got datetime"),
    (datetime(2025, 1, 1, tzinfo=HomeMadeZone()), datetime, "time zone"),
    ("abc", Sequence[str], "got str"),
    ({"a": [(1,)]}, Any, "['a'][0]: expected plain JSON data, got tuple"),
    ({1}, Any, "got set"),
    ({1: 2}, Any, "expected str, got int"),
    ({"size": 1}, Options, "Options.day: this field is missing"),
    ({"day": date.min, "x": 1}, Options, "Options.x"),
    (Box(slice(1)), Box[slice], ".item: slice is not a type that can be stored"),
]


@pytest.mark.parametrize(("value", "kind", "message"), REFUSED, ids=range(len(REFUSED)))
def test_a_value_that_would_not_come_back_is_refused_with_its_path(serializer, value, kind, message):
    with pytest.raises(SerializationError) as caught:
        serializer.dumps(value, kind)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("value", "kind", "text"),
    [
        (Order([Line(Decimal("0.10"))]), Order, '{"lines":[{"price":"0.10"}],"note":""}'),
        (datetime(2025, 1, 1, tzinfo=WARSAW), datetime, '"2025-01-01T00:00:00+01:00[Europe/Warsaw]"'),
        ({1: timedelta(seconds=1.5)}, dict[int, timedelta], '{"1":1.5}'),
        (Cat("a"), Cat | Line | None, '{"name":"a"}'),
        (Dog("a"), Cat | Dog, '{"$type":"dog/v1","name":"a"}'),
        (["1", Decimal(1)], list[str | Decimal], '["1",{"$type":"Decimal","$value":"1"}]'),
    ],
)
def test_the_json_is_what_a_person_would_type(json, value, kind, text):
    assert json.dumps(value, kind).decode() == text
    assert json.loads(f"{text}\r\n".encode("utf-8-sig"), kind) == value


@pytest.mark.parametrize(
    ("stored", "kind", "message"),
    [
        ("false", bool, "expected bool"),
        (None, str, "expected str"),
        (3.5, int, "expected int"),
        (2.0**53, int | None, "expected int"),
        (1.0, bool, "expected bool"),
        (True, Level, "expected Level"),
        ("abc", list[str], "an array"),
        (0.1, Decimal, "in a string"),
        ("2025-01-01", datetime, "expected datetime"),
        ("2025-01-01T00:00[No/Where]", datetime, "'No/Where' is unknown"),
        ("2025-01-01T00:00+05:00[Europe/Warsaw]", datetime, "offset"),
        ("a b", bytes, "base64"),
        ("blue", Colour, "one of ['red', 'GREY'], got str 'blue'"),
        (4, Access, "expected Access"),
        ({"01": 1}, dict[int, int], "expected int"),
        ([[1.5, 1], [1.5, 2]], dict[float, int], "twice"),
        ({"lines": [{}]}, Order, "Order.lines[0].price: this field is missing"),
        ({"lines": [], "gone": 1}, Order, "Order.gone: Order has no such field"),
        ({"user_name": "a", "gone": 1}, User, "User.gone"),
        ({"user_name": "a", "age": "3"}, User, "User.age: expected int"),
        ({"user_name": "a", "age": -1}, User, "User.age: the class does not accept it"),
        ({"$unset": "email"}, Patch, "Patch.$unset: expected list"),
        ({"name": "a", "$unset": []}, Cat, "Cat has no such field"),
        ({"name": "a"}, Cat | Dog, "could be Cat or dog/v1"),
        ({"name": "a", "gone": 1}, Cat | Line, "Cat has no field 'gone'"),
        ({"$type": "fractions.Fraction"}, Cat | Dog, "none of ['Cat', 'dog/v1']"),
    ],
)
def test_loading_coerces_and_drops_nothing(serializer, stored, kind, message):
    data = serializer.dumps(stored, Any)
    with pytest.raises(SerializationError) as caught:
        serializer.loads(data, kind)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("kind", "value"),
    [(int, 1), (int | None, 1), (int | float, 1.0), (Level, Level.LOW), (Access, Access.READ), (Literal[1] | str, 1)],
)
def test_a_whole_float_is_read_where_an_int_is_declared(serializer, kind, value):
    assert repr(serializer.loads(serializer.dumps(1.0, float), kind)) == repr(value)


def test_a_class_may_be_renamed_and_gain_a_defaulted_field(serializer):
    assert serializer.loads(serializer.dumps(Line(Decimal(1)), Line), Discounted) == Discounted(Decimal(1), 0)


def test_an_annotation_that_cannot_be_resolved_is_named(json):
    with pytest.raises(SerializationError, match=r"Lost\.x: .*Nowhere"):
        json.loads(b'{"x":1}', dataclasses.make_dataclass("Lost", [("x", "Nowhere")]))


def test_threads_may_meet_a_type_at_the_same_time(serializer):
    barrier = Barrier(4)

    def round_trips(_):
        barrier.wait()
        return [serializer.loads(serializer.dumps(value, kind), kind) for value, kind in KEPT]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(round_trips, range(4))) == [[value for value, _ in KEPT]] * 4


def test_xml_without_its_library_names_the_extra(monkeypatch):
    from tplqueue_adapters import serializers

    monkeypatch.delattr(serializers, "_xml", raising=False)
    monkeypatch.delitem(sys.modules, "tplqueue_adapters.serializers._xml", raising=False)
    monkeypatch.setitem(sys.modules, "defusedxml", None)
    with pytest.raises(PluginError, match="'xml' extra"):
        Kernel().serializer("xml")


def test_libraries_are_imported_only_when_needed():
    code = """
import sys, tplqueue
kernel = tplqueue.Kernel()
assert not {"orjson", "defusedxml", "pydantic"} & sys.modules.keys()
kernel.serializer("json").dumps([1], list[int])
assert not {"defusedxml", "pydantic"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
