"""A project's own tests, which both Django's runner and pytest-django run."""

from datetime import timedelta

import pytest
from django.db import transaction
from django.test import TestCase, TransactionTestCase
from django.utils import timezone

from shop import tasks
from shop.framework import exceptions
from shop.models import Note, notes
from tplqueue import JobFailed
from tplqueue_adapters.django import arun_tasks, run_tasks


class Cases:
    def test_every_kind_of_task_sees_the_rows_of_the_test(self):
        Note.objects.create(text="row")
        results = [tasks.read.enqueue(), tasks.aread.enqueue(), tasks.in_a_pool.enqueue()]
        handles = [tasks.count.enqueue(), tasks.count_apart.enqueue(), tasks.count_in_a_pool.enqueue()]
        assert tasks.read.get_result(results[0].id).status == "READY"
        with pytest.raises(TimeoutError, match="run_tasks"):
            handles[0].result()
        run_tasks()
        for result in results:
            result.refresh()
        assert results[0].return_value == results[1].return_value == results[2].return_value[1] == ["row"]
        assert tasks.read.get_result(results[0].id).task.queue_name == "mail"
        assert [handle.result() for handle in handles] == [1, 1, 1]

    async def test_an_async_test_runs_tasks(self):
        await Note.objects.acreate(text="row")
        result, handle = await tasks.aread.aenqueue(), await tasks.count.aenqueue()
        await arun_tasks()
        await result.arefresh()
        assert result.return_value == ["row"]
        assert await handle.aresult(5) == 1

    def test_a_rollback_leaves_no_job(self):
        with transaction.atomic():
            lost = tasks.write.enqueue("lost")
            transaction.set_rollback(True)
        run_tasks()
        assert notes() == []
        with pytest.raises(exceptions.TaskResultDoesNotExist):
            lost.refresh()

    def test_a_key_holds_within_a_test_and_not_beyond(self):
        for _ in range(2):
            tasks.write.using(key="k").enqueue("once")
            run_tasks()
        assert notes() == ["once"]
        tasks.write.enqueue("never run")

    test_a_key_holds_within_a_test_and_not_beyond_again = test_a_key_holds_within_a_test_and_not_beyond

    def test_what_a_task_enqueues_on_commit_runs_too(self):
        tasks.write_after_commit.enqueue("later")
        run_tasks()
        assert notes() == ["later"]

    def test_waits_are_skipped_as_far_as_asked(self):
        tasks.write.using(run_after=timezone.now() + timedelta(hours=2)).enqueue("late")
        run_tasks(timedelta(hours=1))
        assert notes() == []
        run_tasks()
        assert notes() == ["late"]

    def test_a_cancelled_run_does_not_run(self):
        handle = tasks.count.enqueue()
        assert handle.cancel()
        run_tasks()
        assert handle.info().state == "cancelled"

    def test_a_failure_is_raised_and_spoils_no_other_task(self):
        failed = tasks.break_the_transaction.enqueue()
        tasks.write.enqueue("after")
        with pytest.raises(JobFailed, match="IntegrityError"):
            run_tasks()
        failed.refresh()
        assert (failed.status, notes()) == ("FAILED", ["after"])


class TestInATransaction(Cases, TestCase):
    pass


class TestWithCommits(Cases, TransactionTestCase):
    pass


@pytest.mark.django_db
def test_a_plain_function():
    tasks.write.enqueue("row")
    run_tasks()
    assert notes() == ["row"]
