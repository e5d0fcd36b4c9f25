"""Workers, pauses, limits and schedules, in a real browser."""

from datetime import timedelta

from tests.stored.helpers import Step, job, root
from tests.system import fleet_jobs
from tests.system.dashboard.helpers import on_sqlite
from tplqueue_adapters.schedules import Cron, Schedule, SchedulePass


def test_a_dead_worker_leaves_a_trace_and_its_run_waits_or_goes_on_cancelling(browser, site, fleet):
    run_id = fleet.client.enqueue(fleet_jobs.Step("a", gate="never"))
    worker = fleet.start(lease=2)
    browser.get(f"{site.url}#/workers")
    browser.find("[data-key=Live] [data-label='Last seen'] time")
    browser.click("#top a", "Runs")
    browser.find("td", "Running")
    pid = worker.worker_pid
    worker.crash()
    browser.find("td", "Waits for a worker")
    browser.click("#top a", "Overview")
    browser.find(".tile", "1 left by a dead worker")
    assert "no backlog" not in browser.find(".tiles").text
    browser.find(".concerns a", "1 job held up. No worker is left for 1 unfinished run")
    assert len(browser.all(".concerns a")) == 1
    browser.click(".concerns a", "1 job held up")
    browser.find("[data-key=Gone] td", str(pid))
    browser.get(f"{site.url}#/run?id={run_id}")
    browser.find(".attempt", "Lost: its worker died")
    browser.click("button", "Cancel")
    browser.click("dialog button", "Cancel the run")
    browser.find(".status", "Cancelling")
    assert browser.all(".heading button") == []


def test_a_queue_is_paused_and_resumed_and_limits_and_groups_have_their_backlogs(browser, site, client, crew):
    client.enqueue_many([Step("a")] * 4, group="tenant")
    browser.get(site.url)
    browser.click("td button", "Pause")
    browser.click("dialog button", "Pause")
    browser.click(".concerns a", "The queue “default” is paused, with 4 jobs ready")
    browser.find("[data-key=Groups] tr", "tenant default 4")
    with crew.working(config={"limits": {"api": {"rate": 1, "per": 3_600, "payload_ids": ["*"]}}}):
        browser.click(".heading button", "Resume")
        browser.find("[data-key=Limits] tr", "api 1 in 3600 s")
        browser.find("td[data-label='Jobs held back']", "3")
        browser.click("td button", "Pause")
        browser.click("dialog button", "Pause")
        browser.find(".concerns", f"{Step.payload_id} is paused")
        browser.click("td button", "Resume")
        browser.click("td a", "tenant")
        browser.find("td", "Waits for the limit “api”")
    assert (client.statistics().queue_paused, client.statistics().paused_payloads) == (False, ())


@on_sqlite
def test_the_overview_counts_skipped_and_cancelled_jobs(browser, site, client, crew):
    client.enqueue(root("skipped").after(job("a", fails=1)))
    client.cancel(client.enqueue(root("r").after(job("a"))))
    crew.drain()
    browser.get(site.url)
    assert [browser.find(f"td[data-label={label}]").text for label in ("Skipped", "Cancelled")] == ["1", "2"]


@on_sqlite
def test_a_schedule_shows_its_clock_time_and_the_truth_of_its_last_run(browser, site, client, crew):
    nightly = Cron("30 4 * * *", "Asia/Tokyo")
    passes = SchedulePass([Schedule("nightly", nightly, lambda _: Step("a", fails=1))])
    _, enqueued, _ = (passes.run(client, client.now() - timedelta(days=days))[0] for days in (2, 1, 0))
    crew.drain()
    browser.get(site.url)
    browser.find(".concerns", "The last run of the schedule “nightly” failed")
    browser.click("#top a", "Schedules")
    browser.find("td[data-label=Next]", "04:30:00 Asia/Tokyo")
    browser.find("td[data-label='Last occasion']", "Skipped: its last run was unfinished")
    browser.find("td[data-label='Last run']", "Failed")
    client.drop(enqueued.run_id)
    browser.find("td[data-label='Last run']", "No longer stored")
    assert browser.all("td a") == []
