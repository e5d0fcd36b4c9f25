"""Reading the path of a store from its URL."""

from pathlib import Path

_QUOTES = "'\""


def path_in(url: str) -> str:
    """Return the path in `sqlite:///relative/path` or `sqlite:////absolute/path`, whatever driver the scheme names."""
    host, _, path = _unquoted(url.strip()).rstrip().partition("://")[2].partition("/")
    if host == "~" and path:
        host, path = "", f"~/{path}"
    if host or not (path := _unquoted(path)):
        raise ValueError("a SQLite URL is sqlite:///relative/jobs.db or sqlite:////absolute/jobs.db")
    if path == ":memory:":
        raise ValueError("for a store in memory, the URL is memory://")
    if path.endswith("/") or "\0" in path:
        raise ValueError(f"a SQLite URL must name a file, with no NUL in its path, and {path!r} does not")
    if "?" in path:  # as part of the name, it would give a producer and its workers a store each
        raise ValueError("a SQLite URL takes no options after a '?'; pass a SqliteCache(path, timeout=...) instead")
    return path


def located(path: Path) -> Path:
    """Return a path that a later chdir does not change, with a leading `~` or `~user` read as that home folder."""
    if len(path.parts) > 1 and (first := path.parts[0]).startswith("~"):
        try:
            at_home = path.expanduser()
        except RuntimeError:  # there is no such user, so it can only be a folder's name
            return path.absolute()
        if path.exists():
            raise ValueError(
                f"{path} could mean {at_home}, or the file in the folder named {first!r} here; "
                f"write the one that you mean in full, as in {path.absolute()}"
            )
        path = at_home
    return path.absolute()


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in _QUOTES else text
