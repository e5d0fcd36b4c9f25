"""Use the feature of one extra, named by the argument. `installs` runs this where no other extra is installed."""

import os
import subprocess
import sys
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import ClassVar

from tplqueue import BlockingQueue, CacheQueue, Kernel, ParallelQueue, handler


@dataclass
class Double:
    payload_id: ClassVar[str] = "double/v1"
    number: int


@handler
def double(payload: Double) -> int:
    return payload.number * 2


def run_a_job(queue, *observers):
    with BlockingQueue(queue) as blocking:
        for observer in observers:
            blocking.subscribe(observer)
        assert blocking.enqueue(Double(21)).result() == 42


def in_memory(*plugins):
    return ParallelQueue("default", kernel=Kernel([double, *plugins]))


def sqlite():
    run_a_job(CacheQueue("sqlite:///jobs.db", in_memory()))


def postgres():
    run_a_job(CacheQueue(os.environ["DATABASE_URL"], in_memory()))


def xml():
    serializer = Kernel().serializer("xml")
    assert serializer.loads(serializer.dumps(Double(1), Double), Double) == Double(1)


def schedules():
    from tplqueue_adapters.schedules import Cron

    assert Cron("0 9 * * *", "Asia/Tokyo").next_after(datetime(2030, 1, 1, 5, tzinfo=UTC)).hour == 0


def cli():
    from tplqueue_adapters.cli import main

    sys.argv = ["tplqueue", "plugins"]
    main()


def dashboard():
    import socket
    import threading
    from http.client import HTTPConnection

    from tplqueue_adapters.dashboard import Dashboard

    application = Dashboard("sqlite:///jobs.db", without_token=True)

    import uvicorn

    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=uvicorn.Server(uvicorn.Config(application)).run, args=[[listener]], daemon=True).start()
    connection = HTTPConnection(*listener.getsockname(), timeout=60)
    connection.request("GET", "/")
    assert b"app.js" in connection.getresponse().read()


def django():
    from pathlib import Path

    from tplqueue_adapters.django import setup

    Path("site_settings.py").write_text(
        'DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db.sqlite3"}}\n'
        'INSTALLED_APPS = ["tplqueue_adapters.django"]\n'
        'TASKS = {"default": {"BACKEND": "tplqueue_adapters.django.Backend"}}\n'
    )
    Path("site_tasks.py").write_text(
        "try:\n    from django.tasks import task\nexcept ImportError:\n    from django_tasks import task\n"
        "@task\ndef double(number):\n    return number * 2\n"
    )
    os.environ["DJANGO_SETTINGS_MODULE"] = "site_settings"
    sys.path.insert(0, "")
    setup()

    from site_tasks import double

    result = double.enqueue(21)
    for command in (["migrate"], ["tplqueue", "worker", "site_tasks", "--until-empty"]):
        subprocess.run([sys.executable, "-m", "django", *command], check=True)
    result.refresh()
    assert result.return_value == 42


def otel():
    from tplqueue_adapters.observers import TracingMiddleware

    run_a_job(in_memory(TracingMiddleware()))


def prometheus():
    from tplqueue_adapters.observers import PrometheusObserver

    with PrometheusObserver() as metrics:
        run_a_job(in_memory(), metrics)
        labels = {"queue": "default", "name": "double/v1"}
        assert metrics.registry.get_sample_value("tplqueue_attempts_started_total", labels) == 1


if __name__ == "__main__":
    globals()[sys.argv[1]]()
