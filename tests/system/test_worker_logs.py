"""What `tplqueue worker` writes to its log."""

import json
import re

import pytest

from tests.system.logging_jobs import InPool, OnLoop, OnThread

MODULE = "tests.system.logging_jobs"
TEXT = "zoë\x1b[2J\x9b\r\n2027-01-01 00:00:00,000 ERROR forged: line"
OWN_LOGGING = """
import logging
logging.basicConfig(level="INFO")
logging.root.handlers[0].setFormatter(logging.Formatter("own %(run_id)s %(name)s", defaults={"run_id": "-"}))
"""


@pytest.fixture
def cache_url(tmp_path):
    return f"sqlite:///{tmp_path / 'jobs.db'}"


@pytest.fixture
def runs(fleet):
    twice = {"kind": "linear", "max_attempts": 2, "delay": 0}
    return [fleet.client.enqueue(kind(TEXT), name="n\x07", retry=twice) for kind in (OnLoop, OnThread, InPool)]


def test_what_a_handler_logs_names_its_run_and_job_and_stays_text(fleet, runs):
    log = fleet.drain(MODULE).log
    for run in runs:
        about = f"[run {run}, job n\\x07 ({fleet.client.jobs(run)[0].id}), attempt"
        assert rf"INFO shop: said zoë\x1b[2J\x9b\r {about} 2]" in log
        assert re.search(rf"WARNING .* failed on attempt 1, .*{re.escape(about)} 1]", log)
    assert log.replace("\n", "").isprintable()
    assert not re.search(r"^\S.*forged", log, re.MULTILINE)


@pytest.mark.parametrize("by", ["flag", "setting"])
def test_each_line_of_a_json_log_is_an_object_even_the_supervisors(fleet, runs, by):
    (fleet.folder / "own.py").write_text(OWN_LOGGING)
    if by == "setting":
        (fleet.folder / "tplqueue.toml").write_text('[worker]\nlog_format = "json"')
    worker = fleet.drain(MODULE, "own", metrics_port=0, **({"log_format": "json"} if by == "flag" else {}))
    records = [json.loads(line) for line in worker.log.splitlines()]
    said = [record for record in records if record["logger"] == "shop"]
    assert sorted((each["run_id"], each["attempt"]) for each in said) == sorted((r, n) for r in runs for n in (1, 2))
    assert {(each["message"], each["job_name"], each["order"], each["ratio"]) for each in said} == {
        (f"said {TEXT}", "n\x07", 17, "nan")
    }
    assert {each["run_id"] for each in records if f"ValueError: {TEXT}" in each.get("traceback", "")} == set(runs)
    assert worker.pid in {each["pid"] for each in records}


def test_an_application_keeps_its_own_logging_and_its_records_carry_the_run(fleet, runs):
    (fleet.folder / "own.py").write_text(OWN_LOGGING)
    log = fleet.drain(MODULE, "own").log
    assert all(f"own {run} shop\n" in log for run in runs[:2])
    assert "own - tplqueue.worker\n" in log


def test_an_unknown_format_in_the_configuration_is_named(fleet):
    (fleet.folder / "tplqueue.toml").write_text('[worker]\nlog_format = "xml"')
    worker = fleet.start(MODULE)
    assert worker.exit_status() == 1
    assert """worker.log_format must be "text" or "json", not 'xml'""" in worker.log
