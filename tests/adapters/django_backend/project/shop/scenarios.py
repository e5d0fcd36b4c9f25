"""What the tests do inside the project, outside Django's test environment: `python -m shop.scenarios NAME`."""

# ruff: noqa: E402

import asyncio
import contextlib
import io
import os
import signal
import subprocess
import sys
import threading
from datetime import timedelta
from pathlib import Path

import django
import pytest

django.setup()

from django.core.management import call_command
from django.db import connection, connections, transaction
from django.test import override_settings
from django.utils import timezone

from shop import framework, tasks, urls
from shop.framework import backend, exceptions, task
from shop.models import Note, notes
from tests.adapters.django_backend.support import python
from tests.system.fleet import wait_until
from tplqueue import Client, DuplicateKey, JobCancelled, JobStatus
from tplqueue_adapters.django import using
from tplqueue_adapters.django._outbox import Outbox
from tplqueue_adapters.django.models import OutboxRun


def work(*arguments):
    return python("manage.py", "tplqueue", "worker", "--until-empty", *arguments)


@contextlib.contextmanager
def running(*arguments):
    with subprocess.Popen([sys.executable, *arguments]) as process:
        try:
            yield
        finally:
            process.terminate()


def fresh(result):
    return backend.get_result(result.id)


def signals_of(result):
    return [line.split(" ", 1)[1] for line in Path("signals").read_text().splitlines() if line.startswith(result.id)]


def stored():
    return backend.client().statistics().runs


def results():
    Note.objects.create(text="row")
    before = timezone.now()
    echoed = tasks.echo.using(priority=7).enqueue((1, b"two"), {3: None}, a=[4.5])
    found = [tasks.read.enqueue(), asyncio.run(tasks.aread.aenqueue()), urls.from_the_urls.enqueue()]
    pooled, timed_out, unstorable = tasks.in_a_pool.enqueue(), tasks.hang.enqueue(), tasks.unstorable.enqueue()
    retried, often = tasks.flaky.enqueue(2), tasks.flaky.enqueue(99)
    unretried = tasks.flaky.using(retry={"kind": "none"}).enqueue(1)
    later = tasks.echo.using(run_after=(soon := before + timedelta(seconds=2))).enqueue()
    cancelled, handles = tasks.echo.enqueue(), [tasks.count.enqueue(), urls.app_task_from_the_urls.enqueue()]
    backend.client().cancel(cancelled.id)
    ready = fresh(echoed)
    assert (ready.status, ready.attempts, ready.started_at, ready.task) == ("READY", 0, None, echoed.task)
    assert (ready.args, ready.kwargs) == (echoed.args, echoed.kwargs) == ([[1, "two"], {"3": None}], {"a": [4.5]})
    with pytest.raises(TypeError, match="Unsupported type"):
        tasks.echo.enqueue(object())

    work()

    echoed.refresh()
    assert (echoed.status, echoed.return_value, echoed.errors) == ("SUCCESSFUL", [ready.args, ready.kwargs], [])
    assert before <= echoed.enqueued_at <= echoed.started_at == echoed.last_attempted_at <= echoed.finished_at
    assert signals_of(echoed) == ["enqueued READY None", "started RUNNING None", "finished SUCCESSFUL None"]
    assert [fresh(each).return_value for each in found] == [["row"], ["row"], "found"]
    assert [handle.result(0) for handle in handles] == [1, "found too"]
    pid, seen = fresh(pooled).return_value
    assert seen == ["row"] and not fresh(pooled).worker_ids[0].endswith(f":{pid}")
    assert fresh(later).started_at >= soon == fresh(later).task.run_after

    retried = fresh(retried)
    assert (retried.attempts, retried.return_value) == (3, [3, 2, retried.id])
    assert [error.exception_class for error in retried.errors] == [KeyError] * 2
    assert "KeyError: 1" in retried.errors[0].traceback and retried.started_at < retried.last_attempted_at
    assert signals_of(retried)[1:] == ["started RUNNING None"] * 3 + ["finished SUCCESSFUL None"]
    often = fresh(often)
    assert (often.status, often.attempts, len(often.errors)) == ("FAILED", 20, 10)
    assert [line for line in signals_of(often) if "finished" in line] == ["finished FAILED KeyError"]
    assert (fresh(unretried).attempts, signals_of(unretried)[-1]) == (1, "finished FAILED KeyError")
    assert issubclass(fresh(timed_out).errors[-1].exception_class, TimeoutError)
    assert signals_of(timed_out)[-1].startswith("finished FAILED")
    assert "must return JSON data" in fresh(unstorable).errors[-1].traceback
    assert (fresh(cancelled).status, fresh(cancelled).errors[-1].exception_class) == ("FAILED", JobCancelled)

    with pytest.raises(exceptions.TaskResultMismatch):
        tasks.write.get_result(echoed.id)
    for unknown in ["", "0" * 32, "a\0b", "../x", 7, handles[0].id]:
        with pytest.raises(exceptions.TaskResultDoesNotExist):
            backend.get_result(unknown)
    assert echoed.id in python("manage.py", "tplqueue", "show", echoed.id)


def transactions():
    with transaction.atomic():
        lost = tasks.write.using(key="k").enqueue("rolled back")
        tasks.count.enqueue()
        assert fresh(lost).status == "READY"
        transaction.set_rollback(True)
    assert stored() == 0

    with transaction.atomic():
        first = tasks.write.using(key="k", lane="a").enqueue("first")
        assert tasks.write.using(key="k").enqueue("duplicate").id == first.id
        with pytest.raises(DuplicateKey):
            tasks.write.using(key="k", if_exists="raise").enqueue("refused")
        with transaction.atomic():
            undone = tasks.write.enqueue("savepoint")
            transaction.set_rollback(True)
        for result in (lost, undone):
            with pytest.raises(exceptions.TaskResultDoesNotExist):
                result.refresh()
        using(tasks.write, lane="a", priority=100).enqueue("second")
        handle, withdrawn = tasks.count.enqueue(), tasks.count.enqueue()
        assert handle.info().state == "waiting" and withdrawn.cancel()
        with pytest.raises(TimeoutError, match="before this transaction commits"):
            handle.result()
        assert stored() == 0
    assert (stored(), OutboxRun.objects.count(), withdrawn.info().state) == (3, 0, "cancelled")
    assert tasks.write.using(key="k").enqueue("duplicate").args == ["first"]

    @transaction.atomic
    def undone_around_async_code():
        from asgiref.sync import async_to_sync

        async_to_sync(tasks.write.aenqueue)("async")
        async_to_sync(tasks.count.aenqueue)()
        transaction.set_rollback(True)

    undone_around_async_code()
    transaction.set_autocommit(False)
    tasks.write.enqueue("by hand, undone")
    transaction.rollback()
    tasks.write.using(lane="a").enqueue("by hand")
    transaction.commit()
    transaction.set_autocommit(True)
    work()
    assert notes() == ["first", "second", "by hand"]


def a_wake_comes_after_the_commit():
    handle = tasks.approve.enqueue()
    wait_until(lambda: handle.info().counts[JobStatus.SNOOZED])
    with transaction.atomic():
        Note.objects.create(text="approved")
        assert handle.wake()
        (waiting,) = backend.client().jobs(handle.id)
        assert (waiting.status, waiting.snoozes) == (JobStatus.SNOOZED, 1)
        of_another_queue = tasks.read.using(delay=3600).enqueue()
        backend.client().wake(of_another_queue.id)
    assert (handle.result(60), backend.client().result(of_another_queue.id, 60)) == (None, ["approved"])


def a_pending_key_is_taken_at_once_outside_a_transaction():
    pending = tasks.count.using(key="k", key_until="started", delay=3600)
    assert pending.enqueue().id == pending.enqueue().id
    with pytest.raises(DuplicateKey):
        pending.using(if_exists="raise").enqueue()


def a_follow_up_has_the_queue_and_options_of_its_task():
    mail = backend.client("mail")
    assert mail.result(tasks.alert.using(headers={"b": "2"}).enqueue().id, 60) == {"a": "1", "b": "2"}
    tasks.unstorable.using(on_failure=tasks.alert).enqueue()

    def alerts():
        return [mail.info(run.id) for run in mail.runs("succeeded") if run.name == "shop.tasks.alert"]

    wait_until(lambda: len(alerts()) == 2)
    assert [(run.lane, run.priority) for run in alerts()] == [("alerts", 4)] * 2


def a_task_that_is_cancelled_as_it_runs_has_finished():
    result = tasks.wait_for_ever.enqueue()
    wait_until(lambda: len(signals_of(result)) == 2)
    backend.client().cancel(result.id)
    wait_until(lambda: fresh(result).is_finished)
    assert signals_of(result)[2].startswith("finished FAILED")


def beside_a_worker():
    with running("manage.py", "tplqueue", "worker", "--grace=0"):
        handed_back = tasks.wait_for_ever.enqueue()
        a_wake_comes_after_the_commit()
        a_pending_key_is_taken_at_once_outside_a_transaction()
        a_follow_up_has_the_queue_and_options_of_its_task()
        a_task_that_is_cancelled_as_it_runs_has_finished()
    assert sorted(signals_of(handed_back)) == ["enqueued READY None", "started RUNNING None"]


def die_after_a_commit():
    with transaction.atomic():
        transaction.on_commit(lambda: os.kill(os.getpid(), signal.SIGKILL))
        print(tasks.write.using(lane="a").enqueue("crashed").id, flush=True)


def crash():
    run_id = python("-m", "shop.scenarios", "die_after_a_commit", status=-9).strip()
    assert OutboxRun.objects.count() == 1
    return run_id


def crashes():
    run_id = crash()
    assert stored() == 0
    assert (backend.get_result(run_id).status, backend.get_result(run_id).args) == ("READY", ["crashed"])
    work()
    assert (notes(), backend.get_result(run_id).status) == (["crashed"], "SUCCESSFUL")

    crash()
    tasks.write.using(lane="a").enqueue("after")
    assert stored() == 2
    with running("manage.py", "tplqueue", "worker"):
        wait_until(lambda: len(notes()) == 3)
        python("-m", "shop.scenarios", "die_after_a_commit", status=-9)
        wait_until(lambda: len(notes()) == 4)
    assert notes() == ["crashed", "crashed", "after", "crashed"]


def forwarding_twice():
    failing = tasks.flaky.using(retry={"kind": "none"})
    transaction.set_autocommit(False)  # so that nothing is forwarded
    dead, loser = failing.enqueue(1), tasks.write.using(key="k").enqueue("loser")
    rows = list(OutboxRun.objects.all())
    transaction.rollback()
    transaction.set_autocommit(True)
    winner = tasks.write.using(key="k").enqueue("winner")

    def forward():
        Outbox("default", "default").forward(backend.project.cache.store)
        connections.close_all()

    OutboxRun.objects.bulk_create(rows)
    threads = [threading.Thread(target=forward) for _ in range(4)]
    for each in threads:
        each.start()
    for each in threads:
        each.join()
    assert stored() == 2
    work()
    assert (fresh(loser).id, backend.client().result(loser.id, 0), notes()) == (winner.id, "winner", ["winner"])
    backend.client().drop(dead.id)
    OutboxRun.objects.bulk_create(rows)  # as if their forwarder had died before it deleted them
    forward()
    assert (stored(), OutboxRun.objects.count()) == (0, 0)

    debounced = tasks.write.using(key="page", if_exists="replace")
    transaction.set_autocommit(False)
    debounced.enqueue("stale")
    transaction.commit()
    transaction.set_autocommit(True)
    debounced.enqueue("latest")
    assert OutboxRun.objects.count() == 0  # or the stale one would be stored last, and win


def two_databases():
    for alias in connections:
        with transaction.atomic(using=alias):
            tasks.write.enqueue("lost")
            transaction.set_rollback(True, using=alias)
    with transaction.atomic(), transaction.atomic(using="other"):
        tasks.write.using(connection="other").enqueue("lost")
        transaction.set_rollback(True, using="other")
    assert stored() == 0
    with transaction.atomic(using="other"):
        tasks.write.enqueue("kept")
        assert OutboxRun.objects.using("other").count() == 1
    assert stored() == 1


def killed_connections():
    from shop.plain import Async, Plain

    client = Client(url := backend.project.url)
    with running("-m", "tplqueue_adapters.cli", "worker", "shop.plain", "--cache", url, "--parallelism=1"):
        for job in (Plain(), Async()):
            pid = client.result(client.enqueue(job), 60)
            assert client.result(client.enqueue(job), 60) == pid
            with connection.cursor() as cursor:
                cursor.execute("SELECT pg_terminate_backend(%s, 10000)", [pid])
            assert client.result(client.enqueue(job), 60) != pid


def stored_names():
    from dataclasses import dataclass
    from typing import ClassVar

    @dataclass
    class Stranger:
        payload_id: ClassVar[str] = "planted.run"

    Path("planted.py").write_text("open('imported', 'w')")
    run_id = backend.client().enqueue(Stranger())
    with pytest.raises(exceptions.TaskResultDoesNotExist, match=r"planted\.run"):
        backend.get_result(run_id)
    with running("manage.py", "tplqueue", "worker"):
        backend.client().result(tasks.echo.enqueue().id, 60)
    assert backend.client().info(run_id).state == "waiting" and not Path("imported").exists()


def commands():
    def command(*arguments):
        with contextlib.redirect_stdout(printed := io.StringIO()), pytest.raises(SystemExit) as ended:
            call_command("tplqueue", *arguments)
        return ended.value.code, printed.getvalue().strip()

    def enqueued(*flags):
        _, run_id = command("enqueue", "shop.tasks.alert", '{"args": [], "kwargs": {}}', *flags)
        info = backend.client().info(run_id)
        assert backend.get_result(run_id).task.priority == info.priority
        return info.queue, info.lane, info.priority

    assert enqueued() == ("mail", "alerts", 4)
    assert enqueued("--queue=default", "--lane=other", "--priority=0") == ("default", "other", 0)
    assert command("enqueue", "shop.tasks.alert", '{"args": [], "kwargs": {}}', "--priority=500") == (1, "")
    assert command("worker", "--until-empty", "--cache=sqlite:///other.db") == (2, "")
    assert not Path("other.db").exists()


def decorator_keywords():
    if django.VERSION[:2] != (6, 0):  # whose decorator passes none on
        laned = task(lane="a", priority=3)(notes).using(key="k")
        info = backend.client().info(laned.enqueue().id)
        assert (info.lane, info.priority, info.key) == ("a", 3, "k")
    with override_settings(
        TASKS={"default": {"BACKEND": f"{framework.tasks.__name__}.backends.immediate.ImmediateBackend"}}
    ):
        assert using(task(notes), lane="ignored").enqueue().return_value == []


def mistaken_options():
    from tplqueue_adapters.django import options

    for mistake, message in [
        (lambda: options(key="k"), "give it to using"),
        (lambda: options(retyr=1), "retry"),
        (lambda: options(lane="a")(tasks.echo), "beneath @task"),
        (lambda: tasks.echo.using(executor=None), "where the task is defined"),
        (lambda: tasks.echo.using(limits=["api"]), "where the task is defined"),
        (lambda: tasks.echo.using(connection=object()).enqueue(), "Django's connections"),
    ]:
        with pytest.raises(TypeError, match=message):
            mistake()
    with pytest.raises(ValueError, match="queue 'mial'"):  # which no worker of the project would look at
        tasks.count.using(queue="mial").enqueue()
    assert tasks.count.using(queue="mail").enqueue().info().queue == "mail"


if __name__ == "__main__":
    for database in connections:
        call_command("migrate", run_syncdb=True, verbosity=0, database=database)
    globals()[sys.argv[1]]()
