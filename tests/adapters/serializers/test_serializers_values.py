"""Values as frameworks, array libraries, the standard library and plugins give them."""

import dataclasses
import enum
import ipaddress
import re
import sys
import types
from collections import Counter, UserString, deque
from datetime import UTC, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from typing import Any, Literal, TypedDict
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pydantic
import pytest
from django.db import models
from django.template import Context, Engine
from django.utils.functional import lazy
from django.utils.text import format_lazy

from tplqueue import Kernel, PluginError, SerializationError, hookimpl
from tplqueue.contracts import StoredAs


class Size(models.TextChoices):
    SMALL = "s", "Small"
    LARGE = "l", "Large"


class Rank(models.IntegerChoices):
    FIRST = 1, "First"


class Mixed(str, enum.Enum):  # noqa: UP042 - its str() is not its value
    MAIL = "mail"


class Money:
    """A class with no == of its own."""

    def __init__(self, amount, currency):
        self.amount, self.currency = amount, currency


class Tree:
    def __init__(self, children):
        self.children = children


@dataclasses.dataclass
class Rounded:
    amount: float


def plugin(stored_types):
    return types.SimpleNamespace(tplqueue_types=hookimpl(lambda: stored_types))


TYPES = {
    Money: StoredAs(tuple[Decimal, str], lambda money: (money.amount, money.currency), lambda pair: Money(*pair)),
    Tree: StoredAs(list[Tree], lambda tree: tree.children, Tree),
    np.ndarray: StoredAs(list[float], np.ndarray.tolist, np.array),
    Rounded: StoredAs(int, lambda rounded: round(rounded.amount), Rounded),
    pydantic.SecretStr: StoredAs(str, pydantic.SecretStr.get_secret_value, pydantic.SecretStr),
}


@pytest.fixture(params=["json", "xml"])
def serializer(request):
    return Kernel([plugin(TYPES)]).serializer(request.param)


def round_trip(serializer, value, kind):
    return serializer.loads(serializer.dumps(value, kind), kind)


STAND_INS = [
    (Engine().from_string("<b>{{ name }}</b>").render(Context({"name": "Ann"})), "<b>Ann</b>"),
    (Size.SMALL, "s"),
    (Mixed.MAIL, "mail"),
    (format_lazy("{}!", "Hello"), "Hello!"),
    (lazy(lambda: "Hello", str)(), "Hello"),
    (UserString("a"), "a"),
    (np.str_("é"), "é"),
    (Rank.FIRST, 1),
    (pd.Series([1, 2]).sum(), 3),
    (np.uint64(2**64 - 1), 2**64 - 1),
    (np.float32(0.1), 0.10000000149011612),
    (pd.Series([1, 2]).mean(), 1.5),
    (np.True_, True),
]


@pytest.mark.parametrize(("value", "plain"), STAND_INS, ids=range(len(STAND_INS)))
def test_a_stand_in_is_stored_as_the_declared_type_wherever_it_is(serializer, value, plain):
    cls = type(plain)
    record = dataclasses.make_dataclass("Record", [("item", cls)])
    places = [
        (cls, lambda item: item),
        (record, record),
        (TypedDict("Keys", {"item": cls}) | None, lambda item: {"item": item}),
        (tuple[list[cls], frozenset[cls]], lambda item: ([item], frozenset({item}))),
        (dict[cls, cls], lambda item: {item: item}),
        (str | int | float | bool | Decimal | None, lambda item: item),
        (Literal[plain], lambda item: item),
        (Any, lambda item: {"items": [item]}),
    ]
    for kind, place in places:
        assert serializer.dumps(place(value), kind) == serializer.dumps(place(plain), kind)
        assert repr(round_trip(serializer, place(value), kind)) == repr(place(plain))


def test_a_union_keeps_a_member_that_it_names(serializer):
    copy = round_trip(serializer, [Size.SMALL, Size.LARGE, "s"], list[Literal[Size.SMALL] | str])
    assert repr(copy) == repr([Size.SMALL, "l", "s"])


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        (np.True_, int),
        (np.True_, float | None),
        (np.int64(1), bool),
        (np.float64(1.5), int),
        (np.float32("nan"), float),
        (np.timedelta64(1, "ns"), int),
        (np.array([1]), Any),
        (pd.NA, Any),
        (Decimal("0.5"), float),
        (Decimal(1), Any),
        (Fraction(1, 2), Any),
        (Rank.FIRST, str),
        (Mixed.MAIL, Size),
        (ipaddress.ip_interface("10.0.0.1/8"), ipaddress.IPv4Address),
        (pydantic.SecretBytes(b"a"), pydantic.SecretBytes),
    ],
    ids=repr,
)
def test_what_would_lose_its_meaning_is_refused(serializer, value, kind):
    with pytest.raises(SerializationError):
        serializer.dumps(value, kind)


@pytest.mark.parametrize(
    "value",
    [
        *map(ipaddress.ip_address, ["10.0.0.1", "fe80::1%eth0"]),
        *map(ipaddress.ip_network, ["10.0.0.0/8", "2001:db8::/32"]),
        *map(ipaddress.ip_interface, ["10.0.0.1/8", "2001:db8::1/32"]),
        Fraction(-1, 3),
        complex(-0.0, 1e-9),
        ZoneInfo("Europe/Warsaw"),
        UTC,
        timezone(timedelta(hours=-1, seconds=5), "odd"),
        range(1, 10, 3),
        re.compile(r"a+\n", re.IGNORECASE),
        re.compile(b"a+"),
        pydantic.HttpUrl("https://example.com/a?b=c"),
        2**128,
        -(2**63) - 1,
        float("-inf"),
    ],
    ids=repr,
)
def test_a_standard_value_comes_back_as_it_was(serializer, value):
    cls = type(value)
    for item, kind in [(value, cls), ({value: 1}, dict[cls, int]), ([value, str(value)], list[cls | str | None])]:
        assert repr(round_trip(serializer, item, kind)) == repr(item)


def test_a_counter_comes_back_as_one(serializer):
    assert repr(round_trip(serializer, Counter("aab"), Counter[str])) == repr(Counter("aab"))


@pytest.mark.parametrize("kind", [deque[int], deque[int] | dict[str, Any] | list[int], deque[int] | Money])
@pytest.mark.parametrize("value", [deque([1, 2]), deque([1, 2], 3), deque(maxlen=0)], ids=repr)
def test_a_deque_keeps_its_maxlen(serializer, value, kind):
    assert repr(round_trip(serializer, value, kind)) == repr(value)


def test_more_items_than_a_deque_can_hold_are_refused():
    with pytest.raises(SerializationError, match="2 items, which is more than its maxlen of 1"):
        Kernel().serializer("json").loads(b'{"$maxlen": 1, "$items": [1, 2]}', deque[int])


def test_an_address_is_read_as_a_person_would_type_it():
    json, kind = Kernel().serializer("json"), list[ipaddress.IPv4Address | ipaddress.IPv6Address]
    assert [address.version for address in json.loads(b'["10.0.0.1", "::1"]', kind)] == [4, 6]
    with pytest.raises(SerializationError, match=r"IPv4Address.*10\.0\.0"):
        json.loads(b'"10.0.0"', ipaddress.IPv4Address)


@pytest.mark.parametrize(("text", "kind"), [("3", int), ("1.5", float), ("1e999999999", Fraction), ("1/0", Fraction)])
def test_text_that_is_not_the_stored_form_of_a_number_is_refused(serializer, text, kind):
    with pytest.raises(SerializationError, match=kind.__name__):
        serializer.loads(serializer.dumps(text, str), kind)


def test_a_plugin_says_how_a_class_is_stored(serializer):
    value = {"price": Money(Decimal("0.10"), "EUR"), "tree": Tree([Tree([])]), "row": np.array([1.5, 2.5])}
    copy = round_trip(serializer, value, dict[str, Money | Tree | np.ndarray | None])
    assert vars(copy["price"]) == {"amount": Decimal("0.10"), "currency": "EUR"}
    assert copy["tree"].children[0].children == []
    assert copy["row"].tolist() == [1.5, 2.5]
    assert round_trip(serializer, pydantic.SecretStr("a"), pydantic.SecretStr).get_secret_value() == "a"


def test_a_value_that_its_plugin_would_change_is_refused(serializer):
    assert round_trip(serializer, Rounded(2), Rounded) == Rounded(2)
    with pytest.raises(SerializationError, match=r"\[0\].*would come back as"):
        serializer.dumps([Rounded(2.5)], list[Rounded])


def test_an_error_in_a_plugins_function_names_the_field(serializer):
    with pytest.raises(SerializationError, match=r"\['a'\]: OverflowError"):
        serializer.dumps({"a": Rounded(float("inf"))}, dict[str, Rounded])


def test_a_type_can_be_added_after_the_serializer_was_used():
    kernel = Kernel()
    json = kernel.serializer("json")
    with pytest.raises(SerializationError, match="tplqueue_types"):
        json.dumps(Tree([]), Tree)
    kernel.register(plugin(TYPES))
    assert json.dumps(Tree([]), Tree) == b"[]"


def test_a_serializer_that_wraps_ours_can_ask_for_its_kernel():
    factories = {"new": lambda kernel: kernel.serializer("json"), "old": lambda kernel=None: kernel}
    kernel = Kernel([plugin(TYPES), types.SimpleNamespace(tplqueue_serializers=hookimpl(lambda: factories))])
    assert (kernel.serializer("new").dumps(Tree([]), Tree), kernel.serializer("old")) == (b"[]", None)


@pytest.mark.parametrize("offer", [{Tree: (list, list, Tree)}, {"Tree": TYPES[Tree]}, {Money: TYPES[Tree]}])
def test_a_bad_or_second_claim_on_a_type_is_refused(offer):
    with pytest.raises(PluginError, match=r"Tree|Money"):
        Kernel([plugin(TYPES), plugin(offer)])


def test_a_plugin_cannot_change_how_a_basic_type_is_stored():
    with pytest.raises(SerializationError, match="Decimal has a stored form of its own"):
        Kernel([plugin({Decimal: StoredAs(float, float, Decimal)})]).serializer().dumps(Decimal(1), Decimal)


@pytest.mark.parametrize("config", [{}, {"strict": True}, {"alias_generator": str.upper}])
def test_a_pydantic_dataclass_with_aliases_comes_back(serializer, config):
    @pydantic.dataclasses.dataclass(config=config, frozen=True)
    class Account:
        user_name: str = pydantic.Field(alias="userName")
        age: int = pydantic.Field(default=0, validation_alias=pydantic.AliasChoices("years", "Age"), ge=0)

    account = Account(userName="Ann", years=3)
    assert round_trip(serializer, account, Account) == account
    assert serializer.loads(serializer.dumps(account, Account), Any) == {"user_name": "Ann", "age": 3}
    with pytest.raises(SerializationError, match=r"Account\.age"):
        serializer.loads(serializer.dumps({"user_name": "Ann", "age": -1}, Any), Account)


def test_a_model_that_keeps_the_values_of_its_enums_comes_back(serializer):
    class Shirt(pydantic.BaseModel, use_enum_values=True):
        size: Size
        others: dict[str, list[Size | None]]
        rank: Rank = Rank.FIRST

    shirt = Shirt(size=Size.SMALL, others={"a": [Size.LARGE, None]})
    assert repr(round_trip(serializer, shirt, Shirt)) == repr(shirt)


SOURCE = """
import dataclasses, typing, attrs

@dataclasses.dataclass
class Data:
    other: typing.ClassVar[Missing]
    next: Data | None = None

@attrs.frozen
class Attrs:
    other: typing.ClassVar[Missing]
    data: Data
"""
LAZY = pytest.param("", marks=pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are lazy from 3.14"))


@pytest.mark.parametrize("header", ["from __future__ import annotations", LAZY])
def test_a_class_variable_may_name_a_type_that_is_not_imported(serializer, header, monkeypatch):
    app = types.ModuleType("app")
    monkeypatch.setitem(sys.modules, "app", app)
    exec(header + SOURCE, vars(app))
    value = app.Attrs(app.Data(app.Data()))
    assert round_trip(serializer, value, app.Attrs) == value


@dataclasses.dataclass
class Versioned:
    number: Literal[1]


@dataclasses.dataclass
class Measured:
    number: float


class Medal(pydantic.BaseModel, use_enum_values=True):
    rank: Rank = Rank.FIRST


@pytest.mark.parametrize(
    ("value", "kind", "stored"),
    [
        ([str(2**70)], list[int] | list[str], b'["1180591620717411303424"]'),
        (["Infinity"], list[float] | list[str], b'["Infinity"]'),
        ([3.0], list[int] | list[str | float], b"[3.0]"),
        (Measured(1.0), Versioned | Measured, b'{"number":1.0}'),
        (Medal(), Medal, b'{"rank":1,"$unset":["rank"]}'),
    ],
)
def test_what_format_1_stored_is_not_taken_for_a_newer_form(value, kind, stored):
    json = Kernel().serializer("json")
    assert (json.dumps(value, kind), repr(json.loads(stored, kind))) == (stored, repr(value))
