"""The tests that every cache must pass. They need pytest, and none of its plugins."""

import pytest

_TOPICS = ("blobs", "concurrency", "finders", "graphs", "inserts", "lifecycle", "listings", "marks", "rows", "support")
pytest.register_assert_rewrite(*(f"{__name__}._{topic}" for topic in _TOPICS))

from tplqueue_adapters.testing.contract._suite import CacheContract  # noqa: E402

__all__ = ["CacheContract"]
