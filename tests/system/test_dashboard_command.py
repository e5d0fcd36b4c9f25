"""`tplqueue dashboard` as a process."""

import re
import signal
import socket

import pytest

from tests.adapters.dashboard.helpers import TOKEN, Site
from tests.servers import PASSWORD, free_port
from tests.system.fleet import COMMAND
from tests.system.fleet_jobs import Step


@pytest.fixture
def cache_url(tmp_path):
    return f"sqlite:///{tmp_path / 'jobs.db'}"


def start(fleet, *flags):
    process = fleet.spawn(*COMMAND, "dashboard", "--port=0", *flags).wait_for_log("Ctrl-C")
    return process, Site(int(re.search(r"at http://127\.0\.0\.1:(\d+)/", process.log)[1]))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_it_serves_on_loopback_and_ends_its_streams_when_it_is_stopped(fleet, stop):
    fleet.client.now()
    process, site = start(fleet)
    with site.open("GET", "/api/events") as stream:
        assert b"event: overview\n" in stream
        process.send_signal(stop)
        stream.read()  # which raises if the stream was cut off rather than ended
    assert (process.exit_status(), len(process.log.splitlines())) == (0, 1), process.log


@pytest.mark.parametrize("flags", [[], ["--show-data"]])
def test_it_shows_data_only_when_told_to(fleet, flags):
    run_id = fleet.client.enqueue(Step("a secret"))
    _, site = start(fleet, *flags)
    assert ("a secret" in str(site.data("run", id=run_id))) == bool(flags)


def test_it_starts_while_the_cache_is_away_and_takes_its_token_from_the_environment(fleet, monkeypatch):
    monkeypatch.setenv("TPLQUEUE_DASHBOARD_TOKEN", TOKEN)
    process, site = start(fleet, f"--cache=postgresql://me:{PASSWORD}@127.0.0.1:{free_port()}/jobs")
    assert (site.status("GET", "/api/events"), site.status("GET", "/api/events", x_tplqueue_token=TOKEN)) == (401, 200)
    assert "will keep trying" in process.log and PASSWORD not in process.log and TOKEN not in process.log


def test_what_it_cannot_serve_is_refused_in_one_line(fleet, tmp_path):
    fleet.client.now()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        reasons = {
            "--host=0.0.0.0": "needs a token",
            "--allow-host=jobs.example.com": "needs a token",
            "--token=short": "16 or more",
            "--cache=sqlite:///mistyped.db": "mistyped.db; give --cache the URL that your application uses",
            f"--port={taken.getsockname()[1]}": "cannot listen",
        }
        processes = [fleet.spawn(*COMMAND, "dashboard", "--port=0", flag) for flag in reasons]
        for process, reason in zip(processes, reasons.values(), strict=True):
            assert process.exit_status() != 0
            (line,) = process.log.splitlines()
            assert reason in line
    assert not (tmp_path / "mistyped.db").exists()
