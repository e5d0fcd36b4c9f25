import contextlib

import pytest

from tplqueue import JobFailed, current_job, hookimpl
from tplqueue_adapters.tasks import App
from tplqueue_adapters.testing import Sandbox


@pytest.fixture
def app(tmp_path):
    yield (app := App(f"sqlite:///{tmp_path}/real.db"))
    app.close()


def test_a_sandbox_catches_the_enqueues_of_every_queue_until_it_is_closed(app, tmp_path):
    sent = []

    @app.task(queue="mail", delay=3600)
    def send(order: int):
        sent.append((order, current_job().queue))

    @app.task
    def place(order: int) -> int:
        send.enqueue(order)
        return order

    with Sandbox(app) as sandbox:
        handle = place.using(connection=object()).enqueue(17)
        sandbox.drain()
        assert (handle.result(0), sandbox.run(send.job(18)), sent) == (17, None, [(17, "mail"), (18, "mail")])
    assert not (tmp_path / "real.db").exists()
    assert handle.result(0) == 17
    place.enqueue(19)
    assert (tmp_path / "real.db").exists()


def test_a_sandbox_goes_by_the_apps_configuration(app, tmp_path):
    (tmp_path / "tplqueue.toml").write_text('[retry_policies.patient]\nkind = "linear"\ndelay = 600\n')

    @app.task(retry="patient", queue="mail")
    def flaky() -> int:
        return 6 // (current_job().attempt - 1)

    with Sandbox(app) as sandbox:
        assert sandbox.run(flaky.job()) == 6


def test_a_returned_graph_cannot_name_another_queue(app):
    video = app.task(payload_id="video", queue="video")(lambda: None)
    mail = app.task(payload_id="mail", queue="mail")(lambda: video.job())  # noqa: PLW0108
    with Sandbox(app) as sandbox, pytest.raises(JobFailed, match="--only"):
        sandbox.run(mail.job())


def test_the_queues_of_a_sandbox_share_one_lifespan():
    opened = []

    class Plugin:
        @hookimpl
        @contextlib.asynccontextmanager
        async def tplqueue_lifespan(self, kernel):
            yield opened.append(kernel)

    send = (app := App(plugins=[Plugin()])).task(payload_id="send", queue="mail")(lambda: None)
    with Sandbox(app) as sandbox:
        sandbox.run(send.job())
    assert opened == [sandbox.kernel]
