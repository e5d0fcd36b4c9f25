"""The backend in a real project. Each scenario is a function in `project/shop/scenarios.py`."""

from tests.adapters.django_backend.conftest import sqlite
from tests.adapters.django_backend.support import BACKEND

CHECK = "import django.core.management; django.setup(); import shop.urls; django.core.management.call_command('check')"


def test_a_worker_runs_every_kind_of_task_and_results_and_signals_are_true(site):
    site.run("results")


def test_an_enqueue_shares_the_fate_of_its_transaction(site):
    site.run("transactions")
    assert (site.folder / "db.tplqueue.sqlite3").exists() == (site.folder / "db.sqlite3").exists()


def test_wakes_keys_follow_ups_and_cancels_hold_beside_a_live_worker(site):
    site.run("beside_a_worker")


def test_a_kill_between_commit_and_forward_loses_no_job_and_keeps_its_lane_in_order(outbox_site):
    outbox_site.run("crashes")


def test_forwarding_again_or_at_once_stores_one_run_and_a_lost_key_leads_to_its_holder(outbox_site):
    outbox_site.run("forwarding_twice")


def test_a_transaction_of_another_database_is_followed_too(site):
    site.settings["DATABASES"]["other"] = sqlite(site.folder / "other.sqlite3")
    site.run("two_databases")


def test_a_killed_postgres_connection_fails_no_job_in_any_worker_with_django(postgres_site):
    postgres_site.settings["DATABASES"]["default"]["CONN_MAX_AGE"] = 600
    postgres_site.run("killed_connections")


def test_the_command_enqueues_as_a_task_does_and_its_worker_keeps_to_the_projects_store(sqlite_site):
    sqlite_site.configure()
    sqlite_site.run("commands")


def test_a_stored_name_is_never_imported(sqlite_site):
    sqlite_site.run("stored_names")


def test_options_go_through_djangos_decorator_and_other_backends_ignore_them(sqlite_site):
    sqlite_site.run("decorator_keywords")


def test_a_misplaced_option_is_refused_with_where_it_belongs(sqlite_site):
    sqlite_site.run("mistaken_options")


def test_a_projects_tests_run_their_tasks_and_never_touch_the_real_store(site):
    site.configure(cache="sqlite:///real.db")
    site.settings["DATABASES"]["other"] = sqlite(site.folder / "other.sqlite3")
    assert "OK" in site.python("manage.py", "test", "shop.suite")
    assert " passed" in site.python("-m", "pytest", "-q", "-p", "no:asyncio", "shop/suite.py")
    assert not list(site.folder.glob("*.db")) and not list(site.folder.glob("*.tplqueue.*"))


def test_the_checks_name_what_is_wrong_and_open_no_store(sqlite_site):
    site = sqlite_site
    assert "No changes detected" in site.python("manage.py", "makemigrations", "--check", "tplqueue")
    good = dict(site.settings)
    for code, changes in {
        "E001": {"INSTALLED_APPS": ["shop"]},
        "E002": {"TASKS": {"default": {"BACKEND": BACKEND, "QUEUES": [], "OPTIONS": {"cahce": "x"}}}},
        "E003": {"DATABASES": {"default": sqlite(":memory:")}},
        "E004": {"DATABASE_ROUTERS": ["shop.mistakes.NoOutbox"]},
    }.items():
        site.settings = good | changes
        assert f"tplqueue.{code}" in site.python("-c", CHECK, status=1)
    site.configure(cache="sqlite:///jobs.db")
    site.settings["DATABASE_ROUTERS"] = []
    assert "tplqueue.E005" in site.python("-c", CHECK.replace("shop.urls", "shop.mistakes"), status=1)
    assert "no issues" in site.python("manage.py", "check")
    assert not list(site.folder.glob("*.db")) and not list(site.folder.glob("*.tplqueue.*"))
