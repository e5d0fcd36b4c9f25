"""Amounts of memory, as people write them."""

import re

from tplqueue_adapters._pasted import unquoted

_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?(?:([kmgt])(i?b?)|b?)", re.IGNORECASE)
_SMALLEST = 1_000_000


def size(text: str) -> int:
    """Return the bytes in `500MB` or `1.5 GiB`. `512M` is 512 MiB, as it is to Docker and systemd."""
    if (match := _SIZE.fullmatch(unquoted(text))) is None:
        raise ValueError(f"{text!r} is not a size; use MB, MiB, GB or GiB, as in 500MB")
    number, prefix, suffix = match.groups(default="")
    base: int = 1000 if suffix.lower() == "b" else 1024
    found = int(float(number) * base ** ("kmgt".index(prefix.lower()) + 1 if prefix else 0))
    if found < _SMALLEST:
        raise ValueError(f"{text!r} is {found:,} bytes, which no process fits in; give a unit, as in 500MB")
    return found
