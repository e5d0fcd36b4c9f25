"""Whom the supervisor blames when timeouts pass while the GIL is held."""

import math

from tplqueue_adapters.supervisor._blame import Blame, find_overdue
from tplqueue_adapters.supervisor._table import RunningJob


def kill(blame, late=(), on_time=(), cancelled=()):
    """End a frozen process, and return who is charged a timeout and who is to run alone."""
    times = [(late, math.inf, 1), (on_time, math.inf, math.inf), (cancelled, 1, math.inf)]
    jobs = [RunningJob(1, called_off, 0, timeout, 0, n, n) for names, called_off, timeout in times for n in names]
    charges = blame.charges(jobs, find_overdue(jobs, 9, 0, frozen=True, blocker=0), by_accident=False)
    assert charges.lost == set()
    return set(charges.timed_out), charges.suspects


def test_of_several_late_jobs_only_one_that_is_late_again_by_itself_is_charged():
    blame = Blame()
    assert kill(blame, late="ab") == kill(blame, late="ab") == (set(), {"a", "b"})
    assert kill(blame, late="a") == ({"a"}, set())


def test_a_suspect_that_gets_no_worker_to_itself_is_charged_the_second_time_in_each_attempt():
    blame = Blame()
    assert kill(blame, late="a", on_time="b") == (set(), {"a"})
    assert kill(blame, late="a", on_time="b") == ({"a"}, set())
    assert kill(blame, late="a", on_time="c") == (set(), {"a"})


def test_a_job_that_keeps_making_others_late_runs_alone_so_that_it_can_finish():
    blame = Blame()
    assert kill(blame, late="a", on_time="h") == (set(), {"a"})
    assert kill(blame, late="b", on_time="hc") == (set(), {"b", "h"})


def test_a_cancelled_job_casts_no_suspicion():
    blame = Blame()
    assert kill(blame, cancelled="a", on_time="h") == kill(blame, cancelled="b", on_time="h") == (set(), set())
