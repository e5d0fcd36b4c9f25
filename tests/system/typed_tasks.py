"""Checked by mypy and pyright, and never run. Each ignore marks a mistake that both must find."""

# pyright: reportUnnecessaryTypeIgnoreComment=error
from typing import assert_type

from tplqueue import Job, ParallelQueue
from tplqueue_adapters.tasks import App, Handle, provided

app = App()


class Mailer: ...


@app.task(retry="patient", queue="mail")
def send(order: int, template: str = "receipt", mailer: Mailer = provided()) -> bytes:
    return b""


@app.task
async def count(page: str) -> int:
    return 1


@app.task
def read(page: str) -> Job[int]:
    return count.job(page)


@app.task(timeout=5)
async def read_later(page: str) -> Job[int]:
    return count.job(page)


async def calls(queue: ParallelQueue) -> None:
    assert_type(send(17), bytes)
    assert_type(await count("a"), int)
    assert_type(send.enqueue(17, template="x"), Handle[bytes])
    assert_type(send.using(delay=60, key="k").enqueue(17).result(timeout=5), bytes)
    assert_type(await (await count.aenqueue("a")).aresult(), int)
    assert_type(read.enqueue("a").result(), int)
    assert_type(read_later.enqueue("a").result(), int)
    assert_type(app.enqueue(send.job(count.job("a"))).result(), bytes)
    assert_type(await (await queue.enqueue(count.job("a"))), int)
    assert_type(send.handle("id").result(), bytes)

    send("17")  # type: ignore[arg-type]
    send.enqueue("17")  # type: ignore[arg-type]
    send.enqueue()  # type: ignore[call-arg]
    send.enqueue(17, delay=60)  # type: ignore[call-arg]
    send.using(delay=60).enqueue(17, 18)  # type: ignore[arg-type]
    send.using(executor=None)  # type: ignore[call-arg]
    await count.aenqueue(1)  # type: ignore[arg-type]
    app.task(key="k")  # type: ignore[call-overload]
