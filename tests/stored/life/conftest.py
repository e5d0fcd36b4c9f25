import pytest

from tests.stored.helpers import App


@pytest.fixture
async def any_queue(queues, app: App):
    """One slot, in memory and on each database. The pulse is long, so a missed wake-up shows."""
    async with queues(app.step, slots=1) as (queue,):
        queue.resume()
        yield queue
