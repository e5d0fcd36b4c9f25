"""Roots are listed and counted by what they are."""

import math
import random
from collections import Counter
from typing import Any

from tplqueue.contracts import NO_LIMIT, Cache, JobRow, RootQuery, Stage
from tplqueue_adapters.testing.contract._support import AWKWARD, QUEUE, Topic, add, row, runs_of

_ENDINGS = (None, Stage.SUCCEEDED, Stage.FAILED, Stage.SKIPPED, Stage.CANCELLED)
_FIELDS = ("key", "lane", "name", "cause", "group", "payload_id")
_EARLIEST, _LATEST = (-math.inf, ""), (math.inf, "")


def _query(*endings: Stage | None, **equal: str | None) -> RootQuery:
    return RootQuery(QUEUE, equal, endings or _ENDINGS, _EARLIEST, _LATEST)


def _place(root: JobRow) -> tuple[float, str]:
    return root.enqueued_at, root.run_id


def _dead(run_id: str, **fields: Any) -> JobRow:
    return row(run_id, stage=Stage.FAILED, due_at=1.0, finished_at=1.0, **fields)


def _random_row(rng: random.Random, run_id: str) -> JobRow:
    job = row(run_id, rng.choice([0, 0, 0, 1]), queue=rng.choice([QUEUE, QUEUE, QUEUE, "other"]))
    job.enqueued_at, job.payload_id = 1e9 + rng.randrange(20) / 3, rng.choice("ab")
    job.key, job.lane, job.name, job.cause, job.group = rng.choices(["a", "b", None], k=5)
    job.stage = rng.choice([Stage.READY, Stage.LEASED, Stage.BLOCKED])
    if (ending := rng.choice(_ENDINGS)) is not None:
        job.stage, job.finished_at = ending, 1.0
    return job


class Listings(Topic):
    def test_roots_and_their_counts_are_what_the_query_matches(self, store: Cache) -> None:
        rng = random.Random(0)
        rows = [_random_row(rng, f"r{rng.getrandbits(32):x}") for _ in range(300)]
        add(store, *rows)
        with store.transaction() as transaction:
            for _ in range(80):
                equal = {n: rng.choice(["a", None if n == "name" else "b"]) for n in _FIELDS if rng.random() < 0.25}
                above, below = sorted(map(_place, rng.sample(rows, 2)))
                bounds = rng.choice([above, _EARLIEST]), rng.choice([below, _LATEST])
                query = RootQuery(QUEUE, equal, rng.sample(_ENDINGS, rng.randint(1, 5)), *bounds)
                matches, limit = sorted(filter(query.matches, rows), key=_place), rng.choice([1, 7, NO_LIMIT])
                assert transaction.roots(query, limit, oldest=True) == matches[:limit], query
                assert transaction.roots(query, limit) == matches[::-1][:limit], query
                assert transaction.count_roots(query) == len(matches), query
                causes = Counter((root.payload_id, root.cause) for root in matches if root.cause is not None)
                assert {(kind, cause): n for kind, cause, n in transaction.tally_causes(query, 9)} == causes, query

    def test_a_root_is_listed_as_it_was_last_saved(self, store: Cache) -> None:
        add(store, row("a"), _dead("b", cause="E"), row("c"))
        with store.transaction() as transaction:
            transaction.save([_dead("a", cause="E"), row("b")])
            transaction.delete([("c", 0)])
            assert runs_of(transaction.roots(_query(cause="E"), 9)) == ["a"]
            assert runs_of(transaction.roots(_query(Stage.FAILED), 9)) == ["a"]
            assert runs_of(transaction.roots(_query(None), 9)) == ["b"]

    def test_roots_are_found_by_any_text_and_the_longest(self, store: Cache) -> None:
        rng = random.Random(0)
        sizes = {"queue": 500, "name": 1_000, "cause": 800} | dict.fromkeys(("key", "lane", "group", "payload_id"), 500)
        # It compresses badly.
        longest = {n: "".join(chr(rng.randrange(0x10000, 0x10FFFE)) for _ in range(s // 4)) for n, s in sizes.items()}
        roots = [_dead(f"r{place}", **dict.fromkeys(_FIELDS, text)) for place, text in enumerate(AWKWARD)]
        add(store, *roots, last := _dead("longest", **longest))
        with store.transaction() as transaction:
            for root in (*roots, last):
                for names in (*([name] for name in _FIELDS), _FIELDS):
                    equal = {name: getattr(root, name) for name in names}
                    assert transaction.roots(RootQuery(root.queue, equal, _ENDINGS, _EARLIEST, _LATEST), 9) == [root]

    def test_tally_causes_gives_the_commonest_first(self, store: Cache) -> None:
        add(store, *(_dead(f"r{place}", cause=cause) for place, cause in enumerate("ABBCCC")))
        with store.transaction() as transaction:
            assert transaction.tally_causes(_query(), 2) == [("p", "C", 3), ("p", "B", 2)]

    def test_roots_from_goes_by_id_through_every_queue_and_passes_over_other_rows(self, store: Cache) -> None:
        add(store, row("b0"), row("a"), row("ab", queue="other"), row("ab", 1, queue="other"), row("abc"), row("a9"))
        with store.transaction() as transaction:
            assert runs_of(transaction.roots_from("", NO_LIMIT)) == ["a", "a9", "ab", "abc", "b0"]
            assert runs_of(transaction.roots_from("ab", 2)) == ["ab", "abc"]
            assert runs_of(transaction.roots_from("ac", 2)) == ["b0"]
            assert transaction.roots_from("c", 2) == []
