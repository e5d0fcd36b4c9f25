"""The name of a function's module, whether that was imported or runs as a script."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

_SCRIPTS = ("__main__", "__mp_main__")  # the second is the script in a process that multiprocessing has spawned


def importable_name(module: str) -> str:
    """Return the name by which a worker would import a module. With no file, as in a REPL, it stays `__main__`."""
    if module not in _SCRIPTS:
        return module
    script = sys.modules.get(module)
    if (spec := getattr(script, "__spec__", None)) is not None:
        return str(spec.name)
    if (file := getattr(script, "__file__", None)) is None or not Path(file).is_file():
        return "__main__"
    path = Path(file).resolve()
    parts = [path.stem]
    for folder in path.parents:
        if not (folder / "__init__.py").is_file():
            break
        parts.insert(0, folder.name)
    return ".".join(parts)


def payload_id_of(fn: Callable[..., Any]) -> str:
    """Return a task's payload id, where its decorator gives none."""
    if fn.__name__ == "<lambda>":
        raise TypeError("a lambda has no name to store its jobs under; use def, or give payload_id=")
    return f"{importable_name(fn.__module__)}.{fn.__name__}"
