"""Handlers that log, on the loop, on a thread and in a pool's process."""

import logging
import math
from dataclasses import dataclass
from typing import ClassVar

from tplqueue import current_job, handler
from tplqueue_adapters.executors import ProcessPool

log = logging.getLogger("shop")


@dataclass
class OnLoop:
    payload_id: ClassVar[str] = "logs.loop"
    text: str


@dataclass
class OnThread:
    payload_id: ClassVar[str] = "logs.thread"
    text: str


@dataclass
class InPool:
    payload_id: ClassVar[str] = "logs.pool"
    text: str


def speak(text):
    log.info("said %s", text, extra={"order": 17, "ratio": math.nan, "job_id": current_job().id})
    if current_job().attempt == 1:
        raise ValueError(text)


@handler
async def on_loop(payload: OnLoop):
    speak(payload.text)


@handler
def on_thread(payload: OnThread):
    speak(payload.text)


@handler(executor=ProcessPool(1))
def in_pool(payload: InPool):
    speak(payload.text)
