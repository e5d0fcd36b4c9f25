"""Where a project's store is, when no cache is named."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlencode, urlsplit

from django.db.backends.base.base import BaseDatabaseWrapper

_SETTINGS = {"NAME": "dbname", "USER": "user", "PASSWORD": "password", "HOST": "host", "PORT": "port"}
_NOT_FOR_LIBPQ = frozenset(
    {"assume_role", "context", "cursor_factory", "isolation_level", "pool", "prepare_threshold", "server_side_binding"}
)


def store_beside(database: BaseDatabaseWrapper) -> str | None:
    """Return the URL of the store that goes with a database, if its kind has one."""
    if database.vendor == "postgresql":
        return "postgresql://?" + urlencode(_libpq_parameters(database.settings_dict), quote_via=quote)
    if database.vendor == "sqlite" and not database.is_in_memory_db():  # type: ignore[attr-defined]
        name = str(database.settings_dict["NAME"])
        path = Path(unquote(urlsplit(name).path) if name.startswith("file:") else name).absolute()
        return f"sqlite:///{path.with_name(f'{path.stem}.tplqueue{path.suffix}')}"
    return None


def is_inside(url: str, database: BaseDatabaseWrapper) -> bool:
    """Whether a store is in this database. One that is spelt otherwise counts as apart, which is always safe."""
    if database.vendor != "postgresql" or not url.startswith(("postgresql://", "postgres://")):
        return False
    import psycopg

    try:
        theirs = psycopg.conninfo.conninfo_to_dict(url)
    except psycopg.Error:  # the cache says what is wrong, and keeps the password out of it
        return False
    ours = _libpq_parameters(database.settings_dict)
    return all(theirs.get(name) == ours.get(name) for name in ("service", "host", "hostaddr", "port", "dbname", "user"))


def _libpq_parameters(settings: Mapping[str, Any]) -> dict[str, str]:
    options = settings["OPTIONS"]
    parameters = {
        name: str(value) for name, value in options.items() if name not in _NOT_FOR_LIBPQ and value is not None
    }
    parameters |= {name: str(settings[key]) for key, name in _SETTINGS.items() if settings.get(key)}
    if role := options.get("assume_role"):
        escaped = role.replace("\\", "\\\\").replace(" ", "\\ ")
        parameters["options"] = f"{parameters.get('options', '')} -c role={escaped}".strip()
    return parameters
