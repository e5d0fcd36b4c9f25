"""SQLAlchemy's sessions that are scoped to the current task."""

import asyncio

from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import async_scoped_session, async_sessionmaker, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from tplqueue import ParallelQueue, current_job
from tplqueue_adapters.retry import SplitRetry


class Base(DeclarativeBase):
    pass


class Entry(Base):
    __tablename__ = "entries"
    id: Mapped[int] = mapped_column(primary_key=True)


async def test_a_row_that_a_failed_attempt_added_is_not_committed_by_the_next(postgres_url):
    engine = create_async_engine(postgres_url.replace("://", "+psycopg://", 1))
    session = async_scoped_session(async_sessionmaker(engine), asyncio.current_task)

    async def add():
        session.add(Entry())
        if current_job().attempt == 1:
            raise ConnectionError
        await session.commit()

    async with engine.begin() as connection:
        await connection.run_sync(Base.metadata.create_all)
    async with ParallelQueue("test", retry=SplitRetry(immediate_delay=0)) as queue:
        await (await queue.enqueue(add))
    async with engine.connect() as connection:
        rows = await connection.scalar(select(func.count(Entry.id)))
    await engine.dispose()
    assert rows == 1
