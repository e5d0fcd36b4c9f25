"""Finding and counting rows."""

import random
from collections import Counter

import pytest

from tplqueue.contracts import NO_LIMIT, Cache, Stage, Tally, Transaction
from tplqueue_adapters.testing.contract._support import AWKWARD, LONGEST_LABEL, QUEUE, Topic, add, key_of, row, runs_of

_NOT_READY = [stage for stage in Stage if stage is not Stage.READY]


def _totals(tallies: list[Tally]) -> dict[Stage, tuple[int, int]]:
    jobs, timed = Counter[Stage](), Counter[Stage]()
    for tally in tallies:
        jobs[tally.stage] += tally.jobs
        timed[tally.stage] += tally.timed
    return {stage: (count, timed[stage]) for stage, count in jobs.items() if count}


def _whereabouts(transaction: Transaction) -> set[str]:
    """Name the finders that see the run `a`."""
    answers = {
        "ready": transaction.ready(QUEUE, ["p"], 9, lock=False),
        "delayed": transaction.timed(QUEUE, [Stage.DELAYED], None, 9),
        "failed": transaction.timed(QUEUE, [Stage.FAILED], None, 9),
        "head": transaction.lane_heads(QUEUE, ["l"]),
        "counted": transaction.count_runs(QUEUE, None),
        "tallied": _totals(transaction.tally(QUEUE)),
        "listed": transaction.of_run("a", list(Stage), None),
    }
    return {name for name, answer in answers.items() if answer}


class Finders(Topic):
    def test_of_run_gives_the_first_rows_at_those_stages_by_number(self, store: Cache) -> None:
        stages = {300: Stage.READY, 10: Stage.FAILED, 2: Stage.READY, 1: Stage.BLOCKED, 0: Stage.FAILED}
        add(store, *(row("a", number, stage=stage) for number, stage in stages.items()), row("ab", 3))
        with store.transaction() as transaction:
            wanted = [Stage.READY, Stage.FAILED]
            assert [job.number for job in transaction.of_run("a", wanted, None)] == [0, 2, 10, 300]
            assert [job.number for job in transaction.of_run("a", wanted, 3)] == [0, 2, 10]
            assert transaction.of_run("a", [Stage.BLOCKED], 1) == [row("a", 1, stage=Stage.BLOCKED)]
            assert transaction.of_run("missing", wanted, None) == []
            assert [job.number for job in transaction.of_run("a", wanted, None, after=0)] == [2, 10, 300]
            assert [job.number for job in transaction.of_run("a", wanted, 1, after=9)] == [10]
            assert transaction.of_run("a", wanted, None, after=300) == []

    @pytest.mark.parametrize("lock", [False, True])
    def test_ready_goes_on_after_a_place_whether_or_not_a_row_is_there(self, store: Cache, lock: bool) -> None:
        places = [(priority, sequence, number) for priority in (5, 0, -5) for sequence in (2, 4) for number in (0, 2)]
        rows = [
            row(f"{priority}/{sequence}", number, priority=priority, sequence=sequence, payload_id="pps"[at % 3])
            for at, (priority, sequence, number) in enumerate(places)
        ]
        add(store, *reversed(rows))
        afters = {place: at + 1 for at, place in enumerate(places)}
        afters |= {(9, 9, 9): 0, (5, 2, 2**31 - 1): 2, (1, 0, 0): 4, (0, 3, 0): 6, (0, 4, 1): 7, (-9, 0, 0): 12}
        with store.transaction() as transaction:
            for after, skipped in afters.items():
                for limit in (1, 3, 99):
                    assert transaction.ready(QUEUE, ["p", "s"], limit, lock=lock, after=after) == rows[skipped:][:limit]

    @pytest.mark.parametrize("lock", [False, True])
    def test_ready_keeps_one_order_over_many_payload_ids_however_their_rows_are_spread(
        self, store: Cache, lock: bool
    ) -> None:
        # Each id has an early row. Then come a block of the last id, ids that alternate, and an uneven mix.
        kinds = [*range(30), *[29] * 90, *(n % 30 for n in range(90)), *(n * n % 23 for n in range(190))]
        rows = [
            row(f"r{at}", sequence=at, priority=-(at // 150), payload_id=f"p{kind}") for at, kind in enumerate(kinds)
        ]
        add(store, *rows)
        asked = [f"p{kind}" for kind in range(1, 40)]
        for skipped in (0, 25, 140):
            after = (rows[skipped].priority, skipped, 0) if skipped else None
            wanted = [job for job in rows[skipped + 1 :] if job.payload_id in asked]
            for limit in (1, 7, 40, 100, 250, NO_LIMIT):
                with store.transaction() as transaction:
                    assert transaction.ready(QUEUE, asked, limit, lock=lock, after=after) == wanted[:limit]

    def test_due_gives_delayed_rows_by_priority_and_then_by_time(self, store: Cache) -> None:
        times = [(7, 10.0), (0, 1.0), (0, 2.5), (0, 9.0), (-3, 0.5), (-3, 4.0)]
        due = [row(f"{9 - at}", stage=Stage.DELAYED, priority=p, due_at=time) for at, (p, time) in enumerate(times)]
        later = [row(f"later{p}", stage=Stage.DELAYED, priority=p, due_at=10.5) for p in (9, 7, 3, 0, -9)]
        leased = row("leased", stage=Stage.LEASED, priority=8, due_at=1.0)
        add(store, *later, *reversed(due), leased, row("far", stage=Stage.DELAYED, queue="other", due_at=1.0))
        with store.transaction() as transaction:
            for limit in range(1, 8):
                assert transaction.due(QUEUE, 10.0, limit) == due[:limit]
            assert transaction.due(QUEUE, 0.25, 9) == []
            transaction.save([row("9", priority=7)])
            assert transaction.due(QUEUE, 10.0, 2) == due[1:3]

    @pytest.mark.parametrize("lock", [False, True])
    def test_ready_goes_by_priority_sequence_and_number_across_payload_ids(self, store: Cache, lock: bool) -> None:
        chance = random.Random(0)
        rows = []
        for place, sequence in enumerate(chance.sample([*range(1, 300), *range(2**40, 2**40 + 100)], 30)):
            priority = chance.choice([-(2**31) + 1, -1, 0, 0, 2, 10, 2**31 - 1])
            rows += [
                row(f"r{place}", number, priority=priority, sequence=sequence, payload_id=chance.choice("pst"))
                for number in (256, 0, 10, 2)
            ]
        add(store, *rows)
        rows.sort(key=lambda job: (-job.priority, job.sequence, job.number))
        for payload_ids in (["t", "p", "s"], ["s", "unknown", "p"], ["t"]):
            for limit in (1, 7, 50, 1_000):
                with store.transaction() as transaction:
                    found = transaction.ready(QUEUE, payload_ids, limit, lock=lock)
                assert found == [job for job in rows if job.payload_id in payload_ids][:limit]

    @pytest.mark.parametrize("lock", [False, True])
    def test_ready_leaves_out_other_stages_queues_and_payload_ids(self, store: Cache, lock: bool) -> None:
        add(store, *(row("a", number, stage=stage) for number, stage in enumerate(_NOT_READY)))
        add(store, row("b", queue="q2"), row("c", queue="Q"), row("d", payload_id="p2"), row("e", payload_id="P"))
        add(store, row("f", sequence=9))
        with store.transaction() as transaction:
            assert runs_of(transaction.ready(QUEUE, ["p"], 1, lock=lock)) == ["f"]
            assert runs_of(transaction.ready(QUEUE, ["p"], 99, lock=lock)) == ["f"]

    def test_timed_gives_the_earliest_or_latest_of_each_stage(self, store: Cache) -> None:
        times = {"c": 100.0, "a": 9.0, "d": 1e10, "b": 20.5}
        for number, stage in enumerate(_NOT_READY):
            add(store, *(row(name, number, stage=stage, due_at=due_at) for name, due_at in times.items()))
            add(store, row("untimed", number, stage=stage), row("other", number, stage=stage, due_at=1.0, queue="q2"))
        with store.transaction() as transaction:

            def found(stages: list[Stage], until: float | None, limit: int, latest: bool = False) -> str:
                rows = transaction.timed(QUEUE, stages, until, limit, latest=latest)
                assert {job.stage for job in rows} <= set(stages)
                return "".join(sorted(runs_of(rows)))

            for stage in _NOT_READY:
                assert found([stage], None, NO_LIMIT) == "abcd"
            assert found([Stage.DELAYED, Stage.LEASED], None, 2) == "aabb"
            assert found([Stage.FAILED, Stage.SKIPPED], None, 2, latest=True) == "ccdd"
            assert found([Stage.FAILED], 100.0, 2, latest=True) == "bc"
            assert found([Stage.DELAYED], 0.0, 9) == ""

    def test_timed_includes_a_row_due_at_that_very_moment(self, store: Cache) -> None:
        now = 1_800_000_000.123456
        add(store, row("a", stage=Stage.DELAYED, due_at=now), row("b", stage=Stage.DELAYED, due_at=now + 1e-6))
        with store.transaction() as transaction:
            assert transaction.timed(QUEUE, [Stage.DELAYED], now, 9) == [row("a", stage=Stage.DELAYED, due_at=now)]

    def test_expiring_gives_the_unfinished_roots_that_expire_first(self, store: Cache) -> None:
        add(
            store,
            row("c", expires_at=100.0),
            row("a", expires_at=9.0, stage=Stage.BLOCKED),
            row("b", expires_at=20.5, stage=Stage.DELAYED, due_at=500.0),
            row("b", 1, expires_at=1.0),
            row("never"),
            row("ended", expires_at=1.0, stage=Stage.CANCELLED, finished_at=1.0),
            row("other", expires_at=1.0, queue="q2"),
        )
        with store.transaction() as transaction:

            def found(until: float | None, limit: int) -> str:
                return "".join(sorted(runs_of(transaction.expiring(QUEUE, until, limit))))

            assert [found(None, 9), found(None, 2), found(20.5, 9), found(0.0, 9)] == ["abc", "ab", "ab", ""]
            transaction.save([row("a", stage=Stage.BLOCKED), row("never", expires_at=50.0)])
            assert found(None, 2) == "bnever"

    def test_a_lanes_head_has_the_turn_or_else_the_lowest_sequence(self, store: Cache) -> None:
        add(
            store,
            row("a", lane="waiting", sequence=100),
            row("b", lane="waiting", sequence=20, stage=Stage.ARRIVED),
            row("c", lane="waiting", sequence=30, priority=9),
            row("d", lane="waiting", sequence=1, stage=Stage.FAILED, finished_at=1.0),
            row("d", 1, lane="waiting", sequence=1),
            row("e", lane="waiting", sequence=2, queue="q2"),
            row("f", lane="busy", sequence=3),
            row("g", lane="busy", sequence=4, has_turn=True),
            row("h", lane="done", sequence=5, stage=Stage.SUCCEEDED, finished_at=1.0),
            row("i", lane="unasked", sequence=6),
            row("j", sequence=7),
        )
        with store.transaction() as transaction:
            heads = transaction.lane_heads(QUEUE, ["busy", "done", "empty", "waiting"])
        assert sorted(map(key_of, heads)) == [("b", 0), ("g", 0)]

    def test_count_runs_counts_unfinished_roots_up_to_a_limit(self, store: Cache) -> None:
        add(store, row("a"), row("a", 1), row("b", stage=Stage.BLOCKED, lane="l"), row("c", stage=Stage.LEASED))
        add(store, row("d", stage=Stage.FAILED, finished_at=0.0), row("d", 1), row("e", queue="q2"))
        with store.transaction() as transaction:
            assert [transaction.count_runs(QUEUE, limit) for limit in (None, 1, 2, 3, 4)] == [3, 1, 2, 3, 3]
            assert transaction.count_runs("empty", None) == 0

    def test_tally_counts_a_queue_and_a_run(self, store: Cache) -> None:
        add(store, row("a", stage=Stage.FAILED, due_at=1.0), row("a", 1, stage=Stage.FAILED))
        add(store, row("a", 2, stage=Stage.FAILED, payload_id="s"), row("a", 3))
        add(store, row("b"), row("b", 1, payload_id="s"), row("c", stage=Stage.LEASED, due_at=1.0))
        add(store, row("d", queue="q2"), row("e", queue="q2", stage=Stage.FAILED))
        with store.transaction() as transaction:
            whole, run = transaction.tally(QUEUE), transaction.tally(QUEUE, "a")
            assert _totals(transaction.tally("empty")) == _totals(transaction.tally(QUEUE, "missing")) == {}
        assert _totals(whole) == {Stage.FAILED: (3, 1), Stage.READY: (3, 0), Stage.LEASED: (1, 1)}
        assert {tally.payload_id: tally.jobs for tally in whole if tally.stage is Stage.READY} == {"p": 2, "s": 1}
        assert Counter(run) == Counter(
            [Tally(Stage.FAILED, "p", 2, 1), Tally(Stage.FAILED, "s", 1, 0), Tally(Stage.READY, "p", 1, 0)]
        )

    def test_queues_names_each_queue_with_rows_or_marks_once(self, store: Cache) -> None:
        with store.transaction() as transaction:
            assert transaction.queues() == []
        add(store, row("a"), row("b", stage=Stage.FAILED), row("c", queue="Q"), row("d", queue="gone"))
        add(store, row("e", queue="finished", stage=Stage.SUCCEEDED, finished_at=1.0))
        with store.transaction() as transaction:
            transaction.swap_mark("marked", "cursor", "c", None, "v")
            transaction.swap_mark(QUEUE, "worker", "w", None, "v")
            transaction.delete([("d", 0)])
        with store.transaction() as transaction:
            assert sorted(transaction.queues()) == ["Q", "finished", "marked", "q"]

    def test_awkward_names_find_just_their_own_rows(self, store: Cache) -> None:
        names = [*AWKWARD, LONGEST_LABEL, "7", "padded", "%", "_"]
        rows = [row(f"r{n}", queue=name, payload_id=name, lane=name) for n, name in enumerate(names)]
        add(store, *rows)
        with store.transaction() as transaction:
            for name, job in zip(names, rows, strict=True):
                transaction.lock_lanes(name, [name])
                assert transaction.ready(name, names, 9, lock=False) == [job]
                assert transaction.lane_heads(name, names) == [job]
                assert [tally.payload_id for tally in transaction.tally(name) if tally.jobs] == [name]
            assert sorted(transaction.queues()) == sorted(names)

    def test_every_finder_follows_a_row_before_and_after_the_commit(self, store: Cache) -> None:
        def expect(*finders: str) -> set[str]:
            return {"tallied", "listed", *finders}

        with store.transaction() as transaction:
            transaction.add([row("a", lane="l")])
            assert _whereabouts(transaction) == expect("ready", "head", "counted")
        steps = [
            (row("a", lane="l", stage=Stage.DELAYED, due_at=1.0), expect("delayed", "head", "counted")),
            (row("a", lane="l", stage=Stage.FAILED, due_at=2.0, finished_at=2.0), expect("failed")),
            (row("a", lane="l", sequence=2), expect("ready", "head", "counted")),
            (None, set()),
        ]
        for changed, finders in steps:
            with store.transaction() as transaction:
                transaction.delete([("a", 0)]) if changed is None else transaction.save([changed])
                assert _whereabouts(transaction) == finders
            with store.transaction() as transaction:
                assert _whereabouts(transaction) == finders

    def test_a_saved_sequence_or_time_changes_the_order(self, store: Cache) -> None:
        add(store, row("a", lane="l", sequence=1), row("b", lane="l", sequence=2))
        add(store, row("c", stage=Stage.LEASED, due_at=1.0), row("d", stage=Stage.LEASED, due_at=2.0))
        with store.transaction() as transaction:
            transaction.save([row("a", lane="l", sequence=3), row("c", stage=Stage.LEASED, due_at=3.0)])
        with store.transaction() as transaction:
            assert runs_of(transaction.ready(QUEUE, ["p"], 9, lock=False)) == ["b", "a"]
            assert runs_of(transaction.lane_heads(QUEUE, ["l"])) == ["b"]
            assert runs_of(transaction.timed(QUEUE, [Stage.LEASED], 2.5, 9)) == ["d"]
