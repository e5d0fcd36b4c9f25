"""What dead letters are grouped by."""

import re

_TIMED_OUT_JOB = re.compile(r"""\ATimeoutError: job ['"].*['"] (?=timed out after )""")
_KEPT = r"(?:HTTP|status|code|errno)[ =:]*\d{1,3}\b|(?<=^ job timed out after )\S+"
_PARTICULARS = re.compile(rf"({_KEPT})|[^\s(\[]*[\d@/][^\s,:;)\]]*", re.IGNORECASE)
_LONGEST = 200


def cause_of(summary: str) -> str:
    """Return an error's class and the start of its message, less the numbers, paths and addresses of one case.

    A job's timeout is a setting, so it stays. The job's name, which may be a file's or a customer's, does not.
    """
    summary = _TIMED_OUT_JOB.sub("TimeoutError: job ", summary)
    kind, colon, message = summary[:_LONGEST].partition("\n")[0].partition(":")
    return kind + colon + _PARTICULARS.sub(lambda found: found[1] or "…", message)
