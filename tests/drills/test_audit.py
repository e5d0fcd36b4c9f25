"""Each of the drill's checks, on a doctored record that it must reject and on its nearest lawful kin."""

import random
import subprocess
from types import SimpleNamespace

import pytest

from tests.drills.audit import Audit, audit_schedule, audit_server, audit_sharing
from tests.drills.audit_life import audit_endings, audit_follow_ups, audit_last_payloads, audit_snoozes
from tests.drills.audit_limits import audit_concurrency, audit_permits, audit_rate
from tests.drills.crew import Crew
from tests.drills.drill import collect_results
from tests.drills.jobs import AT_ONCE, RATE, SHORT, SLOTS, Task
from tests.drills.orphans import end_orphans, survivors
from tests.system.fleet import Fleet
from tests.system.journal import Journal
from tplqueue import Client


def note(event, name="", **details):
    return SimpleNamespace(event=event, name=name, **details)


def start(mark, *inputs, time=None, alone=False, seconds=SHORT, **details):
    """The mark "a2" is an execution of the job "a" by the worker 2, by default at the time 2."""
    pid = int(mark[1])
    return note(
        "start", mark[0], mark=mark, pid=pid, inputs=inputs, time=time or pid, alone=alone, seconds=seconds, **details
    )


def end(mark, time=None):
    return note("end", mark[0], mark=mark, pid=int(mark[1]), time=time or int(mark[1]))


def whole(mark, *inputs, **details):
    return [start(mark, *inputs, **details), end(mark, details.get("time"))]


def result(mark):
    return note("result", mark[0], mark=mark)


def lost(mark):
    return note("lease lost", mark[0], worker=int(mark[1]))


def died(cause):
    return note("died", worker=2, cause=cause)


def repeats(count, **details):
    return [start(f"a2-{number}", time=number - 50, **details) for number in range(count)]


A, B, A2 = whole("a1"), whole("b1", "a1"), whole("a2")
KILL, FREEZE, WITNESS = note("kill", worker=2), note("freeze", worker=2), note("acknowledged", names=["a"])
BLAME = note("blamed", "a", error="given up")
ALONE = [start(f"a2{letter}", time=-9 + place, alone=True) for place, letter in enumerate("xyz")]
RERUN, EARLY = "a ran again after it was acknowledged", "b started before its dependency a had ended"
TWICE = "b fired twice, with no lease lost"
SEGFAULT, OVERDUE = died("was killed by SIGSEGV"), died("was killed, because job 'a' was still running")
KILL_PROCESS = note("kill process", worker=2)

GRAPH_CASES = {
    "nothing went wrong": ([*A, *B], []),
    "an unacknowledged job runs again after a kill": ([*whole("a2", time=-1), KILL, *A, WITNESS, *B], []),
    "a stale copy ends late": ([A2[0], *A, *B, A2[1], lost("a2")], []),
    "a stale copy starts at a thaw": ([FREEZE, *A, *B, *A2, lost("a2")], []),
    "a job never starts": (A, ["b was lost"]),
    "a job never ends": ([*A, B[0]], ["b was lost"]),
    "a result comes from no execution": ([*A, *B, result("b2")], ["b was lost", TWICE]),
    "a job comes from nowhere": ([*A, *B, *whole("c1")], ["c ran but is in no stored run"]),
    "a rerun follows a dependent": ([*A, *B, *A2, lost("a2")], [RERUN]),
    "a rerun follows the witness": ([*A, WITNESS, *A2, *B, lost("a2")], [RERUN]),
    "a freeze is too late to excuse a rerun": ([*A, WITNESS, FREEZE, *A2, *B, lost("a2")], [RERUN]),
    "another worker's freeze excuses nothing": ([FREEZE, *A, *B, *whole("a3"), lost("a3")], [RERUN]),
    "a thaw brings more copies than slots": ([FREEZE, *A, *B, *A2 * (SLOTS + 1), lost("a2")], [RERUN]),
    "a stale copy's result counts": ([FREEZE, *A, *B, *A2, result("a2")], ["a was acknowledged with two", RERUN]),
    "a dependent starts early": ([A[0], *B, A[1]], [EARLY]),
    "only a stale copy has ended": ([*A2, A[0], *B, A[1], lost("a2")], [EARLY]),
    "an input is missing": ([*A, *whole("b1")], ["b got 0 inputs from 1 dependencies"]),
    "a join runs on two healthy workers": ([*A, *B, *whole("b2", "a1"), result("b1")], [TWICE]),
    "a join runs twice in one lease": ([*A, *whole("b2", "a1", time=0.9), *B, KILL, result("b1")], [TWICE]),
    "a job dies three times alone": ([*ALONE, KILL, BLAME, *A, *B], []),
    "a job is blamed too soon": ([*ALONE[1:], KILL, BLAME, *A, *B], ["a became a dead letter after 2 starts alone"]),
    "a job is blamed in company": ([*ALONE, start("a2", time=-1), KILL, BLAME, *A, *B], ["a became a dead letter"]),
    "a job is blamed with no fault": ([*ALONE, lost("a2"), BLAME, *A, *B], ["a became a dead letter, though no"]),
    "a job is blamed for outages": ([*ALONE, note("cut", time=-6), lost("a2"), BLAME, *A, *B], []),
    "a snoozed job runs again": ([start("a2"), note("snooze", "a", mark="a2"), *A, *B], []),
    "a supervisor frees a job at once": ([*A, *whole("b2", "a1", time=0.9), KILL_PROCESS, *B, result("b1")], []),
    "a supervisor frees a job before its process is dead": (
        [*A, start("b2", "a1", time=0.9), KILL_PROCESS, *B, end("b2", 1.1), result("b1")],
        [TWICE],
    ),
    "a crash repeats two jobs a slot": ([*repeats(2 * SLOTS), KILL, *A, *B], []),
    "a crash repeats more": ([*repeats(2 * SLOTS + 1), KILL, *A, *B], ["the death of process 2 repeated 9 jobs"]),
    "a crash repeats more short jobs": ([*repeats(2 * SLOTS + 1, seconds=SHORT / 2), KILL, *A, *B], []),
    "a process dies of a deadly job": ([*A, *B, start("x2", deadly=True), SEGFAULT], []),
    "a process dies of the drill's signal": ([*A, *B, KILL_PROCESS, died("was killed by SIGKILL")], []),
    "a frozen process is killed for it": ([*A, *B, FREEZE, OVERDUE], []),
    "a frozen process crashes": ([*A, *B, FREEZE, SEGFAULT], ["process 2 was killed by SIGSEGV, for no fault"]),
    "a healthy process is killed": ([*A, *B, start("x3", deadly=True), OVERDUE], ["process 2 was killed, because"]),
}
LANE_CASES = {
    "in order": ([*A, *whole("b1")], []),
    "a stale copy runs on beside the next": ([A2[0], *A, *whole("b1"), A2[1], lost("a2")], []),
    "a fair dead letter goes to the back": ([*ALONE, KILL, BLAME, *whole("b1"), *A], []),
    "reordered": ([*whole("b1"), *A], ["b overtook a in its lane"]),
    "overlapped": ([A[0], *whole("b1"), A[1]], ["b overlapped a in its lane"]),
    "an earlier run comes back": ([*A, *whole("b1"), *A2, lost("a2")], [RERUN]),
}


def assert_begin_with(violations, beginnings):
    violations = list(violations)
    assert len(violations) == len(beginnings), violations
    assert all(map(str.startswith, violations, beginnings)), violations


@pytest.mark.parametrize(("journal", "violations"), GRAPH_CASES.values(), ids=GRAPH_CASES)
def test_the_audit_of_a_graph_allows_only_what_at_least_once_does(journal, violations):
    assert_begin_with(Audit(journal, {"a": [], "b": ["a"]}, apart=["x"]).violations(), violations)


@pytest.mark.parametrize(("journal", "violations"), LANE_CASES.values(), ids=LANE_CASES)
def test_the_audit_of_a_lane_goes_by_the_acknowledged_executions(journal, violations):
    audit = Audit([*journal, result("a1"), result("b1")], {"a": [], "b": []}, [["a", "b"]])
    assert_begin_with(audit.violations(), violations)


@pytest.mark.parametrize(("last", "violations"), [("b2", []), ("b3", ["there is no graph"])])
def test_a_workers_share_counts_only_if_it_was_acknowledged(last, violations):
    audit = Audit([*A2, *A, *whole(last, "a1"), result(last)], {"a": [], "b": ["a"]})
    assert_begin_with(audit_sharing(audit.shared([["a", "b"]], {1: "left", 2: "right", 3: "left"})), violations)


@pytest.mark.parametrize(
    ("runs", "skipped", "violations"),
    [
        ([5, 7], 1, []),
        ([5, 5], 1, ["occasion 5 fired 2 times"]),
        ([5, 8], 1, ["occasion 8 fired, but the cursor has not passed it"]),
        ([5], 1, ["1 runs and 1 skipped do not add up to 3 occasions"]),
        ([5, 7], 2, ["2 runs and 2 skipped do not add up to 3 occasions"]),
        ([], 3, ["the schedule never fired"]),
    ],
)
def test_each_occasion_is_either_run_once_or_skipped(runs, skipped, violations):
    assert list(audit_schedule(runs, skipped, range(5, 8))) == violations


def limited(mark, group):
    return start(mark, group=group)


X, Y, Z, X2 = limited("a1", "x"), limited("b1", "y"), limited("c2", "z"), limited("c2", "x")
CONCURRENCY_CASES = {
    "a permit passes on": ([X, Y, end("a1"), X2, end("b1")], []),
    "a dead process's permits pass on": ([X, Y, X2], []),
    "one too many": ([X, Y, Z, end("a1"), end("b1")], ["c made 3 at once, under a limit of 2"]),
    "one too many in a group": ([X, X2, end("a1")], ["c made 2 at once in its group"]),
    "a permit passes on before a death": ([X, X2, start("d1")], ["c made 2 at once in its group"]),
}


@pytest.mark.parametrize(("journal", "violations"), CONCURRENCY_CASES.values(), ids=CONCURRENCY_CASES)
def test_an_execution_holds_its_permits_until_it_or_its_process_ends(journal, violations):
    assert_begin_with(audit_concurrency(journal, [each for each in journal if hasattr(each, "group")]), violations)


@pytest.mark.parametrize(
    ("rest", "is_stale"),
    [
        ([FREEZE, result("a1")], True),
        ([lost("a2"), result("a1")], True),
        ([KILL, result("a1")], False),
        ([FREEZE, result("a2")], False),
    ],
)
def test_only_a_copy_that_may_have_lost_its_lease_is_exempt_from_limits(rest, is_stale):
    assert Audit([*A, *A2, *rest], {"a": []}).may_be_stale(A2[0]) is is_stale


@pytest.mark.parametrize(
    ("times", "violations"),
    [
        ([number / RATE.n for number in range(500)], []),
        ([0, 9, 9, 9, 20], []),
        ([0, 9, 9, 9, 9, 20], ["4 jobs started in 0.00 s"]),
        ([number / RATE.n / 1.1 for number in range(500)], ["500 jobs started in"]),
    ],
)
def test_starts_neither_bunch_nor_outpace_the_rate(times, violations):
    assert_begin_with(audit_rate(times), violations)


@pytest.mark.parametrize(("running", "violations"), [(0, []), (2, ["2 permits of drill.all were never given back"])])
def test_no_permit_is_held_once_every_run_has_ended(running, violations):
    assert list(audit_permits([SimpleNamespace(limit=AT_ONCE, running=running)])) == violations


@pytest.mark.parametrize(
    ("attempt", "rest", "violations"),
    [
        (1, A, []),
        (1, [], ["a slept through its wake"]),
        (2, A, ["a was charged an attempt"]),
        (2, [BLAME, *A], []),
    ],
)
def test_a_snooze_ends_at_its_wake_and_costs_nothing(attempt, rest, violations):
    assert_begin_with(audit_snoozes([note("snooze", "a", attempt=attempt), *rest]), violations)


@pytest.mark.parametrize(
    ("how", "allowed", "journal", "violations"),
    [
        ("expired", ["succeeded", "expired"], [], []),
        ("succeeded", ["succeeded", "expired"], A, []),
        ("expired", ["expired"], A[:1], ["a started, and yet is expired"]),
        ("replaced", ["replaced"], A[:1], ["a started, and yet is replaced"]),
        ("succeeded", ["expired"], A, ["a is succeeded, and should be expired"]),
        ("running", ["failed"], A[:1], ["a is running, and should be failed"]),
    ],
)
def test_a_run_ends_as_it_may_and_has_not_started_if_it_expired_or_was_replaced(how, allowed, journal, violations):
    assert list(audit_endings({"a": how}, {"a": allowed}, journal)) == violations


@pytest.mark.parametrize(("changes", "violations"), [("ab", []), ("ba", ["a was the last change, and never ran"])])
def test_the_last_payload_of_a_debounce_must_run(changes, violations):
    assert list(audit_last_payloads([changes], {"a": "replaced", "b": "succeeded"})) == violations


@pytest.mark.parametrize(("deaths", "follow_ups"), [(0, 0), (0, 1), (1, 0), (1, 1), (1, 2), (2, 1), (2, 2)])
def test_each_death_has_exactly_one_follow_up(deaths, follow_ups):
    violations = [] if deaths == follow_ups else [f"a died {deaths} times, and had {follow_ups} follow-ups"]
    assert list(audit_follow_ups({"a": deaths}, ["follow-up/a"] * follow_ups)) == violations


def test_a_process_left_behind_is_found_and_ended():
    with subprocess.Popen(["sleep", "60"], process_group=0) as left:
        assert survivors(lambda: [left.pid], patience=0) == [left.pid]
        assert_begin_with(end_orphans(left.pid, patience=0), [f"process {left.pid} was left"])
    assert left.returncode == -9


def test_a_deadlock_in_the_servers_log_is_found():
    log = "LOG:  checkpoint starting\nERROR:  deadlock detected\n"
    assert list(audit_server(log)) == ["the server logged ERROR:  deadlock detected"]


def test_a_run_that_is_unfinished_or_gone_is_found(tmp_path):
    with Client("memory://") as client:
        runs = [("a", client.enqueue(Task("a", 0), lane="l")), ("b", "0" * 32)]
        assert_begin_with(collect_results(client, Journal(tmp_path), runs), ["a is stranded", "b is not in the store"])


def test_a_worker_that_dies_by_no_fault_of_the_drills_is_found(tmp_path):
    with Fleet(f"sqlite:///{tmp_path / 'jobs.db'}", tmp_path) as fleet:
        crew = Crew(fleet, random.Random(0), [None])
        crew.staff()
        crew.seats[0].worker.crash()
        crew.staff()
    assert_begin_with(crew.violations, ["a worker died that was not killed, with status -9"])
