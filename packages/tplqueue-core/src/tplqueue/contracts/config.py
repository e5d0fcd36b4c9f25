"""The shape of a configuration. Messages name keys and types, since a misplaced value may hold a password."""

import functools
from collections.abc import Callable, Collection, Mapping
from typing import Any

from tplqueue.contracts.values import label, limit, optional_limit, seconds, unknown

_KEYS = ("cache", "limits", "modules", "observers", "queues", "retry_policies", "worker")


def _typed(kind: type, wanted: str, value: Any, key: str) -> Any:
    if not isinstance(value, kind):
        raise ValueError(f"{key} must be {wanted}, not {type(value).__name__}")
    return value


def _table(value: Any, key: str, known: Collection[str] | None = None) -> dict[str, Any]:
    table = dict(_typed(Mapping, "a table", value, key))
    for name in table:
        if known is not None and name not in known:
            raise ValueError(f"{unknown('key', name, known)} (in {key})")
        label(name, f"a name in {key}")
    return table


def _policy(value: Any, key: str) -> Any:
    if hasattr(value, "decide"):
        return value
    if "kind" not in (descriptor := _table(value, key)):
        raise ValueError(f"{key} needs the key 'kind', as in kind = 'linear', and has only {list(descriptor)}")
    _typed(str, "a string", descriptor["kind"], f"{key}.kind")
    return descriptor


def _or_none(check: Callable[[Any, str], Any]) -> Callable[[Any, str], Any]:
    return lambda value, key: None if value is None else check(value, key)


_positive = functools.partial(seconds, zero=False)
_QUEUE: dict[str, Callable[[Any, str], Any]] = {
    "max_parallelism": optional_limit,
    "fifo": functools.partial(_typed, bool, "true or false"),
    "capacity": optional_limit,
    "retry": _or_none(lambda value, key: value if isinstance(value, str) else _policy(value, key)),
    "timeout": _or_none(_positive),
    "serializer": label,
    "lease": _positive,
    "pulse": _positive,
    "grace": _or_none(seconds),
    "keep_finished": _or_none(seconds),
    "keep_keys": _or_none(seconds),
}


def _queue(value: Any, key: str, policies: Collection[str]) -> dict[str, Any]:
    options = {name: _QUEUE[name](given, f"{key}.{name}") for name, given in _table(value, key, _QUEUE).items()}
    if isinstance(retry := options.get("retry"), str) and retry not in policies:
        raise ValueError(f"{unknown('retry policy', retry, policies)} (in {key}.retry)")
    if options.get("fifo") and options.get("max_parallelism", 1) != 1:
        raise ValueError(f"{key} is fifo, so it has one slot and takes no max_parallelism")
    return options


def _log_format(value: Any, key: str) -> Any:
    if value not in ("text", "json"):
        raise ValueError(f'{key} must be "text" or "json", not {value!r}')
    return value


_WORKER: dict[str, Callable[[Any, str], Any]] = {
    "processes": lambda value, key: value if value == "auto" else limit(value, key),
    "max_jobs": optional_limit,
    "max_memory": optional_limit,
    "log_format": _log_format,
}


def _worker(value: Any) -> dict[str, Any]:
    return {name: _WORKER[name](given, f"worker.{name}") for name, given in _table(value, "worker", _WORKER).items()}


def _patterns(value: Any, key: str) -> list[str]:
    return [label(each, f"a pattern in {key}") for each in _typed(list, "a list of patterns", value, key)]


_LIMIT: dict[str, Callable[[Any, str], Any]] = {
    "concurrency": limit,
    "rate": limit,
    "per": _positive,
    "burst": limit,
    "per_group": functools.partial(_typed, bool, "true or false"),
    "payload_ids": _patterns,
}


def _limit(value: Any, key: str) -> dict[str, Any]:
    options = {name: _LIMIT[name](given, f"{key}.{name}") for name, given in _table(value, key, _LIMIT).items()}
    if "rate" not in options if "concurrency" not in options else options.keys() & {"rate", "per", "burst"}:
        raise ValueError(f"{key} needs either concurrency, or rate with any of per and burst, but has {list(options)}")
    return options


def _modules(value: Any) -> list[str]:
    names = list(value) if isinstance(value, tuple) else _typed(list, "a list of names", value, "modules")
    for place, name in enumerate(names):
        _typed(str, "a string", name, f"modules[{place}]")
        if "/" in name or name.startswith(".") or name.endswith(".py"):
            raise ValueError(f"modules[{place}] is a path; give the name to import, as in billing.jobs")
    return list(names)


def checked_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy with every top-level key, or raise `ValueError`. Plugins' options are left to the kernel."""

    def section(key: str, check: Callable[[Any, str], Any]) -> dict[str, Any]:
        return {name: check(value, f"{key}.{name}") for name, value in _table(config.get(key, {}), key).items()}

    try:
        cache = _table(config, "the configuration", _KEYS).get("cache")
        policies = section("retry_policies", _policy)
        return {
            "cache": None if cache is None else _typed(str, "a URL, as a string", cache, "cache"),
            "modules": _modules(config.get("modules", [])),
            "retry_policies": policies,
            "limits": section("limits", _limit),
            "queues": section("queues", functools.partial(_queue, policies=policies)),
            "observers": section("observers", _table),
            "worker": _worker(config.get("worker", {})),
        }
    except TypeError as error:
        raise ValueError(str(error)) from None
