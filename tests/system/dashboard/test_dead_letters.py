"""Dealing with dead letters, in a real browser."""

from tests.stored.helpers import Step
from tests.system.dashboard.helpers import on_sqlite


def test_one_kind_is_retried_and_another_dropped_each_after_its_count(browser, site, client, crew):
    timeouts = client.enqueue_many([Step(f"timeout {number}", fails=1) for number in range(55)])
    client.enqueue_many([Step(f"refused {number}", fails=1) for number in range(7)])
    crew.drain()
    browser.get(f"{site.url}#/dead")
    browser.click("tr[data-key*=refused] button", "Drop all")
    browser.find("dialog", "Cause: BoomError: refused …")
    late = client.enqueue(Step("refused 7", fails=1))
    crew.drain()
    browser.click("dialog button", "Drop 7 dead letters")
    browser.find("#notice", "Dropped 7 dead letters")
    browser.click("td a", "BoomError: timeout")
    browser.find("h2", "55 dead letters")
    browser.click(".letters button", "Retry all")
    browser.click("dialog button", "Retry 55 dead letters")
    browser.find(".empty", "No dead letter matches")
    assert {run.id: run.state for run in client.find(99).runs} == dict.fromkeys(timeouts, "waiting") | {late: "failed"}


@on_sqlite
def test_retrying_from_the_top_keeps_a_lanes_order_and_overtaking_takes_a_confirmation(browser, site, client, crew):
    crew.app.broken.update("abc")
    ids = [client.enqueue(Step("a"), lane="x"), *client.enqueue_many([Step("b"), Step("c")], lane="x")]
    crew.drain()
    browser.get(site.url)
    browser.click(".concerns a", "The queue “default” has 3 dead letters")
    assert "jobs that succeeded" in browser.find(".letter button", "Retry").get_attribute("title")
    browser.click(f".letter[data-key='{ids[2]}'] button", "Retry")
    browser.find("dialog", "It would overtake 2 earlier dead letters of its lane")
    browser.click("dialog button", "Leave as it is")
    for left in (2, 1, 0):
        browser.click(".letter button:enabled", "Retry")
        browser.until(lambda left=left: len(browser.all(".letter:not(.gone)")) == left)
    crew.app.broken.clear()
    crew.drain()
    assert crew.app.calls == [*"abcabc"]
