"""Having a worker's cache take the place of its apps'. The environment carries this to the processes of a pool."""

import json
import os
from collections.abc import Iterable

from tplqueue.contracts import Cache
from tplqueue_adapters._pasted import unquoted

_VARIABLE = "TPLQUEUE_REPLACED_CACHES"


def replace_caches(caches: Iterable[str | Cache | None], url: str) -> None:
    """From now on, have the apps that name one of `caches` connect to `url`. `None` is what an `App()` names."""
    os.environ[_VARIABLE] = json.dumps(dict.fromkeys(map(_key, caches), url))


def replacement_of(cache: str | Cache | None) -> str | None:
    """Return the URL that takes the place of what an app names, if any does."""
    replaced: dict[str, str] = json.loads(os.environ.get(_VARIABLE, "{}"))
    return replaced.get(_key(cache))


def _key(cache: str | Cache | None) -> str:
    """Another process knows an object only by its class."""
    return unquoted(cache) if isinstance(cache, str) else type(cache).__qualname__
