"""The billing example, with a real web server, workers and database. `BILLING_EVENTS` sizes the last test."""

import contextlib
import hmac
import http.client
import json
import os
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal

import psycopg
import pytest

from tests.servers import free_port
from tests.system.fleet import ROOT, Fleet, wait_until

SECRET = "a-secret"
EVENTS = int(os.environ.get("BILLING_EVENTS", "600"))
SLOTS = 4
ZOE, MAX = "zoe@example.com", "max@example.com"


class Site(Fleet):
    """A copy of the example, with its tables made and its web server started."""

    def __init__(self, url, folder):
        super().__init__(url, folder)
        shutil.copytree(ROOT / "docs/examples/billing", folder / "billing")
        self.port = free_port()

    def serve(self):
        self.manage("migrate", "--run-syncdb")
        web = self.spawn(sys.executable, "-u", "-m", "django", "runserver", "--noreload", f"127.0.0.1:{self.port}")
        web.wait_for_log("Quit the server")

    def manage(self, *arguments):
        process = self.spawn(sys.executable, "-m", "django", *arguments)
        assert process.exit_status() == 0, process.log
        return process.log

    def work(self, *modules, **options):
        given = {"parallelism": SLOTS, **options}
        flags = [f"--{name.replace('_', '-')}" + ("" if v is True else f"={v}") for name, v in given.items()]
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PGAPPNAME", "handler")
            return self.spawn(sys.executable, "-m", "django", "tplqueue", "worker", *modules, *flags)

    def finish(self):
        worker = self.work(until_empty=True, lease=2)
        assert worker.exit_status() == 0, worker.log
        assert self.client.dead_letters() == []
        return worker

    def browser(self):
        return contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60))

    def post(self, body, secret=SECRET):
        with self.browser() as browser:
            return post(browser, body, secret)

    def sql(self, statement):
        with psycopg.connect(self.cache_url) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def charges(self):
        return self.sql("SELECT event_id, customer, amount FROM billing_charge ORDER BY id")

    def handlers_connections(self):
        ours = "application_name = 'handler' AND datname = current_database()"
        return self.sql(f"SELECT state, wait_event_type FROM pg_stat_activity WHERE {ours}")


def event(event_id, customer=ZOE, amount="1.00"):
    return f'{{"event_id": {json.dumps(event_id)}, "customer": "{customer}", "amount": {amount}}}'


def post(browser, body, secret=SECRET):
    signature = hmac.new(secret.encode(), body.encode(), "sha256").hexdigest()
    browser.request("POST", "/webhook", body.encode(), {"Signature": signature})
    with browser.getresponse() as response:
        response.read()
        return response.status


@pytest.fixture
def site(request, tmp_path, monkeypatch):
    monkeypatch.setenv("DJANGO_SETTINGS_MODULE", "billing.settings")
    monkeypatch.setenv("WEBHOOK_SECRET", SECRET)
    crashes = "own_postgres" in request.fixturenames
    url = request.getfixturevalue("own_postgres").url() if crashes else request.getfixturevalue("postgres_url")
    monkeypatch.setenv("DATABASE_URL", url)
    with Site(url, tmp_path) as site:
        site.serve()
        yield site
    for process in site.processes:
        print(f"--- process {process.pid} ---\n{process.log[-3000:]}")


def test_the_examples_own_tests_pass(cache_url, tmp_path, monkeypatch):
    monkeypatch.setenv("DJANGO_SETTINGS_MODULE", "billing.settings")
    monkeypatch.setenv("WEBHOOK_SECRET", SECRET)
    monkeypatch.setenv("DATABASE_URL", cache_url if cache_url.startswith("postgres") else "")
    with Site(cache_url, tmp_path) as site:
        assert "Ran 3 tests" in site.manage("test", "billing")


def test_a_webhook_that_is_refused_or_rolled_back_leaves_no_job(site):
    assert site.post(event("forged"), secret="a-guess") == 403
    for body in ["{", "7", "{}", event("a\0"), *(event("a", amount=bad) for bad in ["0.001", "NaN", "1e30", "null"])]:
        assert site.post(body) == 400, body

    # This fails the commit itself, which comes after the enqueue.
    site.sql(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE EXCEPTION ''no''; END';"
        "CREATE CONSTRAINT TRIGGER refuse AFTER INSERT ON billing_event INITIALLY DEFERRED"
        " FOR EACH ROW EXECUTE FUNCTION refuse()"
    )
    assert site.post(event("a")) == 500
    assert site.client.statistics().runs == 0

    site.sql("DROP TRIGGER refuse ON billing_event")
    assert site.post(event("a")) == 202
    assert site.client.statistics().runs == 1


DIES_AFTER_A_JOB = """
import contextlib, os, signal, tplqueue

class Dies:
    headers = dict

    @contextlib.contextmanager
    def around(self, job):
        yield
        os.kill(os.getppid(), signal.SIGKILL)  # the supervisor, or it would start another
        os.kill(os.getpid(), signal.SIGKILL)

@tplqueue.hookimpl
def tplqueue_middleware():
    return [Dies()]
"""


def test_a_replayed_webhook_and_a_job_that_runs_twice_charge_the_exact_amount_once(site):
    amount = "123456789012345678.91"  # more digits than a float has
    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(site.post, [event("a", amount=amount)] * 8)) == {202}
    (run,) = site.client.runs("waiting")

    (site.folder / "dies.py").write_text(DIES_AFTER_A_JOB)
    assert site.work("dies", lease=1).exit_status() == -9
    assert site.charges() == [("a", ZOE, Decimal(amount))]
    assert not site.client.info(run.id).status.finished

    site.finish()
    assert site.client.result(run.id) is None
    assert site.post(event("a", amount=amount)) == 202
    assert site.client.statistics().runs == 0
    assert site.charges() == [("a", ZOE, Decimal(amount))]


PASSES = """
from datetime import datetime
from billing.tasks import close_day, nightly
from tplqueue_adapters.schedules import SchedulePass

for now in {times}:
    print(SchedulePass([nightly]).run(close_day.get_backend().client(), datetime.fromisoformat(now))[0].outcome)
"""


def test_invoices_go_out_nightly_by_the_local_clock_and_calendar(site):
    # Warsaw's 25 October 2020 had 25 hours: it began at 22:00 UTC on the 24th, and ended at 23:00 UTC.
    for name, customer, amount, received in [
        ("early", ZOE, "0.10", "2020-10-24 22:00Z"),
        ("late", ZOE, "0.20", "2020-10-25 22:59Z"),
        ("other", MAX, "5.00", "2020-10-25 12:00Z"),
        ("next day", ZOE, "7.00", "2020-10-25 23:00Z"),
    ]:
        assert site.post(event(name, customer, amount)) == 202
        site.sql(f"UPDATE billing_event SET received = '{received}' WHERE id = '{name}'")

    def work_without_the_clock():
        tasks = site.folder / "billing/tasks.py"
        whole = tasks.read_text()
        tasks.write_text(whole + "del nightly\n")
        worker = site.finish()
        tasks.write_text(whole)
        return sorted(re.findall(r"To: (\S+).*?Total: (\S+)", worker.log, re.DOTALL))

    assert work_without_the_clock() == []
    times = ["2020-10-25T12:00Z", "2020-10-26T01:29Z", "2020-10-26T01:30Z"]
    outcomes = site.manage("shell", "--verbosity=0", "--command", PASSES.format(times=times))
    assert outcomes.split() == ["seeded", "not_due", "dispatched"]
    assert work_without_the_clock() == [(MAX, "5.00"), (ZOE, "0.30")]
    assert site.sql("SELECT DISTINCT day FROM billing_invoice") == [(date(2020, 10, 25),)]

    # A worker that has the schedule finds that nights were missed, and makes up for them.
    site.work().wait_for_log("Total: 7.00")
    assert site.sql("SELECT count(*) FROM billing_invoice") == [(3,)]


def test_handlers_recover_from_a_restart_of_the_database_in_order_and_leak_no_connection(own_postgres, site):
    worker = site.work()
    with psycopg.connect(site.cache_url) as blocker, contextlib.closing(blocker):
        blocker.execute("LOCK billing_charge")
        sent = [(f"{customer}-{n}", f"{customer}@example.com") for n in range(5) for customer in "abcdef"]
        assert {site.post(event(*each)) for each in sent} == {202}
        wait_until(lambda: site.handlers_connections() == [("active", "Lock")] * SLOTS)
        own_postgres.crash()  # with every thread in the middle of a query
    own_postgres.start()

    wait_until(lambda: len(site.charges()) == len(sent))
    assert by_customer(charge[:2] for charge in site.charges()) == by_customer(sent)
    wait_until(lambda: {state for state, _ in site.handlers_connections()} == {"idle"})
    assert len(site.handlers_connections()) <= SLOTS
    worker.terminate()
    assert worker.exit_status() == 0


def by_customer(events):
    return sorted(events, key=lambda each: each[1])  # stable, so each customer's events keep their order


@pytest.mark.timeout(120 + EVENTS // 10)
def test_events_survive_a_rolling_restart_of_the_workers_and_a_crash_of_the_database(own_postgres, site):
    senders = 8
    events = [(f"event-{n}", f"c{n % (5 * senders)}@example.com", Decimal(n).scaleb(-2)) for n in range(EVENTS)]
    allowed = 0

    def send(share):
        """As a payment provider does: one event after another, each until it is accepted, and some of them again."""
        with site.browser() as browser:
            for n in range(share, EVENTS, senders):
                wait_until(lambda n=n: n < allowed, patience)
                for _ in range(2 if n % 7 == 0 else 1):
                    wait_until(lambda n=n: post(browser, event(*events[n])) == 202)

    def reach(fifths):
        """Wait until so many fifths are charged. The senders may be a fifth ahead, so work is left for later."""
        nonlocal allowed
        allowed = EVENTS * (fifths + 1) // 5
        with psycopg.connect(site.cache_url, autocommit=True) as watcher:
            charged = "SELECT count(*), pg_sleep(0.02) FROM billing_charge"
            wait_until(lambda: watcher.execute(charged).fetchone()[0] >= EVENTS * fifths // 5, patience)

    patience = 60 + EVENTS // 50
    old = [site.work().ready(), site.work().ready()]
    with ThreadPoolExecutor(senders) as threads:
        sending = threads.map(send, range(senders))
        for fifths, worker in enumerate(old, 1):
            site.work().ready()
            reach(fifths)
            worker.terminate()
            assert worker.exit_status() == 0
        reach(3)
        own_postgres.crash()
        own_postgres.start()
        reach(4)
        list(sending)
    reach(5)

    wait_until(lambda: site.client.statistics().runs == 0)
    assert site.client.dead_letters() == []
    assert by_customer(site.charges()) == by_customer(events)
    assert len(site.handlers_connections()) <= 2 * SLOTS
