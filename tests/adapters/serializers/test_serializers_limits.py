from collections.abc import Sequence
from typing import Any

import pytest
from typing_extensions import TypeAliasType

from tests.adapters.serializers.serializer_samples import Chain, Link, Nest, Node, Product, Sum
from tplqueue import SerializationError


def nested(wrap, levels, value=None):
    for _ in range(levels):
        value = wrap(value)
    return value


@pytest.mark.parametrize(
    ("wrap", "kind"),
    [
        (Node, Node),
        (Link, Link),
        (lambda inner: Chain(next=inner), Chain),
        (lambda inner: [inner], Any),
        (lambda inner: {"a": inner}, Any),
        (lambda inner: [inner or 1], Nest),
        (lambda inner: {"of": inner or 1, "op": "+"}, Sum | Product),
    ],
)
def test_200_levels_are_kept_and_more_are_refused(serializer, wrap, kind):
    data = serializer.dumps(nested(wrap, 200), kind)
    assert serializer.dumps(serializer.loads(data, kind), kind) == data
    for levels in (201, 2000):
        with pytest.raises(SerializationError, match="more than 200 levels"):
            serializer.dumps(nested(wrap, levels), kind)


def test_a_tag_counts_as_a_level(serializer):
    kind = TypeAliasType("Nest", "Sequence[Nest] | None")
    with pytest.raises(SerializationError, match="more than 200 levels"):
        serializer.dumps(nested(lambda inner: (inner,), 150), kind)


@pytest.mark.parametrize("levels", [201, 100_000])
def test_deeply_nested_bytes_are_refused(json, xml, levels):
    for serializer, start, end in ((json, b"[", b"]"), (xml, b"<array>", b"</array>")):
        with pytest.raises(SerializationError, match="more than 200 levels"):
            serializer.loads(start * levels + end * levels, Any)


def test_a_cycle_is_refused_but_a_shared_value_is_not(serializer):
    node = Node(Node())
    assert serializer.loads(serializer.dumps([node, node], list[Node]), list[Node]) == [node, node]
    node.next.next = node
    with pytest.raises(SerializationError, match=r"Node\.next\.next: it contains itself"):
        serializer.dumps(node, Node)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"<!DOCTYPE string><string/>", "DTD"),
        (b'<!DOCTYPE string [<!ENTITY a "b">]><string>&a;</string>', "DTD"),
        (b"<string>&a;</string>", "not valid XML"),
        (b"", "not valid XML"),
        (b"<number>true</number>", "is no value"),
        (b"<string><null/></string>", "only text"),
        (b"<array>a<null/></array>", "between elements"),
        (b'<object><null key="a"/><null key="a"/></object>', "key of its own"),
        (b'<null colour="a"/>', "unknown attributes"),
    ],
)
def test_xml_with_a_dtd_or_a_wrong_structure_is_refused(xml, data, message):
    with pytest.raises(SerializationError, match=message):
        xml.loads(data, Any)
