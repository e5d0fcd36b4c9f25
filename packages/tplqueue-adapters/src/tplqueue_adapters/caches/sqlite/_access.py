"""Who may use the files beside a store."""

import contextlib
import os
import sys


def copy_access(store: os.stat_result, descriptor: int) -> None:
    """Let whoever may write to the store write to a new file too, as SQLite does for its log."""
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            if not os.fstat(descriptor).st_size:
                os.fchmod(descriptor, store.st_mode & 0o777)
            if os.geteuid() == 0:
                os.fchown(descriptor, store.st_uid, store.st_gid)
