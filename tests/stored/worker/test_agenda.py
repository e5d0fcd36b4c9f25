"""What the poller does next, for each state and time."""

import math

import attrs
import pytest

from tplqueue._worker.agenda import AT_ONCE, Agenda, Load, Plan
from tplqueue._worker.options import WorkerOptions

OPTIONS = WorkerOptions(lease=40, pulse=2, keep_finished=None)
TIMERS = Plan(timers=True, takeovers=True)
RESTED = Agenda(timers=101, lease=102, check=103, progress=104, renew=105, checked_at=100)


@pytest.mark.parametrize(
    ("agenda", "load", "now", "plan"),
    [
        pytest.param(Agenda(), Load(wanted=8), 100, attrs.evolve(TIMERS, lease=8), id="a new worker looks at once"),
        pytest.param(RESTED, Load(wanted=8), 100, Plan(), id="nothing is due"),
        pytest.param(RESTED, Load(wanted=8), 101, attrs.evolve(TIMERS, lease=8), id="timers may make jobs ready"),
        pytest.param(RESTED, Load(wanted=1, has_news=True), 100, Plan(lease=1), id="so may an outcome"),
        pytest.param(RESTED, Load(), 102, TIMERS, id="no room, so no lease"),
        pytest.param(Agenda(), Load(active=False, wanted=8), 100, Plan(), id="a paused worker takes nothing on"),
        pytest.param(RESTED, Load(active=False, held=1), 105, Plan(renew=True, check=True), id="but keeps what it has"),
        pytest.param(RESTED, Load(held=1, must_renew=True), 100, Plan(renew=True), id="a retry is recorded at once"),
        pytest.param(RESTED, Load(held=1, has_progress=True), 100, Plan(), id="progress waits for its time"),
        pytest.param(
            RESTED,
            Load(active=False, held=1, has_progress=True),
            104,
            Plan(renew=True, progress=True, check=True),
            id="and then goes with a renewal",
        ),
        pytest.param(RESTED.after_hint(100), Load(held=1, wanted=1), 100, Plan(timers=True, lease=1), id="a hint"),
        pytest.param(RESTED.after_hint(100), Load(held=1), 100.05, Plan(timers=True, check=True), id="and its check"),
        pytest.param(RESTED.after_trouble(), Load(held=1), 100, attrs.evolve(TIMERS, renew=True), id="after an outage"),
    ],
)
def test_the_plan(agenda, load, now, plan):
    assert agenda.plan(load, now) == plan


@pytest.mark.parametrize(
    ("load", "due"),
    [
        (Load(active=False), math.inf),
        (Load(), 101),
        (Load(active=False, held=1), 103),
        (Load(held=1, must_renew=True), AT_ONCE),
    ],
)
def test_nothing_is_planned_before_the_next_due_time_and_something_is_then(load, due):
    assert RESTED.next_due(load) == due
    assert due == AT_ONCE or RESTED.plan(load, min(due, 1e9) - 0.001) == Plan()
    assert due == math.inf or RESTED.plan(load, max(due, 0)) != Plan()


@pytest.mark.parametrize(
    ("before", "plan", "granted", "next_timer", "changes"),
    [
        pytest.param(RESTED, TIMERS, 0, math.inf, {"timers": 202}, id="timers come back in a pulse"),
        pytest.param(RESTED, TIMERS, 0, 200.5, {"timers": 200.5}, id="or when a row is due"),
        pytest.param(
            RESTED.after_hint(200), Plan(timers=True), 0, math.inf, {"has_hint": False}, id="hints put off no takeover"
        ),
        pytest.param(RESTED, Plan(renew=True), 0, math.inf, {"renew": 210}, id="four renewals a lease"),
        pytest.param(RESTED, Plan(progress=True), 0, math.inf, {"progress": 201}, id="progress once a second"),
        pytest.param(RESTED, Plan(check=True), 0, math.inf, {"check": 202, "checked_at": 200}, id="a check a pulse"),
        pytest.param(RESTED, Plan(lease=4), 4, math.inf, {"lease": AT_ONCE}, id="a full lease may leave more"),
        pytest.param(RESTED, Plan(lease=4), 3, math.inf, {"lease": 202}, id="a short one leaves none"),
        pytest.param(
            RESTED.after_hint(200),
            Plan(lease=4),
            0,
            math.inf,
            {"lease": 200.02, "owes_second_look": False},
            id="a hint that led to nothing gets a second look",
        ),
    ],
)
def test_the_agenda_after_a_transaction(before, plan, granted, next_timer, changes):
    assert before.after(plan, Load(held=1), granted, next_timer, 200, OPTIONS) == attrs.evolve(before, **changes)


def test_a_lease_granted_after_one_look_is_not_overdue_before_the_next_however_long_the_pulse():
    options = WorkerOptions(lease=30, pulse=600, keep_finished=None)
    assert RESTED.after(TIMERS, Load(), 0, math.inf, 200, options).timers == pytest.approx(220)
