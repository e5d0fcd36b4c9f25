"""Several workers on one cursor: races, clocks, deploys and resets."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.adapters.schedules.helpers import Replica, at, report, seeded
from tplqueue import CursorMove
from tplqueue_adapters.schedules import Cron, Every, forget_schedule, read_schedules, reset_schedule


def test_three_replicas_that_race_for_ten_occasions_write_ten_runs(client):
    all_have_read = threading.Barrier(3, timeout=60)

    def make(occasion):
        all_have_read.wait()
        return report(occasion)

    replicas = [seeded(client, make=make) for _ in range(3)]
    with ThreadPoolExecutor(3) as threads:
        for hour in range(1, 11):
            decisions = list(threads.map(Replica.run_and_end, replicas, [at(hour)] * 3))
            assert {d.run_id for d in decisions} == {read_schedules(client)[0].last_run_id}
            assert sorted(d.outcome for d in decisions) == ["already_dispatched", "already_dispatched", "dispatched"]
    statistics = client.statistics()
    assert (statistics.cancelled, statistics.runs, read_schedules(client)[0].skipped) == (10, 0, 0)


def test_a_dropped_occasion_is_counted_once_among_replicas(client, monkeypatch):
    first, second = seeded(client), seeded(client)
    run_id = first.run(at(1)).run_id
    info = client.info

    def overtaken(run_id):
        monkeypatch.undo()
        assert first.run(at(2)).outcome == "previous_run_in_flight"
        return info(run_id)

    monkeypatch.setattr(client, "info", overtaken)
    decision = second.run(at(2))
    assert (decision.outcome, decision.run_id) == ("already_dispatched", run_id)
    assert read_schedules(client)[0].skipped == 1


def test_a_clock_that_steps_back_repeats_nothing_and_is_logged_once(client, caplog):
    replica = seeded(client)
    replica.run_and_end(at(1))
    replica.run_and_end(at(2))
    assert "future" not in caplog.text
    assert {replica.run(at(0, minute)).outcome for minute in (30, 60, 61, 120)} == {"not_due"}
    assert [record.levelname for record in caplog.records if "in the future" in record.message] == ["ERROR"]
    assert replica.run(at(3)).outcome == "dispatched"


def test_a_cursor_that_another_worker_wrote_a_moment_later_is_no_error(client, caplog):
    seeded(client)
    assert Replica(client).run(at(0, 0, 59.9)).outcome == "not_due"
    assert "future" not in caplog.text


def test_the_key_keeps_an_occasion_from_running_again_without_its_cursor(client):
    run_id = seeded(client).run_and_end(at(1)).run_id
    forget_schedule(client, "report")
    replica = seeded(client)
    decision = replica.run(at(1))
    assert (decision.outcome, decision.run_id, client.statistics().runs) == ("already_dispatched", run_id, 0)
    assert (replica.run(at(2)).outcome, read_schedules(client)[0].skipped) == ("dispatched", 0)


@pytest.mark.parametrize("changed", [Cron("30 * * * *"), Cron("@hourly", "Asia/Kolkata")])
def test_a_changed_expression_or_zone_takes_effect_from_now(client, changed):
    run_id = seeded(client).run(at(2)).run_id
    replica = Replica(client, changed)
    assert [replica.run(at(9, minute)).outcome for minute in (40, 41)] == ["seeded", "not_due"]
    (state,) = read_schedules(client)
    assert (state.expression, state.zone) == (changed.expression, changed.zone)
    assert (state.next_occasion, state.last_run_id, state.skipped) == (at(10, 30), run_id, 1)
    assert replica.run(at(10, 30)).outcome == "previous_run_in_flight"


def test_going_back_to_an_earlier_expression_runs_nothing_for_the_past(client):
    seeded(client)
    Replica(client, Cron("@yearly")).run(at(0, 2))
    replica = Replica(client)
    assert [replica.run(at(99, minute)).outcome for minute in (30, 31)] == ["seeded", "not_due"]


def test_old_and_new_workers_do_not_starve_a_schedule_during_a_deploy(client):
    old, new = seeded(client), Replica(client, Cron("0,20 * * * *"))
    decisions = [each.run_and_end(at(0, minute)) for minute in range(5, 185, 5) for each in (old, new)]
    assert [decision.outcome for decision in decisions].count("seeded") == 1
    occasions = [decision.occasion for decision in decisions if decision.outcome == "dispatched"]
    assert occasions == [at(0, 20), at(1), at(1, 20), at(2), at(2, 20), at(3)]
    assert read_schedules(client)[0].skipped == 0


def test_old_workers_carry_on_when_a_new_one_is_withdrawn(client):
    old = seeded(client)
    Replica(client, Cron("@yearly")).run(at(0, 2))
    assert old.run(at(1)).outcome == "dispatched"
    assert read_schedules(client)[0].expression == "0 * * * *"


def test_the_cursor_comes_to_show_the_expression_of_the_workers_that_are_left(client):
    old, new = seeded(client), Replica(client, Cron("@daily"))
    new.run(at(0, 2))
    old.run_and_end(at(1))
    assert [new.run(at(hour, 1)).outcome for hour in (1, 2, 3)] == ["not_due", "seeded", "not_due"]
    (state,) = read_schedules(client)
    assert (state.expression, state.next_occasion) == ("0 0 * * *", at(24))


def test_a_reset_brings_back_a_cursor_from_the_future_and_is_noticed_in_five_seconds(client, monkeypatch):
    replica = seeded(client)
    run_id = replica.run(at(1000)).run_id
    replica.run(at(1, 10))
    monkeypatch.setattr(client, "now", lambda: at(1, 10, 1))
    reset_schedule(client, "report")
    assert replica.run(at(1, 10, 5)).outcome == "seeded"
    (state,) = read_schedules(client)
    assert (state.since, state.last_occasion, state.next_occasion, state.skipped) == (at(1, 10, 1), None, at(2), 0)
    decision = replica.run(at(2))
    assert (decision.outcome, decision.run_id) == ("previous_run_in_flight", run_id)


def test_an_occasion_just_after_a_reset_is_not_lost(client, monkeypatch):
    replica = seeded(client)
    monkeypatch.setattr(client, "now", lambda: at(0, 59, 59))
    reset_schedule(client, "report")
    assert replica.run(at(1)).outcome == "dispatched"


def test_a_schedule_that_is_forgotten_but_still_declared_is_seeded_again(client):
    replica = seeded(client)
    forget_schedule(client, "report")
    assert read_schedules(client) == []
    assert replica.run(at(0, 1, 5)).outcome == "seeded"


STORED = {
    "expression": "every 3600s",
    "zone": "UTC",
    "since": "2020-06-01T00:01:00+00:00",
    "last_occasion": "2020-06-01T03:00:00+00:00",
    "next_occasion": "2020-06-01T04:00:00+00:00",
    "last_run_id": "deleted",
    "last_outcome": "dispatched",
    "error": None,
    "skipped": 2,
    "skipped_capped": False,
}


def test_the_stored_format_stays_as_it_is_documented(client):
    client.move_cursors(CursorMove("schedule:report", None, json.dumps(STORED | {"added later": 1})))
    decision = Replica(client, Every(3600)).run(at(5))
    assert json.loads(client.cursor("schedule:report")) == STORED | {
        "last_occasion": "2020-06-01T05:00:00+00:00",
        "next_occasion": "2020-06-01T06:00:00+00:00",
        "last_run_id": decision.run_id,
        "skipped": 3,
    }


def test_an_unreadable_cursor_is_reported_and_left_until_it_is_reset(client, caplog):
    changes = [{"since": None}, {"since": "2020-06-01"}, {"skipped": "2"}, {"last_run_id": 7}]
    texts = ["", "21", "[]", "{}", *(json.dumps(STORED | change) for change in changes)]
    replica = Replica(client)
    for old, text in zip([None, *texts], texts, strict=False):
        client.move_cursors(CursorMove("schedule:report", old, text))
        assert [replica.run(at(hour)).outcome for hour in (5, 6)] == ["failed", "failed"]
        assert (client.cursor("schedule:report"), read_schedules(client)[0].last_outcome) == (text, "failed")
    assert caplog.text.count("cannot be read") == len(texts)

    reset_schedule(client, "report")
    assert replica.run(client.now()).outcome == "seeded"
