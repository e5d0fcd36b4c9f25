"""Marks: compare and swap, expiry and sweeping."""

from tplqueue.contracts import Cache, MarkKind
from tplqueue_adapters.testing.contract._support import AWKWARD, LONGEST_LABEL, QUEUE, Topic

_HOUR = 3600


class Marks(Topic):
    def test_a_mark_changes_only_from_the_value_that_it_holds(self, store: Cache) -> None:
        steps = [
            (None, None, True, None),
            ("a", "b", False, None),
            ("a", None, False, None),
            (None, "a", True, "a"),
            (None, "b", False, "a"),
            (None, None, False, "a"),
            ("A", "b", False, "a"),
            ("b", None, False, "a"),
            ("a", "a", True, "a"),
            ("a", "", True, ""),
            (None, "b", False, ""),
            ("", None, True, None),
            (None, "c", True, "c"),
        ]
        for old, new, swapped, value in steps:
            held = {} if value is None else {"m": value}
            with store.transaction() as transaction:
                assert transaction.swap_mark(QUEUE, "cursor", "m", old, new) == swapped, (old, new)
                assert transaction.marks(QUEUE, "cursor", "m") == held
            with store.transaction() as transaction:
                assert transaction.marks(QUEUE, "cursor") == held

    def test_marks_are_kept_apart_by_queue_kind_and_name(self, store: Cache) -> None:
        kinds: list[MarkKind] = ["key", "cursor", "worker", "seen", "pause", "limit"]
        places = [(queue, kind) for queue in (QUEUE, "q2") for kind in kinds]
        with store.transaction() as transaction:
            for queue, kind in places:
                for name in ("m", "M", "m2"):
                    assert transaction.swap_mark(queue, kind, name, None, f"{queue} {kind} {name}")
        with store.transaction() as transaction:
            for queue, kind in places:
                assert transaction.marks(queue, kind) == {name: f"{queue} {kind} {name}" for name in ("m", "M", "m2")}
                assert transaction.marks(queue, kind, "m") == {"m": f"{queue} {kind} m"}
                assert transaction.marks(queue, kind, "missing") == {}

    def test_a_marks_name_and_value_stay_the_same_text(self, store: Cache) -> None:
        marks = {text: text for text in (*AWKWARD, "7")} | {LONGEST_LABEL: "long " * 20_000}
        with store.transaction() as transaction:
            for name, value in marks.items():
                assert transaction.swap_mark(LONGEST_LABEL, "key", name, None, value)
        with store.transaction() as transaction:
            assert transaction.marks(LONGEST_LABEL, "key") == marks
            for name, value in marks.items():
                assert transaction.swap_mark(LONGEST_LABEL, "key", name, value, None)

    def test_an_expired_mark_is_absent_before_it_is_swept(self, store: Cache) -> None:
        with store.transaction() as transaction:
            transaction.swap_mark(QUEUE, "key", "old", None, "a", transaction.now() - _HOUR)
            transaction.swap_mark(QUEUE, "key", "live", None, "a", transaction.now() + _HOUR)
        with store.transaction() as transaction:
            assert transaction.marks(QUEUE, "key") == {"live": "a"}
            assert transaction.marks(QUEUE, "key", "old") == {}
            assert not transaction.swap_mark(QUEUE, "key", "live", None, "b")
            assert not transaction.swap_mark(QUEUE, "key", "old", "a", "b")
            assert not transaction.swap_mark(QUEUE, "key", "old", "a", None)
            assert transaction.swap_mark(QUEUE, "key", "old", None, None)
            assert transaction.swap_mark(QUEUE, "key", "old", None, "b")
        with store.transaction() as transaction:
            assert transaction.sweep_marks(QUEUE, 9) == 0
            assert transaction.marks(QUEUE, "key") == {"live": "a", "old": "b"}

    def test_a_swap_sets_the_expiry_anew_and_a_refused_one_does_not(self, store: Cache) -> None:
        with store.transaction() as transaction:
            past = transaction.now() - _HOUR
            for name in ("swapped", "refused"):
                transaction.swap_mark(QUEUE, "worker", name, None, "a")
            assert transaction.swap_mark(QUEUE, "worker", "swapped", "a", "a", past)
            assert not transaction.swap_mark(QUEUE, "worker", "refused", "b", "a", past)
            assert not transaction.swap_mark(QUEUE, "worker", "refused", None, "a", past)
        with store.transaction() as transaction:
            assert transaction.marks(QUEUE, "worker") == {"refused": "a"}

    def test_sweeping_takes_up_to_a_limit_of_one_queues_expired_marks(self, store: Cache) -> None:
        with store.transaction() as transaction:
            now = transaction.now()
            for name in "abcd":
                transaction.swap_mark(QUEUE, "key", name, None, "v", now - _HOUR)
            transaction.swap_mark(QUEUE, "worker", "e", None, "v", now - _HOUR)
            transaction.swap_mark(QUEUE, "key", "live", None, "v", now + _HOUR)
            transaction.swap_mark(QUEUE, "key", "lasting", None, "v")
            transaction.swap_mark("q2", "key", "a", None, "v", now - _HOUR)
        for swept in (3, 2, 0):
            with store.transaction() as transaction:
                assert transaction.sweep_marks(QUEUE, 3) == swept
        with store.transaction() as transaction:
            assert transaction.marks(QUEUE, "key") == {"live": "v", "lasting": "v"}
            assert transaction.sweep_marks("q2", 3) == 1

    def test_drop_mark_deletes_a_mark_only_if_it_holds_that_value(self, store: Cache) -> None:
        with store.transaction() as transaction:
            for name in "ab":
                transaction.swap_mark(QUEUE, "key", name, None, name)
        with store.transaction() as transaction:
            for name in "abc":
                transaction.drop_mark(QUEUE, "key", name, "a")
        with store.transaction() as transaction:
            assert transaction.marks(QUEUE, "key") == {"b": "b"}
