"""Reads from a request's query which runs are meant."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, TypeAlias

from starlette.exceptions import HTTPException

Filter: TypeAlias = tuple[tuple[str, Any], ...]
"""The items of a `RunFilter`, in a form that can name a topic."""

_TEXTS = ("state", "payload_id", "name", "key", "lane", "group", "cause")


def filter_in(query: Mapping[str, str]) -> Filter:
    """Return the filter. With no `queue`, it is meant for them all."""
    return (
        *([("queues", (query["queue"],))] if "queue" in query else []),
        *((name, query[name]) for name in _TEXTS if name in query),
        *((name, _time(query[name], name)) for name in ("since", "until") if name in query),
    )


def number_in(query: Mapping[str, str], name: str) -> int | None:
    """Return a whole number, if it is given."""
    if (text := query.get(name)) is not None and not (text.isdecimal() and len(text) < 19):
        raise HTTPException(400, f"{name} must be a whole number, not {text!r:.40}")
    return None if text is None else int(text)


def _time(text: str, name: str) -> datetime:
    try:
        return datetime.fromtimestamp(float(text), UTC)
    except (ValueError, OverflowError, OSError):
        raise HTTPException(400, f"{name} must be a time in Unix seconds, not {text!r:.40}") from None
