"""An executor for jobs that must die on time. Needs the `cli` extra."""

from tplqueue_adapters._extras import needs_extra

with needs_extra("cli", "ProcessPool"):
    from tplqueue_adapters.executors._pool import ProcessPool
    from tplqueue_adapters.executors._process import ProcessDied

__all__ = ["ProcessDied", "ProcessPool"]
