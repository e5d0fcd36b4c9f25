"""Where a database is, kept so that its password never shows."""

import itertools
import math
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from tplqueue_adapters.caches.postgres._errors import from_driver

_FORM = (
    "a PostgreSQL URL is postgresql://user:password@host:port/database, with @ / ? % in a password percent-encoded, "
    "and after a ? only options that libpq knows"
)
_SSL_MODES = {"true": "require", "false": "disable"}
_ASYNCPG_ONLY = ("prepared_statement_cache_size", "statement_cache_size")


class Address:
    """libpq's connection parameters, from a URL."""

    def __init__(self, url: str) -> None:
        try:
            parameters: dict[str, Any] | None = conninfo_to_dict(_for_libpq(url))
        except (psycopg.Error, UnicodeError):  # its message quotes the URL, so it must not even be the context
            parameters = None
        if parameters is None or "://" not in url:
            raise ValueError(_FORM)
        user, host, port, database = (parameters.get(name, "") for name in ("user", "host", "port", "dbname"))
        # A password that was not encoded spills into these, and from there it would reach messages.
        if "@" in host + database or port.strip("0123456789,") or "password=" in user + parameters.get("password", ""):
            raise ValueError(_FORM)
        self._parameters: dict[str, Any] = parameters | {"client_encoding": "UTF8"}
        self._shown = f"postgresql://{user and user + '@'}{_endpoints(host, port)}/{database}"

    def connect(self, timeout: float) -> psycopg.Connection[Any]:
        """Log in. An error leads to no exception or local variable with the password, which error trackers record."""
        defaults: dict[str, Any] = {"connect_timeout": math.ceil(timeout)}
        try:
            return psycopg.connect(**defaults | self._parameters)
        except psycopg.Error as error:
            failure = from_driver(self, error)
        raise failure

    def __repr__(self) -> str:
        return self._shown


def _for_libpq(url: str) -> str:
    """Drop the driver that SQLAlchemy's URLs name, and put asyncpg's options in libpq's words."""
    scheme, separator, rest = url.partition("://")
    scheme, _, driver = scheme.lower().partition("+")
    if driver == "asyncpg" and "?" in rest:
        rest, _, query = rest.partition("?")
        options = []
        for option in query.split("&"):
            name, _, value = option.partition("=")
            if name == "ssl":
                options.append(f"sslmode={_SSL_MODES.get(value.lower(), value)}")
            elif name not in _ASYNCPG_ONLY:
                options.append(option)
        rest += "?" + "&".join(options)
    return scheme + separator + rest


def _endpoints(hosts: str, ports: str) -> str:
    """Pair up libpq's two lists again. A single port goes with every host."""
    names = [f"[{host}]" if ":" in host else host for host in hosts.split(",")]
    numbers = ports.split(",") if "," in ports else [ports] * len(names)
    return ",".join(name + (port and f":{port}") for name, port in itertools.zip_longest(names, numbers, fillvalue=""))
