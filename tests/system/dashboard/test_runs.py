"""Finding runs and looking into them, in a real browser."""

import functools

from selenium.webdriver import Keys

from tests.adapters.dashboard.helpers import serving
from tests.core.helpers import NEVER
from tests.stored.helpers import Step, job, root, tries
from tests.system import fleet_jobs
from tests.system.dashboard.helpers import HOSTILE, SHOWN, on_sqlite
from tplqueue import DataJob, DataJobRoot, Snooze
from tplqueue_adapters.dashboard import Dashboard


def search(browser, text):
    browser.find(".search input").send_keys(Keys.CONTROL, "a", Keys.NULL, text, Keys.ENTER)


@on_sqlite
def test_a_running_graph_changes_before_the_readers_eyes(browser, site, fleet):
    fetch = DataJob(fleet_jobs.Step("fetch", gate="fetched"), name="fetch")
    parts = [DataJob(fleet_jobs.Step("part", gate="parted")).after(fetch) for _ in range(12)]
    fleet.client.enqueue(DataJobRoot(fleet_jobs.Step("publish"), name="publish").after(*parts))
    browser.get(site.url)
    browser.click(".concerns a", "1 unfinished run and no worker")
    browser.click("td a", "publish")
    box = browser.find(".box.waiting", "Waits for a worker")

    fleet.start(parallelism=3)
    assert browser.find(".box.running", "fetch") == box
    browser.find(".box.group.waiting", "Waits for its dependencies").send_keys(Keys.ENTER)
    fleet.open_gate("fetched")
    group = browser.find(".box.group.running", "3 running")
    assert browser.switch_to.active_element == group and len(browser.all("tbody tr")) == 12
    browser.click("#top a", "Overview")
    browser.click(".tile", "Jobs ready")
    browser.click("td a", "publish")
    box = browser.find(".box.group.running")
    colour = box.value_of_css_property("border-top-color")
    fleet.open_gate("parted")
    browser.find(".box.group.succeeded", "12 of 12 succeeded")
    browser.find(".status", "Succeeded")
    browser.until(lambda: box.value_of_css_property("border-top-color") != colour)

    browser.click("#top a", "Overview")
    browser.find(".plot.succeeded strong", "1")
    browser.click("#top a", "Schedules")
    browser.find(".empty", "No schedules")


def test_a_run_is_found_by_the_search_box_or_a_filter_and_leads_to_the_one_ahead(browser, site, client):
    client.enqueue_many([Step("other")] * 60)
    head = client.enqueue(root("head"), lane="account-7", delay=NEVER)
    client.enqueue(root("second"), lane="account-7", key="order-17")
    client.enqueue(root("third"), lane="account-7")
    browser.get(site.url)
    browser.find(".concerns", "The lane “account-7” has 2 runs behind one that waits for its delay to end")
    search(browser, "order-17")
    browser.click("td a", "See the run ahead")
    browser.find("h1", "head")
    browser.click(".facts a", "account-7")
    browser.find("h2", "3 runs")
    browser.until(lambda: [each.text for each in browser.all("td .name")] == ["head", "second", "third"])
    browser.click("summary", "Add a filter")
    browser.find("input[name=name]").send_keys("third", Keys.ENTER)
    browser.find("h2", "1 run")
    browser.click(".chip", "Name: third")
    browser.find("h2", "3 runs")
    browser.click("button", "Wake all")
    browser.click("dialog button", "Wake 3 runs")
    browser.find("#notice", "Woke 3 runs")
    search(browser, f"{head.upper()} ")
    browser.find("h1", head.upper())
    browser.find("td", "Waits for a worker")
    search(browser, "order")
    browser.find(".empty", "No stored run has this id, key or lane")


def test_markup_and_control_characters_are_shown_as_text(browser, site, client, crew, cache_url):
    def assert_inert():
        text = browser.execute_script("return document.title + document.body.textContent")
        assert browser.all("body script, main img, dialog img") == [] and not set(text) & set("\x1b\u202e\u2066")

    crew.app.returns["fine"] = lambda: HOSTILE
    graph = root("top").after(job("fine"), job(HOSTILE, fails=9, retry=tries(2)))
    run_id = client.enqueue(graph, key=HOSTILE, lane=HOSTILE, group=HOSTILE)
    crew.drain()
    browser.get(f"{site.url}#/dead")
    browser.find(".identity", f"key {SHOWN}")
    browser.click("summary", f"BoomError: {SHOWN}")
    browser.find("pre", "Traceback (most recent call last)")
    browser.click(".letter button", "Drop")
    assert all(part in browser.find("dialog").text for part in (run_id, f"Key: {SHOWN}", f"Lane: {SHOWN}"))
    assert_inert()
    browser.click("dialog button", "Leave as it is")
    browser.click(".letter a", "top")
    browser.find(".data", "start the dashboard with --show-data")

    with serving(Dashboard(cache_url, without_token=True, show_data=True)) as open_site:
        browser.get(f"{open_site.url}#/run?id={run_id}")
        browser.find(".data pre", SHOWN)
        browser.find(".failed-jobs code", SHOWN)
        assert browser.find(".attempt", "Attempt 2") != browser.find(".attempt", "Attempt 1")
        assert all(f"BoomError: {SHOWN}" in each.text for each in browser.all(".attempt"))
        assert_inert()
        browser.click(".box", "fine")
        browser.find(".data div", f'Result "{SHOWN}"')
        browser.click(".facts a", SHOWN)
        browser.find(".chip", f"Lane: {SHOWN}")
        browser.click(".tabs a", "All")
        browser.find("td a", "top")
        assert_inert()


@on_sqlite
def test_a_snooze_an_expiry_and_a_replacement_are_put_into_words(browser, site, client, crew):
    def snooze():
        raise Snooze(3_600)

    crew.app.returns["nap"] = snooze
    client.enqueue(root("sleepy").after(job("nap")))
    client.enqueue(root("late"), expires=0.001)
    client.enqueue(root("old"), key="k", delay=NEVER)
    client.enqueue(root("new"), key="k", delay=NEVER, if_exists="replace")
    browser.get(f"{site.url}#/runs")
    with crew.working():
        browser.find("td", "Waits for its snooze to end, in 5")
        browser.find("td", "It expired before it could start")
    browser.click("td a", "old")
    browser.click(".why a", "See that run")
    browser.find("h1", "new")
    browser.click("#top a", "Runs")
    browser.click("td a", "sleepy")
    browser.find(".box.snoozed", "nap")
    browser.find(".attempt", "Snoozed")
    browser.click("button", "Wake")
    browser.find(".why", "Waits for a worker")


@on_sqlite
def test_the_failed_box_of_a_long_chain_is_in_view(browser, site, client, crew):
    steps = [job(f"step {place}", fails=int(place == 20)) for place in range(30)]
    run_id = client.enqueue(root("top").after(functools.reduce(lambda a, b: b.after(a), steps)))
    crew.drain()
    browser.get(f"{site.url}#/run?id={run_id}")
    box, frame = browser.find(".box.failed").rect, browser.find(".graph").rect
    assert frame["x"] < box["x"] < frame["x"] + frame["width"] - box["width"]
    assert frame["y"] < box["y"] < frame["y"] + frame["height"] - box["height"]
