"""A program for the released tplqueue. Each line on stdin names a call, and is answered with a line of JSON."""

import asyncio
import json
import sys

import psycopg
from app import Say, Slow, say

import tplqueue
from tplqueue import CacheError, CacheQueue, Client, DataJob, DataJobRoot, Kernel, ParallelQueue, QueueClosed
from tplqueue_adapters.caches._sql.schema import FORMAT

assert FORMAT == 1, f"{tplqueue.__file__} is not the released code"

URL = sys.argv[1]
client = Client(URL, capacity=None)  # so that an enqueue reads nothing first
connection = psycopg.connect(URL, autocommit=True) if URL.startswith("postgres") else None


@tplqueue.handler
def wait_for_a_line(payload: Slow):
    print(json.dumps("started"), flush=True)
    return sys.stdin.readline()


async def work():
    kernel = Kernel([say, wait_for_a_line])
    async with CacheQueue(URL, ParallelQueue("default"), kernel=kernel, lease=2, pulse=0.05) as queue:
        print(json.dumps("working"), flush=True)
        await queue.wait_closed()


CALLS = {
    "one": lambda: client.enqueue(Say("old")),
    "slow": lambda: client.enqueue(Slow("slow")),
    "keyed": lambda key: client.enqueue(Say("old"), key=key),
    "graph": lambda width: client.enqueue(
        DataJobRoot(Say("old")).after(*(DataJob(Say("")) for _ in range(int(width))))
    ),
    "borrowed": lambda: client.enqueue(Say("old"), connection=connection),
    "info": lambda run_id: client.info(run_id).id,
    "cancel": client.cancel,
    "work": lambda: asyncio.run(work()),
}

while line := sys.stdin.readline():
    if line.strip():
        name, *arguments = line.split()
        try:
            answer = CALLS[name](*arguments)
        except (CacheError, QueueClosed) as error:
            answer = {"error": type(error).__name__}
        print(json.dumps(answer), flush=True)
