"""Finding the rows of groups, and those that hold permits."""

import random

import attrs
import pytest

from tplqueue.contracts import ALL_QUEUES, Cache, Stage
from tplqueue_adapters.testing.contract._support import AWKWARD, LONGEST_LABEL, QUEUE, Topic, add, key_of, row, runs_of

_NOT_READY = [stage for stage in Stage if stage is not Stage.READY]


class Groups(Topic):
    def test_ready_groups_goes_round_the_groups_of_the_highest_priority(self, store: Cache) -> None:
        chance = random.Random(0)
        rows = [
            row(f"r{n}", group=chance.choice("bcdefgh"), priority=chance.choice([-4, 0, 3]), payload_id="pst"[n % 3])
            for n in range(40)
        ]
        add(store, *rows, row("top", group="c", priority=2**31 - 1, payload_id="s"))
        with store.transaction() as transaction:
            assert transaction.ready_groups(QUEUE, ["p", "s"], 9, "", None) == (2**31 - 1, ["c"])
            assert transaction.ready_groups(QUEUE, ["p", "s"], 9, "", -4) is None
            for asked in (["p"], ["s", "unknown", "p"]):
                for below, priority in ((9, 3), (3, 0), (1, 0), (0, -4)):
                    names = sorted(
                        {str(job.group) for job in rows if job.priority == priority and job.payload_id in asked}
                    )
                    for after in ("", "a", "b", "dd", "e", "h", "z"):
                        turns = [name for name in names if name > after] + [name for name in names if name <= after]
                        for limit in (1, 3, 99):
                            found = transaction.ready_groups(QUEUE, asked, limit, after, below)
                            assert found == (priority, turns[:limit])

    def test_groups_go_by_code_point_whatever_their_names(self, store: Cache) -> None:
        names = sorted([*AWKWARD, LONGEST_LABEL, LONGEST_LABEL[:-1] + "a", "a", "B", "a b", "ab", "\uffff", "10", "9"])
        rows = [row(f"r{n}", group=name) for n, name in enumerate(names)]
        add(store, *rows)
        with store.transaction() as transaction:
            for place, name in enumerate(names, 1):
                assert transaction.ready_groups(QUEUE, ["p"], 2, name, None) == (0, (names * 2)[place:][:2])
                assert transaction.ready_of_groups(QUEUE, ["p"], 0, [name], 9, lock=False) == [rows[place - 1]]
            assert transaction.tally_groups(QUEUE, 99) == dict.fromkeys(names, 1)

    @pytest.mark.parametrize("lock", [False, True])
    def test_ready_of_groups_gives_the_first_of_each_across_payload_ids(self, store: Cache, lock: bool) -> None:
        chance = random.Random(0)
        rows = [
            row(f"r{n}", number, sequence=n, group="abc"[n % 3], priority=n % 2, payload_id=chance.choice("pst"))
            for n in range(30)
            for number in (0, 2, 10)
        ]
        add(store, *reversed(rows))
        for each in (1, 4, 99):
            with store.transaction() as transaction:
                found = transaction.ready_of_groups(QUEUE, ["s", "p"], 1, ["c", "empty", "a"], each, lock=lock)
            assert {job.group for job in found} == {"a", "c"}
            for group in "ac":
                wanted = [job for job in rows if (job.group, job.priority) == (group, 1) and job.payload_id != "t"]
                assert [job for job in found if job.group == group] == wanted[:each]

    def test_the_finders_of_groups_and_ready_each_see_just_their_own_rows(self, store: Cache) -> None:
        add(store, *(row("a", number, stage=stage, group="g") for number, stage in enumerate(_NOT_READY)))
        add(store, row("b", queue="q2", group="g"), row("c", payload_id="s", group="h", priority=1), row("plain"))
        for stage in (Stage.READY, Stage.LEASED):
            with store.transaction() as transaction:
                job, is_ready = row("a", 0, group="g", stage=stage), stage is Stage.READY
                transaction.save([attrs.evolve(job)])
                assert runs_of(transaction.ready(QUEUE, ["p", "s"], 9, lock=False)) == ["plain"]
                assert transaction.ready_groups(QUEUE, ["p"], 9, "", None) == ((0, ["g"]) if is_ready else None)
                assert transaction.ready_of_groups(QUEUE, ["p"], 0, ["g", "h"], 9, lock=False) == [job] * is_ready
                assert transaction.tally_groups(QUEUE, 9) == ({"g": 1, "h": 1} if is_ready else {"h": 1})

    def test_rows_of_groups_are_counted_with_the_rest_and_the_largest_groups_are_named(self, store: Cache) -> None:
        add(store, *(row(f"r{n}", group=group, priority=n % 2) for n, group in enumerate("abbbcc")), row("plain"))
        add(store, row("alone", queue="q2", group="a"))
        with store.transaction() as transaction:
            assert transaction.tally_groups(QUEUE, 2) == {"b": 3, "c": 2}
            assert transaction.tally_groups("empty", 2) == {}
            assert sum(tally.jobs for tally in transaction.tally(QUEUE)) == 7
            assert sorted(transaction.queues()) == [QUEUE, "q2"]

    def test_permit_holders_are_the_held_rows_with_permits_in_every_queue(self, store: Cache) -> None:
        rows = [row("a", number, stage=stage, permits='["n"]') for number, stage in enumerate(Stage)]
        far = row("far", queue="q2", stage=Stage.LEASED, permits='["m"]', group="g")
        add(store, *rows, far, row("free", stage=Stage.LEASED))
        held = [job for job in rows if job.stage in (Stage.LEASED, Stage.OVERDUE)]
        with store.transaction() as transaction:
            assert sorted(transaction.permit_holders(), key=key_of) == [*held, far]
            transaction.save([attrs.evolve(held[0], stage=Stage.SUCCEEDED), attrs.evolve(held[1], permits=None)])
            transaction.delete([key_of(far)])
            assert transaction.permit_holders() == []

    def test_the_marks_of_the_whole_cache_make_no_queue(self, store: Cache) -> None:
        with store.transaction() as transaction:
            assert transaction.swap_mark(ALL_QUEUES, "limit", "m", None, "v")
        with store.transaction() as transaction:
            assert transaction.marks(ALL_QUEUES, "limit") == {"m": "v"}
            assert transaction.marks(QUEUE, "limit") == {}
            assert transaction.queues() == []
