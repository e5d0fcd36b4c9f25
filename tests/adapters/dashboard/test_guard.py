"""Who is let in."""

import contextlib
import mimetypes

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from tests.adapters.dashboard.helpers import TOKEN, serving
from tests.stored.helpers import Orphan
from tplqueue import Client, JobStatus, Kernel
from tplqueue_adapters.dashboard import Dashboard
from tplqueue_adapters.dashboard._guard import Rules

EVENTS = "/api/events"


@pytest.fixture
def cache():
    return Kernel().cache("memory://")


def test_without_a_token_only_this_machine_is_answered_and_by_its_own_names(cache):
    with serving(Dashboard(cache, without_token=True)) as site:
        for host in ("localhost", "LOCALHOST:80", "127.0.0.1:9000", "[::1]:9000"):
            assert site.status("GET", EVENTS, host=host) == 200
        for host in ("example.com", "localhost.example.com", "127.0.0.1.example.com", "example.com@localhost", ""):
            assert (site.status("GET", EVENTS, host=host), site.status("GET", "/", host=host)) == (403, 403)
        for header in ("forwarded", "x_forwarded_for", "x_forwarded_host", "x_real_ip"):
            assert site.status("GET", EVENTS, **{header: "127.0.0.1"}) == 403


@pytest.mark.parametrize("peer", [("192.0.2.7", 1234), None])
def test_a_peer_that_only_claims_to_be_local_is_refused(peer):
    assert Rules(None, True, ()).misdirected({"headers": [(b"host", b"localhost")], "client": peer})


def test_another_sites_page_can_neither_read_nor_act(cache):
    client = Client(cache)
    run_id = client.enqueue(Orphan())
    with serving(Dashboard(cache, without_token=True)) as site:
        for headers in (
            {"origin": "https://example.com"},
            {"origin": "null"},
            {"origin": f"http://127.0.0.1:{site.port + 1}"},
            {"sec_fetch_site": "cross-site"},
            {"sec_fetch_site": "same-site"},
        ):
            assert (site.status("GET", EVENTS, **headers), site.act("cancel", run_id, **headers)[0]) == (403, 403)
        assert client.info(run_id).status is JobStatus.STORED
        assert site.act("cancel", run_id, origin=site.url.rstrip("/")) == (204, None)


def test_a_token_guards_all_data_and_actions_even_on_loopback(cache):
    run_id = Client(cache).enqueue(Orphan())
    with serving(Dashboard(cache, token=TOKEN)) as site:
        for headers in ({}, {"x_tplqueue_token": TOKEN[:-1]}, {"x_tplqueue_token": "é" * 20}):
            assert (site.status("GET", EVENTS, **headers), site.act("cancel", run_id, **headers)[0]) == (401, 401)
            for path in ("count", "all/cancel", "queue/pause?queue=default"):
                assert site.status("POST", f"/api/{path}", **headers) == 401
        assert site.status("GET", EVENTS, x_tplqueue_token=TOKEN, host="jobs.example.com") == 200
        assert site.act("cancel", run_id, x_tplqueue_token=TOKEN, origin="https://example.com")[0] == 403
        assert site.act("cancel", run_id, x_tplqueue_token=TOKEN) == (204, None)


def test_named_hosts_are_the_only_ones_answered(cache):
    with serving(Dashboard(cache, without_token=True, hosts=["Jobs.example.com"])) as site:
        assert site.status("GET", EVENTS, host="jobs.example.com:8443", x_forwarded_for="192.0.2.7") == 200
        assert (site.status("GET", EVENTS, host="example.com"), site.status("GET", EVENTS)) == (403, 403)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({}, "either a token"),
        ({"token": None, "hosts": ["example.com"]}, "either a token"),
        ({"token": TOKEN, "without_token": True}, "either a token"),
        ({"token": ""}, "16 or more"),
        ({"token": "with some spaces in it"}, "16 or more"),
        ({"token": TOKEN, "hosts": ["https://example.com"]}, "not a host's name"),
        ({"token": TOKEN, "hosts": "example.com"}, "must be a list"),
    ],
)
def test_a_dashboard_is_never_open_by_accident(cache, options, reason):
    with pytest.raises((ValueError, TypeError), match=reason):
        Dashboard(cache, **options)


def test_every_answer_has_the_security_policy_and_no_other_file_is_served(cache):
    with serving(Dashboard(cache, token=TOKEN)) as site:
        for path, status in {"/": 200, "/app.js": 200, EVENTS: 401, "/../_app.py": 404, "/%2e%2e/_app.py": 404}.items():
            with site.open("GET", path) as response:
                policy = response.headers["content-security-policy"]
                assert response.status == status
                assert policy.startswith("default-src 'none';") and "unsafe" not in policy


def test_mounted_it_works_under_its_prefix_and_lets_the_server_stop_with_a_stream_open(cache):
    host = Starlette(routes=[Mount("/admin/jobs", Dashboard(cache, token=TOKEN))])
    with contextlib.ExitStack() as streams:
        with serving(host, "/admin/jobs") as site:
            assert (site.status("GET", ""), site.status("GET", "/app.js"), site.status("GET", EVENTS)) == (
                307,
                200,
                401,
            )
            stream = streams.enter_context(site.open("GET", EVENTS, x_tplqueue_token=TOKEN))
            assert stream.readline() == b":\n"
        stream.read()  # which raises if the stream was cut off rather than ended


def test_files_have_their_own_types_whatever_the_system_says(cache, monkeypatch):
    types = {"/": "text/html", "/app.js": "text/javascript", "/base.css": "text/css", "/icon.svg": "image/svg+xml"}
    mimetypes.init()
    for suffix in (".html", ".js", ".css", ".svg"):
        monkeypatch.setitem(mimetypes.types_map, suffix, "text/plain")
    with serving(Dashboard(cache, token=TOKEN)) as site:
        for path, expected in types.items():
            with site.open("GET", path) as response:
                assert response.headers.get_content_type() == expected
