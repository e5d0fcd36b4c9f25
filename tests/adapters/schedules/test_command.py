"""`tplqueue schedules`."""

import json
import re
import sys

import pytest
from click.testing import CliRunner

from tests.adapters.schedules.helpers import HOURLY, at, seeded
from tests.stored.helpers import App, Step, worker_on
from tplqueue import CursorMove
from tplqueue_adapters.cli._app import app
from tplqueue_adapters.schedules import Cron, Schedule, SchedulePass


@pytest.fixture
def command(cache_url, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    return lambda *arguments: CliRunner().invoke(app, ["schedules", "--cache", cache_url, *arguments])


def test_it_shows_each_schedule_and_no_other_cursor(client, command):
    run_id = seeded(client, Cron("@hourly", "Europe/Warsaw")).run(at(5, 30)).run_id
    client.move_cursors(CursorMove("orders", None, "21"))
    (row,) = command().stdout.strip().splitlines()[2:]
    times = ["2020-06-01 05:00:00Z", "2020-06-01 06:00:00Z"]
    cells = ["report", "0 * * * *", "Europe/Warsaw", *times, "dispatched", "waits: worker", "4"]
    assert re.split(r"\s{2,}", row.strip()) == cells
    (listed,) = json.loads(command("--json").stdout)
    assert listed == {"id": "report", "last_run_state": "waiting", **json.loads(client.cursor("schedule:report"))}
    assert (listed["last_run_id"], listed["next_occasion"]) == (run_id, "2020-06-01T06:00:00+00:00")
    assert "'mail' has no schedules" in command("--queue", "mail").stdout


async def test_it_tells_how_the_last_run_ended(cache_url, client, command):
    def shown():
        (listed,) = json.loads(command("--json").stdout)
        return re.split(r"\s{2,}", command().stdout.strip())[-2], listed["last_run_state"]

    replica = seeded(client, make=lambda _: Step("a", fails=1))
    assert shown() == ("-", None)
    run_id = replica.run(at(1)).run_id
    async with worker_on(cache_url, App().step) as queue:
        await queue.join()
    assert shown() == ("failed", "failed")
    client.drop(run_id)
    assert shown() == ("no longer stored", None)


def test_a_failure_is_shown_as_text(client, command):
    def make(_):
        raise RuntimeError("[red]\x1b[2J\0\udcff")

    schedules = SchedulePass([Schedule("two\nlines", HOURLY, make)])
    assert [schedules.run(client, at(hour))[0].outcome for hour in (0, 1)] == ["seeded", "failed"]
    assert re.search(r"two\\nlines +RuntimeError: \[red]\\x1b\[2J\\x00\\udcff", command().stdout)


def test_it_resets_and_forgets(client, command):
    seeded(client).run(at(5, 30))
    (listed,) = json.loads(command("--reset", "report", "--json").stdout)
    assert (listed["last_outcome"], listed["last_occasion"], listed["skipped"]) == ("reset", None, 0)
    assert json.loads(command("--forget", "report", "--json").stdout) == []


def test_a_wrong_use_changes_nothing(client, command):
    seeded(client)
    before = client.cursors()
    for option in ("--reset", "--forget"):
        result = command(option, "repot")
        assert (result.exit_code, result.stderr) == (1, "Error: unknown schedule 'repot'; did you mean 'report'?\n")
    assert command("--reset", "report", "--forget", "report").exit_code == 2
    assert client.cursors() == before


def test_a_missing_store_is_an_error_and_is_not_made(command, tmp_path):
    assert command().exit_code == 1
    assert not (tmp_path / "jobs.db").exists()
