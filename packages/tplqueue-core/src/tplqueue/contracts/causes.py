"""What dead letters are grouped by."""

import re

_PARTICULARS = re.compile(r"((?:HTTP|status|code|errno)[ =:]*\d{1,3}\b)|[^\s(\[]*[\d@/][^\s,:;)\]]*", re.IGNORECASE)
_LONGEST = 200


def cause_of(summary: str) -> str:
    """Return an error's class and the start of its message, less the numbers, paths and addresses of one case."""
    kind, colon, message = summary[:_LONGEST].partition("\n")[0].partition(":")
    return kind + colon + _PARTICULARS.sub(lambda found: found[1] or "…", message)
