"""The benchmarks run and their checks bite. Nothing here depends on speed."""

import gc
import json
import time
from xml.etree import ElementTree

import pytest

# By their full names, which are the ones that a spawned process can import.
from tests.benchmarks import publish, slow_sync
from tests.benchmarks.checks import WrongWork, ran_in_order, steps_ran_in_order
from tests.benchmarks.children import within
from tests.benchmarks.cli import main
from tests.benchmarks.harness import JOBS_PER_SECOND, Comparison, Unit, measure, peer
from tests.benchmarks.rates import busiest_second
from tests.benchmarks.registry import BENCHMARKS, REAL_WORK
from tests.benchmarks.report import as_data, as_text
from tests.benchmarks.shapes import chain, layers
from tests.benchmarks.workflows import Workflow
from tests.conftest import skipping_if_missing
from tests.servers import program


@pytest.fixture(scope="module")
def figures(tmp_path_factory):
    """The JSON files of tiny runs: everything on SQLite, and on PostgreSQL what is its own."""
    folder = tmp_path_factory.mktemp("benchmarks")
    graph = layers(20, width=5)
    workflow = {"parents": graph.parents, "seconds": list(range(len(graph)))}
    (folder / "generated.json").write_text(json.dumps(workflow))
    with skipping_if_missing():
        program("postgres")
    runs = {"sqlite": [f"--workflows={folder}"], "postgres": [*REAL_WORK, "drain", "fleet", "flat", "turns", "django"]}
    gc.freeze()  # or the collection before each turn would go through all that the other tests have imported
    try:
        for database, arguments in runs.items():
            main([*arguments, f"--database={database}", "--scale=0.0001", "--rounds=1", f"--json={folder / database}"])
    finally:
        gc.unfreeze()
    return [folder / database for database in runs]


@pytest.mark.timeout(400)
def test_every_benchmark_runs_at_a_tiny_size_and_reaches_the_page(figures, tmp_path):
    results = [result for path in figures for result in json.loads(path.read_text())["results"]]
    assert {result["benchmark"] for result in results} == set(BENCHMARKS) - (
        set() if slow_sync.is_possible() else {"slow-disk"}
    )
    assert all(result["score"] > 0 for result in results)

    page = tmp_path / "page.md"
    page.write_text("# Top\n\n## Results\n\nStale.\n\n## Method\n\nKept.\n")
    publish.main([*map(str, figures), f"--page={page}"])
    written = page.read_text(encoding="utf-8")
    assert written.startswith("# Top\n\n## Results\n") and written.endswith("\n\n## Method\n\nKept.\n")
    assert "Stale" not in written and "replay of generated, 20 jobs" in written
    assert [result["title"] for result in results if f"| {result['title']} |" not in written] == []
    assert written.split("### ")[1].startswith("Real work")
    assert "beside huey" in "".join(ElementTree.parse(tmp_path / "page.svg").getroot().itertext())


def test_musts_leaves_out_what_is_only_reported(tmp_path):
    path = tmp_path / "figures.json"
    main(["observer", "suspending", "--musts", "--database=sqlite", "--scale=0.0001", "--rounds=1", f"--json={path}"])
    assert [result["benchmark"] for result in json.loads(path.read_text())["results"]] == ["suspending"]


def test_a_turn_that_takes_too_long_is_published_as_missed(tmp_path):
    comparison = Comparison(title="stuck", unit=Unit("s"), ours=lambda: within(0.01, time.sleep, 600), goal=3)
    result = measure(comparison, rounds=3)
    assert result.met is False and "MISSED, tplqueue: gave up after 0.01 s" in as_text(result)
    assert publish.headline(as_data(result)) == ["stuck", "gave up after 0.01 s", "", "", "", "≤ 3, **missed**", ""]


def test_a_missing_peer_is_named_and_its_goal_is_not_judged():
    peers = {"absent": peer("peer_absent", "no_such_library", "drain")}
    result = measure(Comparison(title="work", unit=JOBS_PER_SECOND, ours=lambda: 12, peers=peers, goal=1), rounds=2)
    assert result.met is None
    assert "left out: no_such_library is not installed" in as_text(result)


def test_a_shorter_time_than_the_peers_is_a_longer_bar():
    comparison = Comparison(title="wait", unit=Unit("ms"), ours=lambda: 8, peers={"peer": lambda: 2}, goal=2)
    bar = publish.bar(as_data(measure(comparison, rounds=1)))
    assert (bar.ratio, bar.must, bar.missed) == (0.25, 0.5, True)


def test_figures_of_different_scales_are_not_mixed():
    with pytest.raises(ValueError, match="scale"):
        publish.merged([{"environment": {}, "scale": scale, "results": []} for scale in (1, 0.1)])


@pytest.mark.parametrize("ran", [[0, 1], [0, 1, 1], [0, 1, 2, 2], [1, 2, 0]])
def test_a_lost_repeated_or_early_job_is_caught(ran):
    with pytest.raises(WrongWork):
        ran_in_order(chain(3), ran)


def test_a_step_that_overtakes_its_own_chain_is_caught():
    steps_ran_in_order([3, 0, 4, 1, 2, 5], chains=2)
    with pytest.raises(WrongWork):
        steps_ran_in_order([0, 1, 2, 4, 3, 5], chains=2)


def test_a_crowded_second_is_found_wherever_it_begins():
    assert busiest_second([0, 0.75, 1.25, 1.5, 1.75, 3]) == 3


def test_the_goal_is_judged_against_the_best_peer():
    comparison = Comparison(
        title="work",
        unit=JOBS_PER_SECOND,
        ours=lambda: 12,
        peers={"slow": lambda: 3, "fast": lambda: 10},
        references={"floor": lambda: 100},
        goal=1.5,
    )
    result = measure(comparison, rounds=3)
    assert (result.score, result.met) == (1.2, False)


def test_the_bound_is_shared_work_plus_the_longest_path():
    diamond = Workflow("diamond", [[], [0], [0], [1, 2]], seconds=[1, 2, 5, 4])
    assert diamond.bound(slots=2) == 12 / 2 + (1 + 5 + 4)
