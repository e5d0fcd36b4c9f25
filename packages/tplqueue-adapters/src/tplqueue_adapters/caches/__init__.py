"""Caches: where a `CacheQueue` keeps its graphs. Each is normally chosen by its URL."""

from tplqueue_adapters.caches._sql.formats import without_migrating

__all__ = ["without_migrating"]
