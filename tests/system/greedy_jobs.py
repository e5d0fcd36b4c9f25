"""Handlers that exit, or whose inputs are more than their worker's memory."""

import asyncio
import sys
from typing import ClassVar

import attrs

import tplqueue


@attrs.frozen
class Part:
    payload_id: ClassVar[str] = "greedy.part"
    megabytes: int


@attrs.frozen
class Join:
    payload_id: ClassVar[str] = "greedy.join"


@attrs.frozen
class Quit:
    payload_id: ClassVar[str] = "greedy.quit"
    in_a_callback: bool


@tplqueue.handler
def part(payload: Part):
    return "x" * (payload.megabytes << 20)


@tplqueue.handler
def join(payload: Join, inputs: list):
    return len(inputs)


@tplqueue.handler
async def leave(payload: Quit):
    if payload.in_a_callback:
        asyncio.get_running_loop().call_later(0, sys.exit, 3)
        await asyncio.Event().wait()
    await asyncio.gather(asyncio.to_thread(sys.exit, 3))
