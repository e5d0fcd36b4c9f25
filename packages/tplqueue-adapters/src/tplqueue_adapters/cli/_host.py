"""What a framework's own command, such as Django's `manage.py`, gives ours."""

from typing import Any

import attrs


@attrs.frozen
class Host:
    """It is passed as click's `obj`. Flags still beat it, except that a worker keeps to its cache."""

    config: dict[str, Any] = attrs.field(repr=False)  # it may hold a password
    """In place of the nearest file's. Its cache beats any that an app names."""
    setup: str
    modules: tuple[str, ...]
    """Loaded after the configured modules, or those that are named."""
    queues: tuple[str, ...]
    """Those of a worker."""

    def settings(self, file: dict[str, Any] | None) -> dict[str, Any]:
        """Return the configuration. `file` is what `--config` holds."""
        config = self.config if file is None else file | {"cache": file["cache"] or self.config["cache"]}
        queues = {name: {} for name in self.queues} | config["queues"]
        return config | {"modules": [*config["modules"], *self.modules], "queues": queues}
