"""Rows come back as they were stored."""

import random
from typing import Any

import attrs
import pytest

from tplqueue.contracts import Cache, Conflict, JobRow, Stage
from tplqueue_adapters.testing.contract._support import AWKWARD, LONGEST_LABEL, QUEUE, Topic, add, fetch, key_of, row

# No two alike, so that a pair of swapped columns shows.
_CHANGES: dict[str, Any] = {
    "sequence": 2**53 + 1,
    "stage": Stage.OVERDUE,
    "due_at": 1.5,
    "finished_at": 2.5,
    "has_turn": True,
    "held": True,
    "cancelled": True,
    "size": 1_000_000,
    "pending": 3,
    "attempts": 4,
    "losses": 5,
    "alone": True,
    "token": "token",
    "lease": 6.5,
    "started_at": 7.5,
    "replacement": 8,
    "source": 0,
    "result_of": "",
    "progress": "[1, 2]",
    "swept": 9,
    "expires_at": 1234.5,
    "notes": "{}",
    "cause": "OSError",
    "permits": '["n"]',
}


class Rows(Topic):
    def test_every_field_of_a_row_comes_back(self, store: Cache) -> None:
        full = row("a", 999_999, name="n", options="{}", payload='"\\n\n', lane="l", priority=-(2**31) + 1, **_CHANGES)
        full.edges, full.group = "[[1],[[0,false]]]", "g"
        bare = row("b", priority=2**31 - 1)
        add(store, attrs.evolve(full), attrs.evolve(bare))
        assert fetch(store, key_of(full), key_of(bare)) == [full, bare]

    def test_save_stores_each_changing_field_of_just_that_row(self, store: Cache) -> None:
        add(store, *(row("a", number) for number in range(len(_CHANGES) + 1)), row("b"))
        changed = [row("a", number, **{name: _CHANGES[name]}) for number, name in enumerate(_CHANGES, 1)]
        with store.transaction() as transaction:
            transaction.save([attrs.evolve(job) for job in changed])
        assert fetch(store, ("a", 0), *map(key_of, changed), ("b", 0)) == [row("a"), *changed, row("b")]

    def test_one_save_may_mix_large_groups_of_like_rows_with_unique_ones(self, store: Cache) -> None:
        # Beside a large group that changes every field, a row that differs from it in each one field.
        changes: list[dict[str, Any]] = [_CHANGES] * 300 + [{"stage": Stage.LEASED, "due_at": 9.5}] * 40 + [{}] * 40
        changes += [{name: value for name, value in _CHANGES.items() if name != left_out} for left_out in _CHANGES]
        changes += [{"attempts": size} for size in range(1, 20) for _ in range(size)]
        random.Random(0).shuffle(changes)
        keys = [("abc"[place % 3], place // 3) for place in range(len(changes))]
        spared = [row("a", len(keys), losses=1), row("d", losses=1)]
        add(store, *(row(*key, losses=1) for key in keys), *map(attrs.evolve, spared))
        changed = [row(*key, **change) for key, change in zip(keys, changes, strict=True)]
        with store.transaction() as transaction:
            transaction.save(list(map(attrs.evolve, changed)))
        assert fetch(store, *keys, *map(key_of, spared)) == sorted(changed + spared, key=key_of)
        with store.transaction() as transaction:
            leased = transaction.timed(QUEUE, [Stage.LEASED], None, len(keys))
            ready = transaction.ready(QUEUE, ["p"], 2 * len(keys), lock=False)
        for stage, found in ((Stage.LEASED, leased), (Stage.READY, ready)):
            assert sorted(map(key_of, found)) == sorted(key_of(job) for job in changed + spared if job.stage is stage)

    def test_save_fields_stores_those_fields_of_just_those_rows(self, store: Cache) -> None:
        add(store, *(row("a", number, size=number) for number in range(4)))
        lease: dict[str, Any] = {"stage": Stage.LEASED, "due_at": 1.5, "token": "token"}
        changed = [row("a", number, size=number, **lease) for number in (1, 2)]
        with store.transaction() as transaction:
            transaction.save_fields(list(map(attrs.evolve, changed)), tuple(lease))
        assert fetch(store, *(("a", number) for number in range(4))) == [row("a"), *changed, row("a", 3, size=3)]

    def test_save_unread_saves_the_fields_of_roots_that_are_still_held(self, store: Cache) -> None:
        add(store, *(row(name, stage=Stage.LEASED, token=name, size=7) for name in "ab"))
        ended = [row(name, stage=Stage.SUCCEEDED, token=name, attempts=1, size=7) for name in "ab"]
        with store.transaction() as transaction:
            transaction.save_unread(list(map(attrs.evolve, ended)), ("stage", "attempts"))
            assert transaction.get([("a", 0)], lock=False) == ended[:1]
        assert fetch(store, *map(key_of, ended)) == ended

    @pytest.mark.parametrize("asks_more", [False, True])
    @pytest.mark.parametrize(
        "change", [{"token": "theirs"}, {"token": None}, {"cancelled": True}, {"stage": Stage.OVERDUE}, {"run_id": "z"}]
    )
    def test_save_unread_commits_nothing_if_a_root_is_no_longer_held(
        self, store: Cache, change: dict[str, Any], asks_more: bool
    ) -> None:
        held = [row(name, stage=Stage.LEASED, token="mine") for name in "ab"]
        stored = [held[0], attrs.evolve(held[1], **change)]
        add(store, *map(attrs.evolve, stored))

        def end(roots: list[JobRow]) -> None:
            with store.transaction() as transaction:
                transaction.add([row("new")])
                transaction.save_unread([attrs.evolve(root, stage=Stage.SUCCEEDED) for root in roots], ("stage",))
                if asks_more:
                    transaction.ready(QUEUE, ["p"], 1, lock=True)

        with pytest.raises(Conflict):
            end(held)
        assert fetch(store, *map(key_of, stored), ("new", 0)) == stored
        end(held[:1])
        assert [job.stage for job in fetch(store, ("a", 0), ("new", 0))] == [Stage.SUCCEEDED, Stage.READY]

    def test_save_can_clear_every_field_again(self, store: Cache) -> None:
        add(store, row("a", **_CHANGES))
        with store.transaction() as transaction:
            transaction.save([row("a")])
        assert fetch(store, ("a", 0)) == [row("a")]

    def test_text_stays_the_same_text(self, store: Cache) -> None:
        fixed = ("queue", "name", "payload_id", "serializer", "options", "payload", "lane")
        changing = ("token", "result_of", "progress")
        texts = [*AWKWARD, LONGEST_LABEL]
        rows = [row("007", n, **dict.fromkeys(fixed + changing, text)) for n, text in enumerate(texts)]
        rows.append(row("1e3", options="long " * 100_000))
        add(store, *map(attrs.evolve, rows))
        assert fetch(store, *map(key_of, rows)) == rows

        for job in rows:
            job.token = job.result_of = job.progress = texts[job.number - 1]
        with store.transaction() as transaction:
            transaction.save(list(map(attrs.evolve, rows)))
        assert fetch(store, *map(key_of, rows)) == rows

    def test_times_keep_every_digit(self, store: Cache) -> None:
        chance = random.Random(0)
        times = [0.0, 1e-7, 0.1 + 0.2, 1e18, *(chance.uniform(1e9, 4e9) for _ in range(200))]
        changing = ("due_at", "finished_at", "lease", "started_at")
        rows = [
            row("a", number, stage=Stage.DELAYED, enqueued_at=time, **dict.fromkeys(changing, time))
            for number, time in enumerate(times)
        ]
        add(store, *map(attrs.evolve, rows))
        assert fetch(store, *map(key_of, rows)) == rows
        with store.transaction() as transaction:
            transaction.save(list(map(attrs.evolve, rows)))
        assert fetch(store, *map(key_of, rows)) == rows

    @pytest.mark.parametrize("lock", [False, True])
    def test_get_leaves_out_rows_that_do_not_exist(self, store: Cache, lock: bool) -> None:
        add(store, row("a"), row("a", 1), row("b", 1))
        with store.transaction() as transaction:
            assert transaction.get([("A", 0), ("a", 1), ("a", 2), ("b", 0)], lock=lock) == [row("a", 1)]

    def test_changing_a_returned_row_stores_nothing(self, store: Cache) -> None:
        add(store, row("a"))
        with store.transaction() as transaction:
            for job in (*transaction.get([("a", 0)], lock=True), *transaction.ready(QUEUE, ["p"], 1, lock=True)):
                job.attempts = 7
            assert transaction.get([("a", 0)], lock=False) == [row("a")]
        assert fetch(store, ("a", 0)) == [row("a")]

    def test_a_row_is_stored_as_it_was_when_it_was_passed(self, store: Cache) -> None:
        added, saved = row("a"), row("b", attempts=1)
        add(store, row("b"))
        with store.transaction() as transaction:
            transaction.add([added])
            transaction.save([saved])
            added.attempts = saved.attempts = 7
        assert fetch(store, ("a", 0), ("b", 0)) == [row("a"), row("b", attempts=1)]

    def test_delete_takes_only_the_rows_named(self, store: Cache) -> None:
        add(store, row("a"), row("a", 1), row("b"), row("b", 1))
        with store.transaction() as transaction:
            transaction.delete([("a", 1), ("b", 0), ("missing", 0)])
        assert fetch(store, ("a", 0), ("a", 1), ("b", 0), ("b", 1)) == [row("a"), row("b", 1)]

    def test_empty_batches_do_nothing(self, store: Cache) -> None:
        add(store, row("a", lane="l"))
        with store.transaction() as transaction:
            transaction.add([])
            transaction.save([])
            transaction.delete([])
            transaction.write({})
            assert transaction.get([], lock=True) == []
            assert transaction.read([]) == {}
            assert transaction.of_run("a", [], None) == []
            assert transaction.ready(QUEUE, [], 10, lock=True) == []
            assert transaction.timed(QUEUE, [], None, 10) == []
            assert transaction.lane_heads(QUEUE, []) == []
        assert fetch(store, ("a", 0)) == [row("a", lane="l")]

    def test_a_batch_may_hold_thousands_of_rows(self, store: Cache) -> None:
        keys = [("a", number) for number in range(5_100)]
        with store.transaction() as transaction:
            transaction.add([row(*key) for key in keys])
            transaction.write({(*key, "payload"): b"%d" % key[1] for key in keys})
        with store.transaction() as transaction:
            transaction.save([attrs.evolve(job, size=job.number) for job in transaction.get(keys, lock=True)])
        with store.transaction() as transaction:
            assert [job.size for job in transaction.of_run("a", [Stage.READY], None)] == list(range(len(keys)))
            blobs = transaction.read([(*key, "payload") for key in keys])
            assert [int(blobs[*key, "payload"]) for key in keys] == list(range(len(keys)))
            transaction.delete(keys[1:])
        with store.transaction() as transaction:
            assert transaction.of_run("a", list(Stage), None) == [row("a")]
