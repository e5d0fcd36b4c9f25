import asyncio
import re

from tests.stored.helpers import App, worker_on


def work(url, name="default"):
    """Run a worker until the queue has no unfinished run, and return the labels of the steps that it ran."""
    app = App()

    async def main():
        async with worker_on(url, app.step, name=name) as queue:
            await queue.join()

    asyncio.run(main())
    return app.calls


def lines(result):
    """What was printed, without colours, and with each gap between columns as a bar."""
    plain = re.sub(r"\x1b\[[0-9;]*m", "", result.stdout)
    return [re.sub(r"(?<=[^\s│])  +", " | ", line.rstrip()) for line in plain.splitlines()]


def complaint(result):
    assert result.stdout == ""
    assert re.fullmatch(r"Error: .*\n", result.stderr)
    return result.stderr
