"""Finding runs, seeing their data and attempts, and acting on many."""

import json
import re
from typing import ClassVar

import attrs
import pytest

from tests.adapters.cli.support import complaint, lines, work
from tests.adapters.cli.test_looking import ESCAPED, HOSTILE
from tests.stored.helpers import App, Orphan, Step, Troubled, eventually, job, root, tries, worker_on
from tplqueue import Client, CursorMove, DataJobRoot, Kernel, Snooze, handler
from tplqueue_adapters.cli import _bulk


@attrs.frozen
class NewerStep:
    payload_id: ClassVar[str] = Step.payload_id

    label: str
    colour: str


def listed(tplqueue, *flags):
    return [run["id"] for run in json.loads(tplqueue("runs", *flags, "--json").stdout)["runs"]]


def shown(tplqueue, *arguments):
    return "\n".join(lines(tplqueue(*arguments)))


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setattr(_bulk, "at_a_terminal", lambda: True)


def test_runs_are_found_by_each_filter_in_any_queue(cache_url, tplqueue, client):
    dead = client.enqueue(root("bad", fails=1, key="order-17"))
    work(cache_url)
    laned = client.enqueue(root("a", lane="x", group="g"))
    between = client.now().isoformat()
    with Client(cache_url, "mail") as mail:
        other = mail.enqueue(Orphan())
    for flags, expected in {
        "": [other, laned, dead],
        "--oldest-first --queue=mail --queue=default": [dead, laned, other],
        "--queue=mail": [other],
        "--state=waiting": [other, laned],
        "--payload=test.orphan/v1": [other],
        "--name=a": [laned],
        "--key=order-17": [dead],
        "--key=": [],
        "--lane=x": [laned],
        "--group=g --state=failed": [],
        "--cause=Boom*": [dead],
        f"--since={between}": [other],
        f"--since=1h --until={between}": [laned, dead],
        "--until=1h": [],
    }.items():
        assert listed(tplqueue, *flags.split()) == expected, flags
    assert re.search(rf"{dead} \| default \| failed .* bad \(key order-17\): BoomError: bad", shown(tplqueue, "runs"))


def test_pages_list_every_run_once(tplqueue, client):
    runs, seen, after = client.enqueue_many([Step("a")] * 7), [], []
    for _ in range(3):
        page = shown(tplqueue, "runs", "--limit=3", *after)
        seen += re.findall(r"^\w{32}", page, re.MULTILINE)
        after = page.partition("For the next page:")[2].split()
    assert (sorted(seen), after) == (sorted(runs), [])


@pytest.mark.parametrize(
    ("command", "status", "fault"),
    [
        ("runs --state=dead", 2, "'failed'"),
        ("runs --since=yesterday", 2, "not a duration"),
        ("runs --since=2030-01-31", 2, "no time zone"),
        ("runs --since=1e30", 2, "out of range"),
        ("runs --until=nan", 2, "out of range"),
        ("runs --after=2", 1, "the page before"),
        ("show nothing", 1, "no run with the id, key or lane 'nothing'"),
        ("show k --job=0", 2, "needs --data"),
        ("show k --data --job=1", 1, "has no job 1"),
        ("cancel", 2, "only one of these"),
        ("cancel abc --lane=x", 2, "only one of these"),
        ("wake --all --lane=x", 2, "only one of these"),
    ],
)
def test_bad_input_is_named(tplqueue, client, command, status, fault):
    client.enqueue(Step("a"), key="k")
    assert fault in complaint(tplqueue(*command.split(), status=status))


def test_show_takes_an_id_its_start_a_key_or_a_lane(cache_url, tplqueue, client):
    head, second = client.enqueue(Step("a"), lane="x"), client.enqueue(Step("b"), lane="x", key="order-17")
    for text, expected in {f"{head.upper()} ": head, second[:28]: second, "order-17": second, "x": head}.items():
        assert json.loads(tplqueue("show", text, "--json").stdout)["run"]["id"] == expected
    assert re.search(rf"Why: waits for a worker\n(?s:.*){second} \| waits: lane", shown(tplqueue, "show", "x"))
    assert f"Why: waits for its lane, x, behind run {head}" in shown(tplqueue, "show", second)
    assert head[:4] != second[:4] or "several ids start" in complaint(tplqueue("show", head[:4], status=1))


def test_data_and_attempts_need_no_application_and_stay_text(cache_url, tplqueue, client):
    run = client.enqueue(root(HOSTILE, fails=1, retry=tries(2), key=HOSTILE))
    work(cache_url)
    text = shown(tplqueue, "show", run, "--data", "--attempts")
    assert r'Payload: {"label": "[red]:smile:\u001b[2J\x9b\r", "fails": 1}' in text
    assert r'Result: "[red]' in text and f"BoomError: {ESCAPED}" in text
    assert re.search(r"Attempt 1: failed, started .*Z, ended .*Z, worker .*\n +Traceback(?s:.*)Attempt 2: succ", text)
    assert (text + shown(tplqueue, "runs")).replace("\n", "").isprintable()
    document = json.loads(tplqueue("show", run, "--data", "--attempts", "--json").stdout)
    assert (document["data"][0]["payload"]["label"], document["data"][0]["result"]) == (HOSTILE, HOSTILE)
    assert [each["outcome"] for each in document["attempts"][0]["attempts"]] == ["failed", "succeeded"]
    assert "data" not in json.loads(tplqueue("show", run, "--json").stdout)


def test_a_long_payload_is_cut_until_its_job_is_asked_for(tplqueue, client):
    run = client.enqueue(Step("a" * 20_000 + "end"))
    assert "Long values are cut" in shown(tplqueue, "show", run, "--data")
    assert "a" * 20_000 + "end" in tplqueue("show", run, "--data", "--job=0").stdout


async def test_many_messages_of_one_cause_hide_neither_another_nor_the_inputs(store, tplqueue, client):
    leaves = [job(f"item {n}", fails=1) for n in range(30)] + [job("odd", fails=1)] + [job("fine")]
    run = client.enqueue(root("top").after(*leaves))
    async with worker_on(store, App().step) as queue:
        await queue.join()
    text = shown(tplqueue, "show", run, "--data")
    assert "and 27 more\n    BoomError: item 0" in text and "    BoomError: odd" in text
    assert '"label": "item 29"' in text


def test_a_dead_letter_says_first_which_job_failed_it(store, tplqueue, client):
    run = client.enqueue(root("top").after(job("harmless", 1), allow_failure=True).after(job("needed", 1)))
    work(store)
    assert "Why: needed: BoomError: needed" in shown(tplqueue, "show", run)


async def test_a_dead_workers_run_waits_for_another_and_its_cancel_lasts(store, tplqueue, client, monkeypatch):
    app, cache, later = App(), Troubled(store), Troubled(store)
    gate, run = app.gate("a"), client.enqueue(Step("a"))
    async with worker_on(cache, app.step):
        await gate.reached()
        assert re.search(r"Worker \d+ on .*, seen \d+s ago", shown(tplqueue, "status"))
        cache.cut()
        later.ahead = 31
        monkeypatch.setattr(Kernel, "cache", lambda *_: later)
        status = shown(tplqueue, "status")
        assert f"{run} | waits: worker" in status and "after a lease ran out: 1 job" in status
        assert "default | 0 | 0 | 1" in status
        text = shown(tplqueue, "show", run, "--attempts")
        assert f"Run {run}: waiting" in text and "Why: waits for a worker" in text and "lost its lease" in text
        assert "Cancelling run" in tplqueue("cancel", run).stdout
        assert f"Run {run}: cancelling" in shown(tplqueue, "show", run)
        assert f"{run} | cancelling" in shown(tplqueue, "status")
        cache.mend()


def test_status_tells_of_a_gone_worker_and_of_schedules_that_have_none(store, tplqueue, client):
    client.move_cursors(CursorMove("schedule:nightly", None, "{}"))
    cache = Troubled(store).real
    cache.open(create=False)
    with cache.transaction() as transaction:
        about = {"host": "web-1", "pid": 7, "slots": 1, "payload_ids": [], "last_seen": transaction.now() - 600}
        transaction.swap_mark("default", "seen", "w", None, json.dumps(about))
    cache.close()
    status = shown(tplqueue, "status")
    assert "Worker 7 on web-1 is gone, last seen 10m ago" in status
    assert "No live worker, so 1 schedule will not fire" in status


async def test_lists_and_show_agree_on_each_way_to_wait_or_be_cancelled(store, tplqueue, client):
    @handler
    async def snooze(payload: Orphan):
        raise Snooze(36_000)

    replaced = client.enqueue(Step("a"), key="k", delay=36_000)
    successor = client.enqueue(Step("b"), key="k", delay=36_000, if_exists="replace")
    with Client(store) as newer:
        unreadable = newer.enqueue(NewerStep("n", "red"))
    expected = {
        unreadable: ("waits: unknown field", "Why: has a field unknown to the workers of test.step/v1"),
        client.enqueue(root("top").after(job("a")), delay=36_000): ("waits: delay", "Why: delayed, starts in"),
        client.enqueue(Step("r", fails=1), retry=tries(2, 36_000)): ("waits: retry", ": waiting\n.*\n.*\nWhy: retries"),
        client.enqueue(Orphan()): ("waits: snooze", "Why: snoozed, wakes in"),
        client.enqueue(Step("e"), expires=0): ("cancelled: expired", r"cancelled \(expired\)"),
        replaced: ("cancelled: replaced", f"Replaced by run {successor}"),
    }
    async with worker_on(store, App().step, snooze):
        for run, (row, words) in expected.items():
            await eventually(lambda run=run, row=row: f"{run} | {row}" in shown(tplqueue, "runs"))
            await eventually(lambda run=run, words=words: re.search(words, shown(tplqueue, "show", run)))


@pytest.fixture
def letters(store, client):
    """Three dead letters of one cause in a lane, then two of another."""
    runs = client.enqueue_many([Step(f"mail {n}", fails=1) for n in range(3)], lane="x")
    runs += client.enqueue_many([Step(HOSTILE, fails=1)] * 2)
    work(store)
    return runs


def test_one_group_of_letters_is_retried_in_order_and_the_other_dropped(cache_url, tplqueue, client, letters):
    first, second = (line.split(" | ") for line in lines(tplqueue("dead", "groups"))[2:4])
    assert (first, second[0]) == (["3", "default", "test.step/v1", "BoomError: mail …"], "2")
    assert "2 causes match" in complaint(tplqueue("dead", "drop", "--cause=Boom*", "--yes", status=1))
    assert "would retry 3 dead letters" in complaint(tplqueue("dead", "retry", "--cause", first[3], status=2))
    for partial in ("", "BoomError: mail"):
        assert tplqueue("dead", "drop", "--cause", partial, "--yes").stdout == "Dropped 0 dead letters.\n"
    assert tplqueue("dead", "drop", "--cause", second[3], "--yes").stdout == "Dropped 2 dead letters.\n"
    assert tplqueue("dead", "retry", "--cause=BoomError: m*", "--yes").stdout == "Retried 3 dead letters.\n"
    assert work(cache_url) == ["mail 0", "mail 1", "mail 2"]


def test_letters_keep_their_lanes_order_however_they_are_named(store, tplqueue, letters):
    tplqueue("dead", "retry", *letters[2::-1])
    assert work(store) == ["mail 0", "mail 1", "mail 2"]
    assert json.loads(tplqueue("dead", "retry", "--lane=x", "--yes", "--json").stdout)["retried"] == letters[:3]


def test_a_drop_asks_again_if_an_older_run_fails_during_the_question(store, tplqueue, client, letters, monkeypatch):
    client.enqueue(Step("late", fails=1))
    counts = []
    monkeypatch.setattr(_bulk, "confirm", lambda count, *_, **__: (counts.append(count), work(store)))
    assert (tplqueue("dead", "drop", "--all").stdout, counts) == ("Dropped 6 dead letters.\n", [5, 6])


def test_cancel_by_filter_needs_a_yes_and_keeps_to_its_matches(cache_url, tplqueue, client):
    client.enqueue_many([Step("a")] * 3, lane="x")
    client.enqueue(DataJobRoot(Step("spared")))
    assert "would cancel 3 runs of the queue 'default'" in complaint(tplqueue("cancel", "--lane=x", status=2))
    assert "No unfinished run" in tplqueue("cancel", "--lane=", "--yes").stderr
    assert json.loads(tplqueue("cancel", "--lane=x", "--yes", "--json").stdout) == {"matched": 3, "changed": 3}
    assert work(cache_url) == ["spared"]


def test_a_run_that_is_enqueued_during_the_question_is_spared(store, tplqueue, client, monkeypatch):
    client.enqueue(Step("a"))
    monkeypatch.setattr(_bulk, "confirm", lambda *_, **__: client.enqueue(Step("spared")))
    assert tplqueue("cancel", "--all").stdout == "Cancelled 1 run.\n"
    assert work(store) == ["spared"]


def test_at_a_terminal_a_wake_goes_ahead_only_after_a_yes(store, tplqueue, client, terminal):
    run = client.enqueue(Step("a"), delay=3600, group="g")
    assert "would wake 1 run" in tplqueue("wake", "--group=g", typed="\n", status=1).stderr
    assert client.info(run).wait.obstacle == "delay"
    assert tplqueue("wake", "--group=g", typed="y\n").stdout.endswith("Woke 1 run.\n")
    assert work(store) == ["a"]
