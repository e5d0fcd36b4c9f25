"""Running a suspected poison job alone, so that another crash can be blamed on it, without stopping other work."""

import math

from tplqueue._worker.leases import Lease


class Quarantine:
    """Decides when a worker empties its slots for a suspect, and when it stops doing so.

    A worker waits a tenth of a lease for its other jobs to end. If they do not, it hands the suspect back and passes
    over suspects for a lease, which leaves them to idle workers. In case there are none, it runs suspects beside its
    other jobs for the lease after that; a crash then blames nobody.
    """

    def __init__(self, lease: float) -> None:
        self.suspect: Lease | None = None
        """Leased, and either waiting for the slots to empty or running alone. Meanwhile nothing else is leased."""
        self.until = math.inf
        """When the suspect's wait, or its time alone, runs out."""
        self._lease = lease
        self._gave_up_at = -math.inf
        self._since_last_start = 0.0

    def takes_suspects(self, busy: bool, now: float) -> bool:
        """Whether to lease suspects."""
        return not busy or now - self._gave_up_at > self._lease

    def admit(self, suspect: Lease, since_last_start: float, busy: bool, now: float) -> bool:
        """Hold a suspect back until the slots are empty, or return False if it is to run as any other job does."""
        if busy and now - self._gave_up_at < 2 * self._lease:
            return False
        self.suspect, self.until, self._since_last_start = suspect, now + self._lease / 10, since_last_start
        return True

    def start(self, now: float) -> None:
        """Keep it alone for longer than it can have run before its last crash. After that it is clearly no worse."""
        self.until = now + self._since_last_start + self._lease

    def give_up(self, now: float) -> None:
        """Stop waiting for the slots to empty."""
        self._gave_up_at = now
        self.end()

    def end(self) -> None:
        """Let other work go on."""
        self.suspect, self.until = None, math.inf
