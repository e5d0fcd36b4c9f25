"""Files, paths, durations and ids as people really give them."""

import json
from pathlib import Path

import pandas as pd
import pytest

from tests.adapters.cli.support import complaint, work
from tests.stored.helpers import root
from tplqueue_adapters._pasted import duration, moment

STEP = ("enqueue", "test.step/v1", "-m", "tests.stored.helpers")
STEPS = [{"label": 'zoë ], "'}, {"label": "b"}]


@pytest.mark.parametrize("source", ["jobs.json", "-"])
@pytest.mark.parametrize(
    "text",
    [
        json.dumps(STEPS),
        "\ufeff\r\n " + json.dumps(STEPS, indent=2, ensure_ascii=False).replace("\n", "\r\n") + "\r\n",
        "\n".join(json.dumps(step, indent=2) for step in STEPS),
    ],
    ids=["an array", "an indented array", "indented objects"],
)
def test_a_file_may_be_an_array_or_indented(store, tplqueue, source, text):
    Path("jobs.json").write_bytes(text.encode())
    tplqueue(*STEP, "--file", source, "--lane", "a", typed=text.encode())
    assert work(store) == [step["label"] for step in STEPS]


def test_an_empty_array_holds_no_payload(tplqueue):
    assert "holds no payload" in tplqueue(*STEP, "--file", "-", typed="[ ]").stderr


@pytest.mark.parametrize(
    ("data", "fault"),
    [
        (b'\n[{"label": "a"},\n{"label": 1}]', "line 3, item 2: Cannot load Step.label"),
        (b'[{"label": "a"}, {"label": "zo\xeb"}]', "line 1, item 2: "),
        (b'\n[{"label": "a"},\n{"label": "b"}', "line 3: not valid JSON"),
        (b'[{"label": "a"}]\n[{"label": "b"}]', "line 2: not valid JSON"),
        (b'{\n"label": "a"\n}\n{\n"label"}', "line 5: not valid JSON"),
        pytest.param(b"[" * 200_000, "nested too deeply", id="deep"),
    ],
)
def test_a_fault_in_an_array_is_placed_and_stores_nothing(tplqueue, client, data, fault):
    Path("jobs.json").write_bytes(data)
    assert fault in complaint(tplqueue(*STEP, "--file", "jobs.json", status=1))
    assert client.statistics().runs == 0


@pytest.mark.parametrize("form", ["~/{}", '"{}"', " {}\r"])
def test_a_path_may_be_quoted_or_start_at_home(tplqueue, client, monkeypatch, tmp_path, form):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("jobs.jsonl").write_text('{"label": "a"}')
    Path("other.toml").write_text('modules = ["tests.stored.helpers"]')
    tplqueue(*STEP[:2], f"--file={form.format('jobs.jsonl')}", f"--config={form.format('other.toml')}")
    assert client.statistics().runs == 1


def test_a_quoted_memory_url_is_still_no_place_to_enqueue(tplqueue):
    assert "vanish" in complaint(tplqueue(*STEP, '{"label": "a"}', "--cache", ' "memory://"', status=2))


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), (" 1.5 ", 1.5), ("90s", 90), ("250ms", 0.25), ("1h30m", 5400), ("2 Days, 1 hour", 176_400)],
)
def test_a_duration_may_have_units(text, seconds):
    assert duration(text) == seconds


@pytest.mark.parametrize("text", ["1:30", "1,500", "1,5h", "1h30", "1 month", "1M", "soon", ""])
def test_an_unclear_duration_is_refused(tplqueue, text):
    assert "as in 90s or 1h30m" in complaint(tplqueue(*STEP, '{"label": "a"}', "--delay", text, status=2))


def test_a_delay_with_a_unit_holds_the_run_back(tplqueue, client):
    run_id = tplqueue(*STEP, '{"label": "a"}', "--delay", "1h").stdout.strip()
    assert [job.waits_for for job in client.jobs(run_id)] == ["delay"]


@pytest.mark.parametrize("lines", [True, False])
def test_an_int_that_pandas_wrote_as_a_float_is_read(store, tplqueue, lines):
    steps = pd.DataFrame({"label": ["a", "b"], "fails": [0, None]}).fillna(0)
    steps.to_json("jobs.json", orient="records", lines=lines)
    assert '"fails":0.0' in Path("jobs.json").read_text()
    tplqueue(*STEP, "--file", "jobs.json", "--lane", "a")
    assert work(store) == ["a", "b"]


def test_a_run_id_may_have_capitals_and_blanks(store, tplqueue, client):
    failed = client.enqueue(root("a", fails=1))
    work(store)
    waiting = client.enqueue(root("b"))

    def answer(*arguments):
        return json.loads(tplqueue(*arguments, "--json").stdout)

    assert answer("show", f" {failed.upper()}\r")["run"]["id"] == failed
    assert answer("dead", "retry", f"{failed.upper()} ", failed) == {"retried": [failed], "no_longer_dead": []}
    assert answer("cancel", f" {waiting.upper()}") == {"cancelled": [waiting]}


@pytest.mark.parametrize("text", ["2030-01-31 09:00:00 UTC", "2030-01-31 09:00 GMT", "2030-01-31t09:00z"])
def test_a_time_may_spell_out_utc(text):
    assert moment(text).isoformat() == "2030-01-31T09:00:00+00:00"
