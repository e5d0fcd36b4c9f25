"""A follow-up that belongs on another queue than its run."""

import attrs

from tplqueue.contracts.values import label


def _queue(name: str) -> str:
    return label(name, "queue")


@attrs.frozen
class FollowUp:
    """As `on_failure`, has `job` stored on `queue`, in the same cache. In memory it stays on the queue of its run."""

    job: object
    queue: str = attrs.field(converter=_queue)
