"""What a statement costs must not depend on how much else is stored."""

import contextlib
import math
import re
from collections import Counter

import apsw
import attrs
import pytest

from tests.adapters.sqlite_helpers import on_connect
from tplqueue.contracts import JobRow, RootQuery, Stage
from tplqueue_adapters.caches._sql.schema import LISTED_BY
from tplqueue_adapters.caches.sqlite import MemoryCache, SqliteCache
from tplqueue_adapters.caches.sqlite._dialect import SqliteStatements, numbered

SQL = SqliteStatements()
STATEMENTS = {name: text for name, text in vars(SQL).items() if isinstance(text, str)} | {
    f"timed, latest={latest}": SQL.timed((Stage.DELAYED, Stage.LEASED), latest) for latest in (False, True)
}
LISTINGS = {f"roots by {by}": SQL.roots(by, [], oldest=False) for by in LISTED_BY}
LISTINGS |= {f"tally by {by}": SQL.tally_roots(by, [], causes=True) for by in LISTED_BY}
ENDINGS = (None, Stage.SUCCEEDED, Stage.FAILED)


def query(endings=ENDINGS, below=math.inf, **equal):
    return RootQuery("q", equal, endings, (-math.inf, ""), (below, ""))


def job(run_id, sequence, stage=Stage.READY, payload_id="p", lane=None, **fields):
    return JobRow(run_id, 0, "q", run_id, None, payload_id, "json", None, None, lane, 0, 0.0, sequence, stage, **fields)


def store_with(count):
    """Return a cache with `count` of each kind of row that a statement might step over, and its connection."""
    connections = []
    cache = MemoryCache()
    with on_connect(connections.append), cache.transaction() as transaction:
        rows = [job("mine", 0), job("held", 0, Stage.LEASED, token="t", permits='["n"]')]
        for n in range(count):
            rows += [
                job(f"unhandled{n}", n, payload_id="other"),
                job(f"p{n}", count + n),
                job(f"s{n}", count + n, payload_id="s"),
                job(f"later{n}", n, Stage.DELAYED, due_at=1e12 + n),
                attrs.evolve(job(f"urgent later{n}", n, Stage.DELAYED, due_at=1e12), priority=5),
                attrs.evolve(job(f"due{n}", n, Stage.DELAYED, due_at=2e9 + n), priority=-(n % 2)),
                attrs.evolve(job("wide", n, Stage.BLOCKED), number=n),
                attrs.evolve(job(f"low{n}", n), priority=-1),
                job(f"crowd{n}", n, group="g"),
                job(f"few{n}", n, group=f"g{n:04}"),
                job(f"first{n}", n, group=f"a{n:04}", payload_id="s"),
                attrs.evolve(job(f"low in a group{n}", n, group=f"g{n:04}"), priority=-1),
                job(f"leased{n}", n, Stage.LEASED, due_at=1e12),
                job(f"had a permit{n}", n, Stage.FAILED, permits='["n"]'),
                job(f"laned{n}", count + n, Stage.BLOCKED, lane="l"),
                job(f"done{n}", n, Stage.SUCCEEDED, lane="l", due_at=1.0 + n, finished_at=1.0),
                attrs.evolve(job(f"dead{n}", n, Stage.FAILED, finished_at=1.0, key=f"k{n}", cause="E"), name="n"),
            ]
            transaction.swap_mark("q", "key", f"k{n}", None, "run", 1e12)
            transaction.swap_mark("q", "key", f"expired{n}", None, "run", 1.0)
        transaction.add([attrs.evolve(row, enqueued_at=float(place)) for place, row in enumerate(rows)])
        transaction.write({(row.run_id, 0, "payload"): b"x" * 40_000 if row.run_id == "mine" else b"x" for row in rows})
    return cache, connections[0]


@pytest.fixture(scope="module")
def stores():
    return store_with(20), store_with(1_000)


def explained(connection, statement, how="EXPLAIN QUERY PLAN"):
    blanks = [None] * max(map(int, re.findall(r"\$(\d+)", statement)), default=0)
    return list(connection.execute(f"{how} {numbered(statement)}", blanks))


def scans(connection, statement):
    """Return the steps of a plan that read a whole table or index."""
    steps = [step for *_, step in explained(connection, statement)]
    subqueries = Counter(f"SCAN {step.split()[1]}" for step in steps if step.startswith(("CO-ROUTINE", "MATERIALIZE")))
    whole = Counter(step for step in steps if re.search(r"^SCAN (?!.*VIRTUAL TABLE)|AUTOMATIC|ANY\(", step))
    if "RECURSIVE STEP" in steps:  # it reads its own last row
        subqueries.update(["SCAN b", "SCAN walk"])
    harmless = ("SCAN CONSTANT ROW", "SCAN j USING INDEX jobs_with_permits")  # that index holds just what is wanted
    return [step for step in whole - subqueries if step not in harmless]


@pytest.mark.parametrize("name", STATEMENTS | LISTINGS)
def test_no_statement_scans_a_table(stores, name):
    assert scans(stores[1][1], (STATEMENTS | LISTINGS)[name]) == []


@pytest.mark.parametrize("analyzed", [False, True])
def test_only_listings_and_the_count_of_runs_use_the_indexes_for_lists(analyzed):
    cache, connection = store_with(50)
    with contextlib.closing(cache):
        if analyzed:
            connection.execute("ANALYZE").fetchall()
        plans = {name: str(explained(connection, text)) for name, text in (STATEMENTS | LISTINGS).items()}
    assert {name for name, plan in plans.items() if "runs_by_" in plan} == {*LISTINGS, "payload_ids", "count_runs"}


@pytest.mark.parametrize(
    ("by", "others"),
    [
        ("payload_id", [("name", False)]),
        ("lane", [("name", True), ("payload_id", True)]),
        ("name", [("group", True), ("payload_id", True)]),
        ("group", [("name", False), ("payload_id", True)]),
        ("cause", [("group", True), ("payload_id", True)]),
    ],
)
def test_a_second_filter_passes_over_runs_without_fetching_them(stores, by, others):
    def look_ups(statement):
        return [opcode for _, opcode, *_ in explained(stores[1][1], statement, "EXPLAIN")].count("NotFound")

    assert look_ups(SQL.roots(by, others, oldest=False)) == 0
    assert look_ups(SQL.tally_roots(by, others, causes=False)) == 0
    assert look_ups(SQL.roots(by, [("key", True)], oldest=False)) == 1


def test_a_scan_would_be_noticed(stores):
    statement = "SELECT count(*) FROM (SELECT id FROM jobs j WHERE lease_token = $1 LIMIT 9) AS j"
    assert scans(stores[1][1], statement) == ["SCAN j"]


CALLS = {
    "get": lambda t: t.get([("mine", 0), ("p5", 0)], lock=True),
    "of_run": lambda t: t.of_run("mine", list(Stage), None),
    "ready": lambda t: t.ready("q", ["p", "s"], 8, lock=True),
    "ready, with none": lambda t: t.ready("q", ["unknown"], 8, lock=True),
    "ready, after all of a priority": lambda t: t.ready("q", ["p", "s"], 8, lock=True, after=(0, 10**9, 0)),
    "ready, after a few": lambda t: t.ready("q", ["p", "s"], 8, lock=True, after=(0, 5, 0)),
    "ready_groups": lambda t: t.ready_groups("q", ["p", "s"], 8, "g", None),
    "ready_groups, after all": lambda t: t.ready_groups("q", ["p", "s"], 8, "z", None),
    "ready_groups, below": lambda t: t.ready_groups("q", ["p", "s"], 8, "", 0),
    "ready_groups, with none": lambda t: t.ready_groups("q", ["other"], 8, "", None),
    "ready_of_groups": lambda t: t.ready_of_groups("q", ["p", "s"], 0, ["g", "g0005", "none"], 8, lock=True),
    "permit_holders": lambda t: t.permit_holders(),
    "of_run, after all": lambda t: t.of_run("wide", [Stage.BLOCKED], 8, after=10**6),
    "due": lambda t: t.due("q", 3e9, 8),
    "due, with none": lambda t: t.due("q", 1e9, 8),
    "read_some": lambda t: t.read_some([("p5", 0, "payload"), ("mine", 0, "payload")], 9),
    "timed": lambda t: t.timed("q", [Stage.ARRIVED, Stage.DELAYED, Stage.LEASED], None, 1),
    "timed, with none due": lambda t: t.timed("q", [Stage.DELAYED], 1e9, 500),
    "timed, latest": lambda t: t.timed("q", [Stage.SUCCEEDED], None, 8, latest=True),
    "lane_heads": lambda t: t.lane_heads("q", ["l", "empty"]),
    "roots": lambda t: t.roots(query(), 8),
    "roots, oldest": lambda t: t.roots(query(), 8, oldest=True),
    "roots, a later page": lambda t: t.roots(query(below=300.0), 8),
    "roots, at an ending that none has": lambda t: t.roots(query([Stage.CANCELLED]), 8),
    "roots of a key": lambda t: t.roots(query(key="k5"), 8),
    "roots of a lane": lambda t: t.roots(query(lane="l"), 8),
    "roots of a name": lambda t: t.roots(query(name="n"), 8),
    "roots of a cause": lambda t: t.roots(query(cause="E"), 8),
    "roots of a group": lambda t: t.roots(query(group="g"), 8),
    "roots of an unknown payload id": lambda t: t.roots(query(payload_id="unknown"), 8),
    "roots_from, past a large run": lambda t: t.roots_from("wide", 8),
    "count_roots of a key": lambda t: t.count_roots(query(key="k5")),
    "tally_causes, with none": lambda t: t.tally_causes(query([Stage.SKIPPED]), 8),
    "add": lambda t: t.add([job("new", 1)]),
    "save": lambda t: t.save([attrs.evolve(job("mine", 0), stage=Stage.LEASED, due_at=1.0)]),
    "save_fields": lambda t: t.save_fields([job("mine", 0, Stage.LEASED)], ("stage",)),
    "save_unread": lambda t: t.save_unread([job("held", 0, Stage.SUCCEEDED, token="t")], ("stage",)),
    "delete": lambda t: t.delete([("mine", 0)]),
    "read": lambda t: t.read([("mine", 0, "payload"), ("p5", 0, "payload")]),
    "write": lambda t: t.write({("mine", 0, "result"): b"x"}),
    "one mark": lambda t: t.marks("q", "key", "k5"),
    "marks of another kind": lambda t: t.marks("q", "worker"),
    "swap_mark": lambda t: t.swap_mark("q", "key", "k5", "run", None),
    "sweep_marks": lambda t: t.sweep_marks("q", 8),
    "count_runs": lambda t: t.count_runs("q", 8),
    "tally of a run": lambda t: t.tally("q", "mine"),
    "tally of another queue": lambda t: t.tally("other"),
    "queues": lambda t: t.queues(),
}


def instructions(store, call):
    """Count the steps of SQLite's virtual machine, which unlike a time are the same on every run."""
    cache, connection = store
    steps = []
    with contextlib.suppress(InterruptedError), cache.transaction() as transaction:
        call(transaction)  # so that preparing the statements is not counted
        raise InterruptedError
    with contextlib.suppress(InterruptedError), cache.transaction() as transaction:
        connection.set_progress_handler(lambda: bool(steps.append(None)), 1)
        call(transaction)
        connection.set_progress_handler(None)
        raise InterruptedError
    return len(steps)


@pytest.mark.parametrize("name", CALLS)
def test_a_call_does_no_more_work_in_a_store_fifty_times_the_size(stores, name):
    small, large = (instructions(store, CALLS[name]) for store in stores)
    assert 0 < large <= small * 1.1


def test_work_that_grows_would_be_noticed(stores):
    small, large = (instructions(store, lambda t: t.tally("q")) for store in stores)
    assert large > small * 10


@pytest.mark.parametrize("in_a_file", [False, True])
def test_a_statement_is_compiled_once_whatever_its_parameters(in_a_file, tmp_path):
    def poll(limit):
        with cache.transaction() as transaction:
            transaction.timed("q", [Stage.DELAYED], None, limit)
            transaction.ready("q", ["p"], limit, lock=False)

    def note_compiling(connection):
        connection.authorizer = lambda *action: compiled.append(action) or apsw.SQLITE_OK

    compiled = []
    cache = SqliteCache(tmp_path / "jobs.db") if in_a_file else MemoryCache()
    with on_connect(note_compiling), contextlib.closing(cache):
        cache.open(create=True)
        poll(1)
        assert compiled
        compiled.clear()
        poll(2)
    assert not compiled
