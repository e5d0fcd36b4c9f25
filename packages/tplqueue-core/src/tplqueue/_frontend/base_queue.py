"""What in-memory queues and cache queues do alike: their names, their life, and what each phase of it allows."""

import abc
import enum
import math

from tplqueue._dispatch.deadlock import in_job_of, refuse_to_wait_if
from tplqueue._dispatch.dispatcher import Dispatcher
from tplqueue._frontend.loop_bridge import LoopBridge
from tplqueue._graph.rules import summary
from tplqueue._observe.events import Observer
from tplqueue._observe.hub import Subscription
from tplqueue.contracts.errors import QueueClosed


class Phase(enum.Enum):
    """How far a queue is through its life. The value completes an error message."""

    UNOPENED = "is not open yet; enter it with `async with`"
    OPEN = "is open already"
    DRAINING = "is closing"
    CLOSED = "is closed"
    LENT = "belongs to a CacheQueue; enter and use that instead"


class BaseQueue(abc.ABC):
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._bridge = LoopBridge()
        self._phase = Phase.UNOPENED
        self._fault: BaseException | None = None

    @property
    def id(self) -> str:
        """The id that it was given, or else a unique one. Jobs and events carry it as `queue_id`."""
        return self._dispatcher.identity.id

    @property
    def name(self) -> str:
        """Its name. Workers with the same cache and name share their work."""
        return self._dispatcher.name

    @property
    def max_parallelism(self) -> int | None:
        """How many slots it has, or `None` for no limit."""
        return None if self._dispatcher.slots == math.inf else int(self._dispatcher.slots)

    def pause(self) -> None:
        """Start no more jobs or attempts in this process. Those that are running go on, and so does `enqueue`."""
        self._bridge.call(self._control, True)

    def resume(self) -> None:
        """Start jobs again, or for the first time."""
        self._bridge.call(self._control, False)

    def subscribe(self, observer: Observer) -> Subscription:
        """Send this process's events to `observer`, once however often it is subscribed."""
        self._require(self._phase in (Phase.UNOPENED, Phase.OPEN, Phase.LENT))
        return self._dispatcher.hub.subscribe(observer)

    def _control(self, paused: bool) -> None:
        self._require(self._phase in (Phase.UNOPENED, Phase.OPEN))
        self._dispatcher.paused = paused
        if self._phase is Phase.OPEN:
            self._on_control(paused)

    @abc.abstractmethod
    def _on_control(self, paused: bool) -> None:
        """Act on a pause or resume of the open queue."""

    def _caller_is_own_job(self) -> bool:
        return in_job_of(self._dispatcher.identity)

    def _check_accepting(self) -> None:
        self._require(self._phase is Phase.OPEN or (self._phase is Phase.DRAINING and self._caller_is_own_job()))

    def _check_may_close(self) -> None:
        refuse_to_wait_if(self._caller_is_own_job())
        self._dispatcher.hub.refuse_to_wait_for_self()

    def _require(self, allowed: bool) -> None:
        if not allowed or self._fault is not None:
            raise self._not_open()

    def _not_open(self) -> QueueClosed:
        why = self._phase.value if self._fault is None else f"has stopped on a fault: {summary(self._fault)}"
        error = QueueClosed(f"queue {self.name!r} {why}")
        error.__cause__ = self._fault
        return error
