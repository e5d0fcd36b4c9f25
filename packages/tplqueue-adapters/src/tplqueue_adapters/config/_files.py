"""Finding and reading `tplqueue.toml` and `pyproject.toml`."""

import itertools
import math
import os
import re
import stat
import sys
import tomllib
from pathlib import Path
from typing import Any

from tplqueue.contracts import checked_config
from tplqueue_adapters._pasted import duration, pasted_path, unquoted
from tplqueue_adapters.config._sizes import size

_SQLITE = re.compile(r"sqlite(?:\+\w+)?:///(.*)", re.IGNORECASE)
_DURATIONS = {"queues": ("timeout", "lease", "pulse", "grace", "keep_finished", "keep_keys"), "limits": ("per",)}


def load_config(path: str | os.PathLike[str] | None = None) -> dict[str, Any]:
    """Read a file, and then the environment, into a mapping for `Kernel(config=)`. A bad file is a `ValueError`.

    The file is `path`, or `TPLQUEUE_CONFIG`, or the nearest one, or none. If it names modules, its folder is put first
    on `sys.path`.
    """
    named = path or os.environ.get("TPLQUEUE_CONFIG")
    files = [pasted_path(named).absolute()] if named else _candidates()
    config = next(filter(None, map(_load, files)), None)
    if config is None and named:
        raise ValueError(f"{named} has no [tool.tplqueue] table")
    config = config or checked_config({})
    return config | {"cache": os.environ.get("TPLQUEUE_CACHE") or config["cache"]}


def _candidates() -> list[Path]:
    here = Path.cwd()
    # A file names code to run, so the search stops short of a folder such as /tmp, where anybody could have left one.
    above = itertools.takewhile(lambda folder: not folder.stat().st_mode & stat.S_IWOTH, here.parents)
    files = (folder / name for folder in (here, *above) for name in ("tplqueue.toml", "pyproject.toml"))
    return [file for file in files if file.is_file()]


def _load(file: Path) -> dict[str, Any] | None:
    try:
        table = tomllib.loads(file.read_text(encoding="utf-8-sig"), parse_float=_number)
        tools = table.get("tool")
        ours = tools.get("tplqueue") if isinstance(tools, dict) else None
        if file.name == "pyproject.toml" or (ours is not None and len(table) == 1):
            if ours is None:
                return None
            table = ours
        _read_durations(table)
        _read_size(table)
        return _anchored(checked_config(table), file.parent.resolve())
    except OSError as error:
        raise ValueError(f"cannot read the configuration {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError(f"{file} is not UTF-8; save it in that encoding") from None
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from None


def _number(text: str) -> float | None:
    """TOML has no null, so `inf` stands for no limit."""
    return None if float(text) == math.inf else float(text)


def _read_durations(table: object) -> None:
    """Turn the likes of "5m" into seconds. Whatever has the wrong shape is left for `checked_config` to name."""
    for section, keys in _DURATIONS.items():
        entries = table.get(section) if isinstance(table, dict) else None
        for name, options in entries.items() if isinstance(entries, dict) else ():
            for key in keys:
                if isinstance(options, dict) and isinstance(options.get(key), str):
                    try:
                        options[key] = duration(options[key])
                    except ValueError as error:
                        raise ValueError(f"{section}.{name}.{key}: {error}") from None


def _read_size(table: object) -> None:
    worker = table.get("worker") if isinstance(table, dict) else None
    if isinstance(worker, dict) and isinstance(given := worker.get("max_memory"), str | int):
        try:
            worker["max_memory"] = size(str(given))
        except ValueError as error:
            raise ValueError(f"worker.max_memory: {error}") from None


def _store_path(path: str, folder: Path) -> str:
    """Make a store's path absolute. It stays a string, since a `Path` would drop a trailing slash."""
    expanded = os.path.expanduser(path) if "/" in path else path  # noqa: PTH111
    if expanded != path and (folder / path).exists():
        raise ValueError(f"cache could mean {expanded} or {folder / path}; write the one that you mean in full")
    return os.path.join(folder, expanded)  # noqa: PTH118


def _anchored(config: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Make what is relative mean the same from any working folder."""
    sqlite = _SQLITE.fullmatch(unquoted(config["cache"] or ""))
    # What names no file is left for the cache to refuse.
    if sqlite and unquoted(sqlite[1]) not in ("", ":memory:"):
        config["cache"] = "sqlite:///" + _store_path(unquoted(sqlite[1]), folder)
    for name, options in config["observers"].items():
        if "path" in options:
            if not isinstance(options["path"], str):
                raise ValueError(f"observers.{name}.path must be a string, not {type(options['path']).__name__}")
            options["path"] = str(folder / Path(options["path"]).expanduser())
    if config["modules"]:
        sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
    return config
