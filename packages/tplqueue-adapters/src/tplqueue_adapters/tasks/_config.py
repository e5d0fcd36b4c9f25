"""The configuration that an app goes by."""

import sys
from typing import Any

from tplqueue_adapters.config import load_config
from tplqueue_adapters.tasks._naming import importable_name


def app_config() -> dict[str, Any]:
    """Read the configuration. Importing the running script by its name would define its tasks a second time."""
    config, script = load_config(), importable_name("__main__")
    modules = ["__main__" if name == script and name not in sys.modules else name for name in config["modules"]]
    return config | {"modules": modules}
