"""The `tplqueue` command. Each subcommand is a module here, and is listed in `_app`."""

import io
import signal
import sys

from tplqueue import PluginError
from tplqueue_adapters._extras import needs_extra

__all__ = ["main"]


def main() -> None:
    """Run the command that `sys.argv` names, and exit."""
    if sys.argv[1:2] == ["worker"] and sys.platform != "win32":  # held until the worker has its handlers
        signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM))
    try:
        with needs_extra("cli", "The tplqueue command"):
            from tplqueue_adapters.cli._app import app
    except PluginError as error:
        sys.exit(f"Error: {error}")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a job's name need not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="tplqueue")
