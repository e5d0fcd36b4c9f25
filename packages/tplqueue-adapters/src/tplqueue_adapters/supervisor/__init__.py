"""Running a worker as processes under a supervisor, which ends and replaces them. Needs the `cli` extra."""

from tplqueue_adapters._extras import needs_extra

with needs_extra("cli", "The supervisor"):
    from tplqueue_adapters.supervisor._running import run_worker
    from tplqueue_adapters.supervisor._settings import Application, Settings

__all__ = ["Application", "Settings", "run_worker"]
