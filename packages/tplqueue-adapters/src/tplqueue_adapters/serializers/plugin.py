"""The entry point of the serializers. Their libraries are imported only when one is asked for."""

from collections.abc import Callable

from tplqueue import Kernel, hookimpl
from tplqueue.contracts import Serializer
from tplqueue_adapters._extras import needs_extra


def _json(kernel: Kernel) -> Serializer:
    from tplqueue_adapters.serializers import _json
    from tplqueue_adapters.serializers._typed import TypedSerializer

    return TypedSerializer(_json.write, _json.read, kernel.stored_as)


def _xml(kernel: Kernel) -> Serializer:
    with needs_extra("xml", "The xml serializer"):
        from tplqueue_adapters.serializers import _xml
    from tplqueue_adapters.serializers._typed import TypedSerializer

    return TypedSerializer(_xml.write, _xml.read, kernel.stored_as)


@hookimpl
def tplqueue_serializers() -> dict[str, Callable[[Kernel], Serializer]]:
    return {"json": _json, "xml": _xml}
