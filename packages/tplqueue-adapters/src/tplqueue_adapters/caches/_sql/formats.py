"""When a store of another format is migrated, and how it is refused otherwise."""

import contextlib
import contextvars
from collections.abc import Iterator

from tplqueue import CacheError
from tplqueue_adapters.caches._sql.schema import FORMAT

OLD_FORMAT = 1
LIVE_WORKERS = "SELECT count(*) FROM {prefix}marks WHERE kind = 'worker' AND expires_at > {now}"

opening_migrates = contextvars.ContextVar("opening_migrates", default=True)


@contextlib.contextmanager
def without_migrating() -> Iterator[None]:
    """In this block or decorated function, a SQL cache that opens an older store refuses it and changes nothing."""
    token = opening_migrates.set(False)
    try:
        yield
    finally:
        opening_migrates.reset(token)


def wrong_format(found: int, where: str) -> CacheError:
    """Build the error for a store that this version cannot use as it is."""
    if found == OLD_FORMAT:
        return not_migrated(where, "only reading it does not migrate it; run `tplqueue migrate`")
    return CacheError(
        f"{where} has format {found}, and this tplqueue reads format {FORMAT}; upgrade tplqueue. It is untouched"
    )


def not_migrated(where: str, why: str, kind: type[CacheError] = CacheError) -> CacheError:
    """Build the error for an older store that was left as it is."""
    return kind(f"{where} has format {OLD_FORMAT} and needs format {FORMAT}, but {why}. It is untouched")


def spare_workers(live: int, where: str) -> None:
    """Refuse to migrate unasked under workers of the older format."""
    if live:
        workers = "1 live worker" if live == 1 else f"{live} live workers"
        raise not_migrated(
            where, f"migrating would stop {workers} of an older tplqueue; stop them first, or run `tplqueue migrate`"
        )
