"""Producers that wait for room in a full queue."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable


class ProducerLine:
    """Lets producers through one at a time, in order. Only the first is ever woken."""

    def __init__(self) -> None:
        self.waiting: OrderedDict[object, asyncio.Future[None] | None] = OrderedDict()

    async def enter(self, may_pass: Callable[[], bool]) -> object:
        """Wait until first in line and `may_pass()`. The caller stays first until it gives the answer to `leave`."""
        self.waiting[place := object()] = None
        try:
            while not (next(iter(self.waiting)) is place and may_pass()):
                woken = self.waiting[place] = asyncio.get_running_loop().create_future()
                await woken
        except BaseException:
            self.leave(place)
            raise
        return place

    def leave(self, place: object) -> None:
        del self.waiting[place]
        self.wake_first()

    def wake_first(self) -> None:
        """Have the first in line look again."""
        if self.waiting and (woken := next(iter(self.waiting.values()))) is not None and not woken.done():
            woken.set_result(None)
