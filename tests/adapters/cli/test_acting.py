import json
from pathlib import Path

import pytest

from tests.adapters.cli.support import complaint, lines, work
from tests.stored.helpers import Orphan, job, root
from tplqueue import Client, DataJobRoot, JobStatus
from tplqueue_adapters.cli import _bulk

STEP = ("enqueue", "test.step/v1", "-m", "tests.stored.helpers")


def dead_ids(client):
    return [letter.id for letter in client.dead_letters()]


def test_enqueue_stores_a_payload_with_its_options_once_per_key(cache_url, tplqueue, client):
    options = ("--name", "n", "--lane", "a", "--priority", "3", "--key", "k")
    first = tplqueue(*STEP, '{"label": "zoë"}', *options)
    again = tplqueue(*STEP, '{"label": "other"}', *options, "--json")
    info = client.info(first.stdout.strip())
    assert (info.name, info.lane, info.priority, json.loads(again.stdout)) == ("n", "a", 3, [info.id])
    assert "no live worker" in first.stderr and "Nothing was stored" in again.stderr
    assert work(cache_url) == ["zoë"]


@pytest.mark.parametrize("source", ["jobs.jsonl", "-"])
@pytest.mark.parametrize("text", ["{a}\n{b}\n", "\ufeff{a}\r\n\r\n  \r\n{b}", "\ufeff\r\n{a}\r\n{b}\r\n\r\n"])
def test_a_file_reads_the_same_however_it_was_saved(store, tplqueue, source, text):
    data = text.format(a='{"label": "zoë"}', b='{"label": "a\u2028b"}').encode()
    Path("jobs.jsonl").write_bytes(data)
    assert len(tplqueue(*STEP, "--file", source, "--lane", "a", typed=data).stdout.split()) == 2
    assert work(store) == ["zoë", "a\u2028b"]


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        (b'{"label": "a", "fails": "1"}', "Step.fails: expected int"),
        (b'{"label": "a", "fials": 1}', "Step.fials"),
        (b"{}", "Step.label: this field is missing"),
        (b'["a"]', "as an object"),
        (b'{"label": "a",}', "not valid JSON"),
        (b'{"label": "zo\xeb"}', "UTF-8"),
        pytest.param(b'{"label": "%s"}' % (b"a" * 2**24), "16 MiB", id="too big"),
    ],
)
def test_one_bad_line_is_named_and_stores_nothing(tplqueue, client, line, fault):
    Path("jobs.jsonl").write_bytes(b'{"label": "a"}\n\n' + line + b'\n{"label": "b"}\n')
    message = complaint(tplqueue(*STEP, "--file", "jobs.jsonl", status=1))
    assert "jobs.jsonl, line 3: " in message and fault in message
    assert client.statistics().runs == 0


@pytest.mark.parametrize(
    ("arguments", "status", "fault"),
    [
        (STEP, 2, "either"),
        ((*STEP, "{}", "--file", "-"), 2, "either"),
        ((*STEP, "--file", "-", "--key", "k"), 2, "--key"),
        ((*STEP, "--file", "absent.jsonl"), 2, "absent.jsonl"),
        ((*STEP, '{"label": "a"}', "--cache", "memory://"), 2, "vanish"),
        ((*STEP, '{"label": "a"}', "--cache", ""), 2, "name a cache"),
        ((*STEP, '{"label": "a"}', "--delay", "nan"), 1, "delay must be"),
        ((*STEP, '{"label": "a"}', "--retry", "patient"), 1, "unknown retry policy"),
        ((*STEP, '{"label": 1}'), 1, "Step.label"),
        (("enqueue", "test.step/v2", "{}", *STEP[2:]), 1, "did you mean 'test.step/v1'"),
    ],
)
def test_a_refused_enqueue_creates_no_store(tplqueue, arguments, status, fault):
    assert fault in complaint(tplqueue(*arguments, status=status))
    assert list(Path().iterdir()) == []


def test_cancel_ends_a_run_and_says_when_it_could_not(tplqueue, client):
    run = client.enqueue(root("a"))
    assert json.loads(tplqueue("cancel", run, "--json").stdout) == {"cancelled": [run]}
    assert client.info(run).status is JobStatus.CANCELLED
    assert "has already ended: cancelled" in complaint(tplqueue("cancel", run, status=1))
    assert "there is no run" in complaint(tplqueue("cancel", "abc", status=1))


@pytest.fixture
def letters(store, client):
    """Three dead letters in a lane, and one with another root, oldest first. The queue `mail` has one more."""
    runs = [client.enqueue(root(label, fails=1, lane="a")) for label in "abc"]
    runs.append(client.enqueue(DataJobRoot(Orphan(), lane="a").after(job("d", fails=1))))
    work(store)
    with Client(store, "mail") as mail:
        mail.enqueue(root("m", fails=1))
    work(store, "mail")
    return runs


def test_dead_list_covers_every_queue_unless_it_is_narrowed(tplqueue, letters):
    def listed(*arguments):
        return [letter["id"] for letter in json.loads(tplqueue("dead", *arguments, "--json").stdout)]

    assert listed("list")[1:] == listed("list", "--queue", "default") == letters[::-1]
    assert listed("--queue", "default", "list") == listed("--queue=default", "list") == letters[::-1]
    assert listed("list", "--payload", "test.orphan/v1") == letters[3:]
    shown = lines(tplqueue("dead", "list", "--limit", "2"))
    assert shown[3].startswith(f"{letters[3]} | default") and shown[3].endswith(
        "test.step/v1 | d: BoomError: d [lane a]"
    )
    assert shown[-1].startswith("The newest 2 of 5")


def test_a_bulk_retry_keeps_the_order_of_a_lane_and_to_one_queue(cache_url, tplqueue, letters):
    assert tplqueue("dead", "retry", "--payload", "test.step/v1").stdout == "Retried 4 dead letters.\n"
    assert work(cache_url) == ["a", "b", "c", "d"]
    assert work(cache_url, "mail") == []


@pytest.mark.parametrize("action", ["retry", "drop"])
def test_one_wrong_id_changes_nothing(tplqueue, client, letters, action):
    assert "there is no run" in complaint(tplqueue("dead", action, letters[0], "abc", status=1))
    alive = client.enqueue(root("alive"))
    assert "no dead letter" in complaint(tplqueue("dead", action, letters[0], alive, status=1))
    assert len(dead_ids(client)) == 4
    tplqueue("dead", action, letters[0], letters[1], letters[0])
    assert dead_ids(client) == letters[:1:-1]


def test_a_bulk_drop_must_be_meant(tplqueue, client, letters):
    for arguments in ([], ["--yes"], ["--all", letters[0]], ["--all", "--payload", "test.step/v1", "--yes"]):
        assert "only one of these" in complaint(tplqueue("dead", "drop", *arguments, status=2))
    assert "would delete 4 dead letters" in complaint(tplqueue("dead", "drop", "--all", status=2, typed="4\n"))
    for payload_id in ("test.step/v2", ""):
        assert "unknown payload id" in complaint(tplqueue("dead", "drop", "--payload", payload_id, "--yes", status=1))
    assert len(dead_ids(client)) == 4
    result = tplqueue("dead", "drop", "--payload", "test.orphan/v1", "--yes", "--json")
    assert json.loads(result.stdout) == {"dropped": letters[3:], "no_longer_dead": []}
    assert dead_ids(client) == letters[2::-1]


def test_at_a_terminal_a_bulk_drop_asks_for_the_count(tplqueue, client, letters, monkeypatch):
    monkeypatch.setattr(_bulk, "at_a_terminal", lambda: True)
    for answer in ("y\n", "\n", "3\n", ""):
        tplqueue("dead", "drop", "--all", typed=answer, status=1)
    assert len(dead_ids(client)) == 4
    tplqueue("dead", "drop", "--all", typed="4\n")
    assert dead_ids(client) == []


def test_a_letter_that_is_retried_while_a_drop_is_confirmed_is_spared(tplqueue, client, letters, monkeypatch):
    monkeypatch.setattr(_bulk, "confirm", lambda *_, **__: client.retry(letters[1]))
    assert json.loads(tplqueue("dead", "drop", "--all", "--json").stdout)["no_longer_dead"] == [letters[1]]
    assert (dead_ids(client), client.statistics().runs) == ([], 1)
