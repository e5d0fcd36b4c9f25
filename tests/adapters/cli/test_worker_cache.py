"""Where apps enqueue under `tplqueue worker --cache`. The worker's loading runs here, and its jobs do not."""

import os
import sys
from pathlib import Path
from types import ModuleType
from unittest import mock

import pytest

from tplqueue import Client, Kernel
from tplqueue_adapters.schedules import Every
from tplqueue_adapters.tasks import App

A, B, OTHER = "sqlite:///a.db", "sqlite:///b.db", "sqlite:///other.db"


@pytest.fixture
def load(tplqueue, monkeypatch):
    """Loads a module of apps as a worker does."""
    monkeypatch.delenv("TPLQUEUE_CACHE")
    monkeypatch.setattr("tplqueue_adapters.supervisor.run_worker", lambda settings, **_: settings.load() and 0)
    monkeypatch.setitem(sys.modules, "shop", module := ModuleType("shop"))

    def run(apps, *flags, status=0):
        for number, app in enumerate(apps):
            setattr(module, f"app{number}", app)
        return tplqueue("worker", "shop", *flags, status=status)

    with mock.patch.dict(os.environ):
        yield run


def store_of(app):
    """Return the URL of the store that an app's enqueue lands in."""
    run_id = app.task(lambda: None, payload_id="probe").enqueue().id
    app.close()
    for path in Path().glob("*.db"):
        with Client(url := f"sqlite:///{path}") as client:
            if run_id in [run.id for run in client.runs("waiting")]:
                return url
    return None


@pytest.mark.parametrize(
    ("named", "configured", "flag", "expected"),
    [
        ([A], None, OTHER, [OTHER]),
        ([A, A], B, OTHER, [OTHER, OTHER]),
        ([None, A], A, OTHER, [OTHER, OTHER]),
        ([None, A], None, OTHER, [OTHER, A]),
        ([A, B], None, B, [A, B]),
        ([A], B, None, [A]),
    ],
)
def test_the_flag_replaces_one_cache_and_leaves_the_others(load, named, configured, flag, expected):
    if configured:
        os.environ["TPLQUEUE_CACHE"] = configured
    load(apps := [App(url) for url in named], *([f"--cache={flag}"] if flag else []))
    assert [store_of(app) for app in apps] == expected


def test_the_flag_replaces_a_cache_that_is_an_object(load):
    load([app := App(Kernel().cache("memory://"))], f"--cache={OTHER}")
    assert store_of(app) == OTHER


def test_the_flag_reaches_an_app_that_has_already_read_its_configuration(load):
    Path("tplqueue.toml").write_text(f'cache = "{A}"')
    app = App()
    assert app.kernel.config["cache"].endswith("a.db")
    load([app], f"--cache={OTHER}")
    assert store_of(app) == OTHER


def test_a_flag_that_could_stand_for_either_of_two_caches_is_refused(load):
    assert "different caches" in load([App(A), App(B)], f"--cache={OTHER}", status=1).stderr


def test_the_flag_is_refused_if_the_module_took_a_client_as_it_was_imported(load):
    (app := App(A)).client()
    assert "while it is imported" in load([app], f"--cache={OTHER}", status=1).stderr
    load([app], f"--cache={A}")
    app.close()


def test_a_worker_is_refused_if_it_would_run_the_schedule_of_an_app_with_another_cache(load):
    other = App(OTHER)
    other.task(lambda: None, payload_id="nightly", schedule=Every(86_400))
    assert "'nightly' has a schedule" in load([App(A), other], f"--cache={A}", status=1).stderr
    load([App(A), other], f"--cache={OTHER}")
