"""What one worker's passes decide, with the time passed in."""

import sys
from datetime import timedelta

import pytest

from tests.adapters.schedules.helpers import HOURLY, Replica, Report, at, report, seeded
from tplqueue import CacheUnavailable, Client, DataJob, DataJobRoot, JobRoot, Kernel
from tplqueue_adapters.schedules import Cron, Decision, Every, Schedule, SchedulePass, read_schedules


def test_a_new_schedule_starts_from_now(client):
    replica = Replica(client)
    assert replica.run(at(3)) == Decision("report", "seeded")
    assert replica.run(at(3, 59, 59.999)) == Decision("report", "not_due")
    assert client.statistics().runs == 0

    decision = replica.run(at(4))
    assert decision == Decision("report", "dispatched", at(4), 0, decision.run_id)
    assert client.info(decision.run_id).key == "schedule:report:2020-06-01T04:00:00+00:00"
    assert replica.run(at(4)).outcome == "not_due"


def test_a_scheduled_root_keeps_its_group(client):
    replica = seeded(client, make=lambda occasion: DataJobRoot(report(occasion), group="north"))
    assert client.info(replica.run(at(1)).run_id).group == "north"


def test_after_downtime_one_run_stands_for_the_newest_occasion(client, caplog):
    seeded(client)
    decision = Replica(client).run_and_end(at(5, 30))
    assert (decision.outcome, decision.occasion, decision.skipped) == ("dispatched", at(5), 4)
    assert client.statistics().cancelled == 1
    assert "'report' skipped 4 occasion" in caplog.text

    assert Replica(client).run(at(8)).skipped == 2
    (state,) = read_schedules(client)
    assert (state.last_occasion, state.next_occasion, state.skipped, state.skipped_capped) == (at(8), at(9), 6, False)


@pytest.mark.parametrize(
    ("when", "minutes", "skipped", "capped"),
    [
        (Cron("* * * * *"), 10_001, 10_000, False),
        (Cron("* * * * *"), 1_000_000, 10_000, True),
        (Every(60), 1_000_000, 999_999, False),
    ],
)
def test_counting_says_when_it_stops_short(client, caplog, when, minutes, skipped, capped):
    decision = seeded(client, when).run(at(0, 1 + minutes))
    (state,) = read_schedules(client)
    assert (decision.skipped, decision.skipped_capped) == (state.skipped, state.skipped_capped) == (skipped, capped)
    assert ("more than 10000" in caplog.text) == capped


def test_an_occasion_that_finds_the_last_run_unfinished_is_dropped_and_counted(client, caplog):
    replica = seeded(client)
    first = replica.run(at(1)).run_id
    assert replica.run(at(2)) == Decision("report", "previous_run_in_flight", at(2), 1, first)
    assert replica.run(at(4)) == Decision("report", "previous_run_in_flight", at(4), 2, first)
    assert f"run {first} is unfinished" in caplog.text

    client.cancel(first)
    assert replica.run(at(4, 30)).outcome == "not_due"
    assert replica.run(at(5)).outcome == "dispatched"
    assert (client.statistics().runs, read_schedules(client)[0].skipped) == (1, 3)


def test_a_full_queue_puts_the_occasion_off_and_loses_nothing(cache_url, caplog):
    made = []
    schedules = SchedulePass([Schedule(name, HOURLY, lambda t: made.append(t) or report(t)) for name in "ab"])
    with Client(cache_url, capacity=2) as client:
        schedules.run(client, at(0, 1))
        others = client.enqueue_many([Report("one"), Report("two")])
        for second in range(3):
            assert schedules.run(client, at(1, 0, second)) == [Decision(n, "refused_at_capacity", at(1)) for n in "ab"]
        assert (len(made), caplog.text.count("is full")) == (3, 2)
        assert {(s.last_outcome, s.last_occasion, s.next_occasion) for s in read_schedules(client)} == {
            ("refused_at_capacity", None, at(1))
        }

        for run_id in others:
            client.cancel(run_id)
        decisions = schedules.run(client, at(1, 0, 3))
        assert [(d.outcome, d.occasion, d.skipped) for d in decisions] == [("dispatched", at(1), 0)] * 2


def unavailable(_):
    raise CacheUnavailable("another cache")


def test_a_schedule_that_cannot_make_its_run_stops_no_other(client, caplog):
    faults = {
        "ZeroDivisionError": lambda _: 1 / 0,
        "SystemExit": sys.exit,
        "another cache": unavailable,
        "a payload or a root, not None": lambda _: None,
        "SerializationError": lambda _: Report(17),
        "GraphError": lambda _: JobRoot(print),
    }
    schedules = SchedulePass(Schedule(name, HOURLY, make) for name, make in {**faults, "sound": report}.items())
    schedules.run(client, at(0, 1))
    assert [decision.outcome for decision in schedules.run(client, at(1))] == ["failed"] * 6 + ["dispatched"]
    assert [decision.outcome for decision in schedules.run(client, at(1, 1))] == ["failed"] * 6 + ["not_due"]
    assert [record.exc_info is not None for record in caplog.records if record.levelname == "ERROR"] == [True] * 6
    assert {state.id for state in read_schedules(client) if state.id in (state.error or "")} == faults.keys()


def test_a_failed_occasion_is_tried_again(client):
    answers = [None, Report("at last")]
    replica = seeded(client, make=lambda _: answers.pop(0))
    assert replica.run(at(1)).outcome == "failed"
    decision = replica.run(at(1, 0, 1))
    assert (decision.outcome, decision.occasion, decision.skipped) == ("dispatched", at(1), 0)
    assert read_schedules(client)[0].error is None


def test_a_root_that_is_returned_twice_fails_rather_than_runs_nothing(client):
    root = DataJobRoot(Report("the one"))
    replica = seeded(client, make=lambda _: root)
    assert [replica.run_and_end(at(hour)).outcome for hour in (1, 2)] == ["dispatched", "failed"]
    assert "must build a new root" in read_schedules(client)[0].error


def test_make_gets_the_local_time_and_may_return_a_graph_with_options(client):
    seen = []

    def make(occasion):
        seen.append(occasion.isoformat())
        return DataJobRoot(Report("join"), lane="books", priority=3).after(DataJob(Report("part")))

    decision = seeded(client, Cron("30 0 * * *", "Europe/Warsaw"), make).run(at(23))
    assert (seen, decision.occasion.isoformat()) == (["2020-06-02T00:30:00+02:00"], "2020-06-01T22:30:00+00:00")
    info = client.info(decision.run_id)
    assert (info.lane, info.priority, info.counts["stored"]) == ("books", 3, 2)


def test_only_the_schedules_of_the_clients_queue_are_acted_on(client, cache_url):
    schedules = SchedulePass([Schedule("here", HOURLY, report), Schedule("there", HOURLY, report, queue="mail")])
    assert schedules.run(client, at()) == [Decision("here", "seeded")]
    with Client(cache_url, "mail") as mail, Client(cache_url, "idle") as idle:
        assert schedules.run(mail, at()) == [Decision("there", "seeded")]
        assert (schedules.run(idle, at()), schedules(idle, at())) == ([], None)
        assert [[state.id for state in read_schedules(each)] for each in (client, mail)] == [["here"], ["there"]]


def test_a_function_is_asked_for_the_schedules_on_every_pass(client):
    table = {"a": "@hourly"}
    schedules = SchedulePass(lambda: (Schedule(name, Cron(text), report) for name, text in table.items()))

    def outcomes(now):
        return {decision.schedule: decision.outcome for decision in schedules.run(client, now)}

    assert outcomes(at(0, 1)) == {"a": "seeded"}
    table["b"] = "@hourly"
    assert outcomes(at(0, 1)) == {"a": "not_due", "b": "seeded"}
    table["b"] = "@daily"
    assert outcomes(at(1)) == {"a": "dispatched", "b": "seeded"}
    del table["a"]
    assert outcomes(at(2)) == {"b": "not_due"}


def test_a_step_asks_to_be_called_at_the_next_occasion_even_while_one_fails(client):
    step = SchedulePass([Schedule("sound", HOURLY, report), Schedule("broken", Every(2400), lambda _: None)])
    assert [step(client, at(0, minute)) for minute in (1, 40, 41, 60)] == [at(0, 40), at(1), at(1), at(1, 20)]


def test_a_thousand_schedules_with_nothing_due_cost_one_query_in_five_seconds(cache_url, monkeypatch):
    cache = Kernel().cache(cache_url)
    client = Client(cache)
    schedules = SchedulePass([Schedule(f"tenant {number}", HOURLY, report) for number in range(1000)])
    assert {decision.outcome for decision in schedules.run(client, at())} == {"seeded"}

    transactions, transaction = [], cache.transaction
    monkeypatch.setattr(cache, "transaction", lambda: transactions.append(1) or transaction())
    monkeypatch.delattr(Cron, "_matches")
    monkeypatch.delattr("tplqueue_adapters.schedules._tracked.decode")
    for second in range(1, 11):
        decisions = schedules.run(client, at() + timedelta(seconds=second))
        assert [decision.outcome for decision in decisions] == ["not_due"] * 1000
    assert len(transactions) == 2
    cache.close()


def test_an_outage_in_mid_pass_is_raised_and_loses_no_occasion(client, monkeypatch):
    replica = seeded(client)
    with monkeypatch.context() as patch:
        patch.setattr(client, "enqueue", lambda root, **_: unavailable(root))
        with pytest.raises(CacheUnavailable):
            replica.run(at(1))
    assert replica.run(at(1)).outcome == "dispatched"
