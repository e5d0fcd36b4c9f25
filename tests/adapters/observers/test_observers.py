import asyncio
import io
import logging
import sys
import threading
from typing import NamedTuple

import pytest
from rich.console import Console

from tplqueue import CacheQueue, Job, JobRoot, JobStatus, Kernel, ParallelQueue, current_job
from tplqueue_adapters.observers import ConsoleObserver, LoggingObserver
from tplqueue_adapters.retry import LinearBackoff

AWKWARD = "[/red]{0}%s\x1b[2J\nforged\u202e"
ESCAPED = r"[/red]{0}%s\x1b[2J\nforged\u202e"


async def fine():
    current_job().progress(1, 2)


async def broken():
    raise OSError("disk\nfull")


async def observe(observer, root, name="etl"):
    async with ParallelQueue(name) as queue:
        queue.subscribe(observer)
        await queue.enqueue(root)


def mixed_graph():
    return JobRoot(fine, name="top").after(Job(fine), Job(broken, retry=LinearBackoff(2, 0)))


def screen(**options):
    return Console(file=io.StringIO(), width=120, **options)


def logged(caplog, name="tplqueue.events"):
    return [record for record in caplog.records if record.name == name]


async def test_logging_gives_each_event_a_level_that_fits_it(caplog):
    caplog.set_level(logging.DEBUG)
    await observe(LoggingObserver(), mixed_graph())
    assert {(record.job_event.status.name, record.levelname) for record in logged(caplog)} == {
        ("ENQUEUED", "DEBUG"),
        ("RUNNING", "DEBUG"),
        ("PROGRESS", "DEBUG"),
        ("SUCCEEDED", "INFO"),
        ("SKIPPED", "INFO"),
        ("REQUEUED", "WARNING"),
        ("FAILED", "ERROR"),
    }


async def test_a_logged_failure_names_its_job_and_error_without_a_second_traceback(caplog):
    root = JobRoot(broken)
    await observe(LoggingObserver(logging.getLogger("app")), root)
    (record,) = logged(caplog, "app")
    assert record.getMessage().startswith(f"etl: broken failed (job {root.id}, attempt 1, ")
    assert record.getMessage().endswith(r"OSError('disk\nfull')")
    assert record.exc_info is None


async def test_a_name_cannot_forge_a_log_line(caplog):
    caplog.set_level(logging.INFO)
    await observe(LoggingObserver(), JobRoot(fine, name=AWKWARD))
    (record,) = logged(caplog)
    assert record.getMessage().startswith(f"etl: {ESCAPED} succeeded")


async def test_configuration_subscribes_observers_by_name_and_closes_them(caplog, capsys):
    caplog.set_level(logging.INFO)
    kernel = Kernel(config={"observers": {"logging": {"logger": "audit"}, "console": {}}})
    async with ParallelQueue("etl", kernel=kernel) as queue:
        await queue.enqueue(fine)
    assert [record.job_event.status for record in logged(caplog, "audit")] == [JobStatus.SUCCEEDED]
    out, err = capsys.readouterr()
    assert out == ""
    assert "1/1" in err


async def test_the_bar_counts_every_job_and_what_went_wrong():
    console = screen()
    with ConsoleObserver(console) as observer:
        await observe(observer, mixed_graph())
    (line,) = console.file.getvalue().splitlines()
    assert line.startswith("etl")
    assert "3/3" in line
    assert "1 retried, 1 failed, 1 skipped" in line


async def test_the_bar_counts_stored_jobs_that_no_worker_has_leased_yet():
    class Unhandled(NamedTuple):
        payload_id = "unhandled"

    console = screen()
    with ConsoleObserver(console) as observer:
        async with CacheQueue("memory://", ParallelQueue("etl"), paused=True) as queue:
            queue.subscribe(observer)
            await queue.enqueue_many([Unhandled(), Unhandled()])
    assert "0/2" in console.file.getvalue()


async def test_each_queue_has_its_own_bar_and_its_name_stays_text():
    console = screen()
    with ConsoleObserver(console) as observer:
        await observe(observer, JobRoot(fine), name=AWKWARD)
        await observe(observer, JobRoot(fine).after(Job(fine)))
    first, second = console.file.getvalue().splitlines()
    assert first.startswith(ESCAPED) and "1/1" in first
    assert second.startswith("etl") and "2/2" in second


async def test_a_running_job_that_reports_progress_has_a_bar():
    console, drawn = screen(), asyncio.Event()

    async def upload():
        current_job().progress(3, 10)
        await drawn.wait()

    async def close_at_progress(event):
        if event.status is JobStatus.PROGRESS:
            observer.close()
            drawn.set()

    observer = ConsoleObserver(console)
    async with ParallelQueue("etl") as queue:
        queue.subscribe(observer)
        queue.subscribe(close_at_progress)
        await queue.enqueue(upload)
    queue_bar, job_bar = console.file.getvalue().splitlines()
    assert "0/1" in queue_bar
    assert "upload" in job_bar and "3/10" in job_bar


async def test_a_late_subscription_never_shows_more_done_than_there_is():
    console = screen()
    with ConsoleObserver(console) as observer:
        async with ParallelQueue("etl", paused=True) as queue:
            await queue.enqueue_many([JobRoot(fine), JobRoot(fine)])
            queue.subscribe(observer)
    assert "2/2" in console.file.getvalue()


async def test_piped_output_stays_in_its_pipe_and_the_terminal_is_given_back(capsys):
    console, stderr, threads = screen(force_terminal=True, _environ={}), sys.stderr, set(threading.enumerate())
    with ConsoleObserver(console) as observer:
        await observe(observer, JobRoot(fine))
        print("result")
    assert capsys.readouterr().out == "result\n"
    assert console.file.getvalue().endswith("\x1b[?25h")  # shows the cursor
    assert sys.stderr is stderr
    for thread in set(threading.enumerate()) - threads:
        thread.join(10)
        assert not thread.is_alive()


def test_an_observer_that_saw_nothing_prints_nothing():
    console = screen()
    ConsoleObserver(console).close()
    assert console.file.getvalue() == ""


def test_a_blank_logger_name_is_refused():
    with pytest.raises(ValueError, match="logger"):
        LoggingObserver(" ")
