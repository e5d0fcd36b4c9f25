"""The dashboard in a real browser, beside a real worker."""

import contextlib

import pytest
from selenium.webdriver import Keys
from starlette.applications import Starlette
from starlette.routing import Mount

from tests.adapters.dashboard.helpers import TOKEN, serving
from tests.conftest import skipping_if_missing
from tests.core.helpers import NEVER
from tests.servers import free_port
from tests.stored.helpers import Troubled
from tests.system.browser import chromium
from tests.system.fleet_jobs import Step
from tplqueue import DataJob, DataJobRoot, JobStatus
from tplqueue_adapters.dashboard import Dashboard, _feed

SCRIPT = "<script>document.title = 'run'</script><img src=x>"


@pytest.fixture
def cache_url(tmp_path):
    return f"sqlite:///{tmp_path / 'jobs.db'}"


@pytest.fixture(scope="module")
def one_browser():
    with skipping_if_missing(), chromium() as browser:
        yield browser


@pytest.fixture
def browser(one_browser, monkeypatch):
    """A browser in which no script fails and nothing breaks the security policy."""
    monkeypatch.setattr(_feed, "PAUSE", 0.1)
    one_browser.set_window_size(1280, 900)
    yield one_browser
    one_browser.get("about:blank")
    log = one_browser.get_log("browser")
    assert [entry for entry in log if entry["source"] != "network" or "status of 404" in entry["message"]] == []


@pytest.fixture
def site(fleet):
    fleet.client.now()  # which makes the store
    with serving(Dashboard(fleet.cache_url, without_token=True)) as site:
        yield site


def test_a_running_graph_changes_before_the_readers_eyes(browser, site, fleet):
    fetch = DataJob(Step("fetch", gate="fetched"), name="fetch")
    parts = [DataJob(Step("part", gate="parted")).after(fetch) for _ in range(12)]
    fleet.client.enqueue(DataJobRoot(Step("publish"), name="publish").after(*parts))
    browser.get(site.url)
    browser.click(".concerns a", "1 unfinished run and no worker")
    browser.click("td a", "publish")
    box = browser.find(".box.waiting", "Waits for a worker with its handler")
    colours = [box.value_of_css_property("border-top-color")]

    fleet.start(parallelism=3)
    assert browser.find(".box.running", "fetch") == box
    browser.find(".box.group.waiting", "Waits for its dependencies").send_keys(Keys.ENTER)
    fleet.open_gate("fetched")
    group = browser.find(".box.group.running", "3 running")
    assert browser.switch_to.active_element == group and len(browser.all("tbody tr")) == 12
    fleet.open_gate("parted")
    browser.find(".box.group.succeeded", "12 of 12 succeeded")
    browser.find(".status", "Succeeded")
    browser.until(lambda: box.value_of_css_property("border-top-color") not in colours)

    browser.click("#top a", "Overview")
    browser.find(".plot.succeeded strong", "1")
    browser.click("#top a", "Workers")
    browser.find("td", "fleet.step")
    browser.click("#top a", "Schedules")
    browser.find(".empty", "No schedules")


def test_a_dead_letter_named_like_a_script_is_shown_as_text_and_retried(browser, site, fleet):
    run_id = fleet.client.enqueue(DataJobRoot(Step("bad", failures=1), name=SCRIPT))
    fleet.drain()
    browser.get(f"{site.url}#/dead")
    browser.click("summary", "RuntimeError: attempt 1 fails")
    browser.find("pre", "Traceback (most recent call last)")
    browser.click(".letter a", SCRIPT)
    browser.find(".box.failed")
    assert (browser.find("h1").text, browser.title) == (SCRIPT, f"{SCRIPT} · tplqueue")
    assert browser.all("body script, main img") == []

    browser.back()
    browser.click(".letter button", "Retry")
    browser.find("#notice", f"Retrying {SCRIPT}")
    browser.find(".empty", "No dead letters")
    assert fleet.client.info(run_id).status is JobStatus.STORED

    fleet.drain()
    browser.click(".letter button", "Drop")
    browser.click("dialog button", "Drop the run")
    browser.find(".empty", "No dead letters")
    assert fleet.client.statistics().runs == fleet.client.statistics().dead_letters == 0


def test_mounted_and_on_a_phone_it_asks_for_the_token_and_before_it_cancels(browser, fleet):
    kept, doomed = (fleet.client.enqueue(DataJobRoot(Step(n), name=n * 40), delay=NEVER) for n in ("kept", "doomed"))
    dashboard = Dashboard(fleet.cache_url, token=TOKEN)
    browser.set_window_size(400, 900)
    with contextlib.closing(dashboard), serving(Starlette(routes=[Mount("/a/b", dashboard)]), "/a/b") as site:
        browser.get(f"{site.url.rstrip('/')}#/runs?state=waiting")
        browser.find("input").send_keys("wrong", Keys.ENTER)
        browser.find("form", "That token was refused")
        browser.find("input").send_keys(TOKEN, Keys.ENTER)
        browser.click(f"button[data-id='{kept}']")
        browser.click("dialog button", "Keep it")
        assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
        browser.click(f"button[data-id='{doomed}']")
        browser.click("dialog button", "Cancel the run")
        browser.click("#notice a", "View")
        browser.find(".box.cancelled")
        assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
        browser.get("about:blank")
    assert fleet.client.info(kept).status is JobStatus.STORED


def test_the_page_says_when_the_cache_or_the_server_is_away_and_recovers(browser, fleet):
    fleet.client.now()
    with contextlib.closing(Troubled(fleet.cache_url)) as line:
        with serving(Dashboard(line, without_token=True), port=free_port()) as site:
            browser.get(site.url)
            browser.find(".empty", "This cache is empty")
            line.cut()
            browser.find("#trouble", "the line is cut")
            line.mend()
            browser.find(".live")
        browser.find("#trouble", "server is out of reach")
        fleet.client.enqueue(Step("new"))
        with serving(Dashboard(line, without_token=True), port=site.port):
            browser.find("td", "default")
            browser.find(".live")
            assert browser.all("#trouble *") == []
