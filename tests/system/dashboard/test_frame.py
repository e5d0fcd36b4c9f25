"""What all pages share, in a real browser: the token, outages, small screens and the reader's place."""

import contextlib
import threading
from datetime import timedelta

from selenium.webdriver import ActionChains, Keys
from starlette.applications import Starlette
from starlette.routing import Mount

from tests.adapters.dashboard.helpers import TOKEN, serving
from tests.core.helpers import NEVER, PATIENCE
from tests.servers import free_port
from tests.stored.helpers import Step, Troubled, fail_once, root
from tests.system.dashboard.helpers import on_sqlite
from tests.system.dashboard.tls import tls_proxy
from tplqueue import Client
from tplqueue_adapters.dashboard import Dashboard
from tplqueue_adapters.schedules import Every, Schedule, SchedulePass


def test_mounted_behind_a_tls_proxy_it_asks_for_the_token_and_acts(browser, client, crew, cache_url, tmp_path):
    letter = client.enqueue(root("letter", fails=1))
    crew.drain()
    kept, doomed = (client.enqueue(root(name), delay=NEVER) for name in ("kept", "doomed"))
    dashboard = Dashboard(cache_url, token=TOKEN, show_data=True)
    with (
        contextlib.closing(dashboard),
        serving(Starlette(routes=[Mount("/a/b", dashboard)]), "/a/b") as site,
        tls_proxy(site.port, tmp_path) as port,
    ):
        browser.get(f"https://127.0.0.1:{port}/a/b/#/runs?state=waiting")
        browser.find("input").send_keys("wrong", Keys.ENTER)
        browser.find("form", "That token was refused")
        browser.find("input").send_keys(TOKEN, Keys.ENTER)
        browser.click(f"tr[data-key='{kept}'] button", "Cancel")
        browser.click("dialog button", "Leave as it is")
        browser.click(f"tr[data-key='{doomed}'] button", "Cancel")
        browser.click("dialog button", "Cancel the run")
        browser.click("#notice a", "View")
        browser.find(".status", "Cancelled")
        browser.find(".data pre", '"label": "doomed"')
        browser.click("#top a", "Dead letters")
        browser.click(".letter button", "Retry")
        browser.find(".empty", "No dead letters")
        browser.get("about:blank")
    assert [client.info(run_id).state for run_id in (kept, letter)] == ["waiting", "waiting"]


@on_sqlite
def test_an_outage_is_told_passes_and_makes_nothing_overdue(browser, client, cache_url):
    with contextlib.closing(Troubled(cache_url)) as line:
        with serving(Dashboard(line, without_token=True), port=free_port()) as site:
            browser.get(site.url)
            browser.find(".empty", "This cache is empty")
            line.cut()
            browser.find("#trouble", "the line is cut")
            line.mend()
            SchedulePass([Schedule("daily", Every(86_400), lambda _: Step("a"))]).run(client, client.now())
            browser.find(".concerns", "has 1 schedule and no worker")
        browser.find("#trouble", "server is out of reach")
        browser.execute_script("performance.now = () => 1e9; dispatchEvent(new Event('resize'))")
        assert "overdue" not in browser.find("main").text
        browser.click("td button", "Pause")
        browser.click("dialog button", "Pause")
        browser.find("#notice", "server does not answer. It may have been done")
        with serving(Dashboard(line, without_token=True), port=site.port):
            browser.find(".live")
            assert browser.all("#trouble *") == []


def test_an_action_shows_that_it_waits_and_an_outage_in_its_midst_loses_nothing(browser, client, cache_url):
    client.enqueue_many([Step("a")] * 3)
    answer, fail = threading.Event(), fail_once()
    with contextlib.closing(Troubled(cache_url)) as line, serving(Dashboard(line, without_token=True)) as site:
        line.before_commit = lambda rows: (answer.wait(3 * PATIENCE), fail(rows))
        browser.get(f"{site.url}#/runs?state=waiting")
        browser.click("button", "Cancel all")
        browser.click("dialog button", "Cancel 3 runs")
        browser.find("#notice", "Waiting for the server")
        assert not browser.find("button", "Cancel all").is_enabled()
        answer.set()
        browser.find("#notice", "the connection broke. It may have been done, or part of it")
        assert client.count(state="waiting") == 3
        browser.click("button:enabled", "Cancel all")
        browser.click("dialog button", "Cancel 3 runs")
        browser.find(".empty", "No waiting run matches")


@on_sqlite
def test_back_closes_the_dialog_and_returns_to_the_place_that_was_left(browser, site, client):
    client.enqueue_many([Step("a")] * 60)
    browser.get(f"{site.url}#/runs")
    browser.find("h2", "60 runs")  # which may come after the rows, and move them
    browser.execute_script("arguments[0].scrollIntoView()", browser.find(".pager a", "Next page"))
    place = browser.execute_script("return scrollY")
    assert place > 1_000
    browser.click(".pager a", "Next page")
    browser.find(".pager a", "First page")
    browser.until(lambda: len(browser.all("tbody tr")) == 10)
    browser.click("td button", "Cancel")
    browser.find("dialog")
    browser.back()
    browser.until(lambda: browser.execute_script("return scrollY") == place)
    assert (browser.all("dialog[open]"), client.count(state="waiting")) == ([], 60)


@on_sqlite
def test_under_the_pointer_a_row_that_has_gone_keeps_its_place_but_no_button(browser, site, client, crew):
    first, _ = client.enqueue_many([Step("a", fails=1)] * 2)
    crew.drain()
    browser.get(f"{site.url}#/dead")
    browser.find("h2", "By cause")  # which may come after the rows, and move them
    browser.find("h2", "2 dead letters")
    row = browser.find(".letter", first)
    browser.execute_script("const now = performance.now(); performance.now = () => now")  # the pointer has just moved
    ActionChains(browser, duration=0).move_to_element(row).perform()
    client.retry(first)
    assert browser.find(".letter.gone", "No longer listed") == row == browser.all(".letter")[0]
    assert browser.all(".gone button") == []
    browser.execute_script("delete performance.now")
    browser.until(lambda: len(browser.all(".letter")) == 1)


@on_sqlite
def test_long_names_make_no_page_wider_than_the_screen(browser, site, client, crew, cache_url):
    name = "q" * 55
    run_id = client.enqueue(root(name, fails=1), key=name, lane=name)
    crew.drain()
    with Client(cache_url, name) as other:
        other.enqueue_many([Step("a")] * 2, lane=name, group=name)
        schedule = Schedule(name, Every(60), lambda _: Step("a"), queue=name)
        SchedulePass([schedule]).run(other, other.now() - timedelta(hours=1))
    beyond = """return [...document.querySelectorAll('#top *, main :is(td, button, a, .card)')]
        .filter((each) => each.getBoundingClientRect().right > document.documentElement.clientWidth)
        .map((each) => each.outerHTML)"""
    pages = {"": "Lanes", "runs": "Failed", "dead": "By cause", "schedules": "overdue", f"queue?name={name}": "Lanes"}
    for page, text in (pages | {f"run?id={run_id}": "Attempt 1"}).items():
        browser.get(f"{site.url}#/{page}")
        browser.find("main .card", text)
        for width in (320, 1_024):
            browser.resize(width)
            assert browser.execute_script(beyond) == [], (page, width)


@on_sqlite
def test_a_browser_that_has_fallen_behind_draws_only_the_latest_news(browser, site):
    browser.get(site.url)
    browser.find(".empty", "This cache is empty")
    # Each drawing sets the title. News piles up while the script holds the page.
    browser.execute_script("""window.drawings = [0];
        Object.defineProperty(document, "title", { set: () => drawings[drawings.length - 1]++ });
        (function count() { drawings.push(0); requestAnimationFrame(count); })();
        for (const until = Date.now() + 700; Date.now() < until; );""")
    browser.until(lambda: sum(browser.execute_script("return drawings")) > 2)
    assert max(browser.execute_script("return drawings")) == 1
