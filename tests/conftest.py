import contextlib
import os
import signal

import pytest


def pytest_configure():
    """A shell starts a background command with SIGINT ignored, which tests and their processes would inherit."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Escape the lone surrogates that some tests log, since xdist cannot send them."""
    report = yield
    report.sections = [(title, text.encode(errors="backslashreplace").decode()) for title, text in report.sections]
    return report


@contextlib.contextmanager
def skipping_if_missing():
    """Skip a test whose server is not installed, unless `TPLQUEUE_TESTS_NEED_ALL` is set, as it is in CI."""
    from tests.servers import Missing  # not at the top, since core's tests run with no database driver

    try:
        yield
    except Missing as missing:
        (pytest.fail if os.environ.get("TPLQUEUE_TESTS_NEED_ALL") else pytest.skip)(str(missing))


@pytest.fixture(scope="session")
def postgres():
    """A server that tests share, and so must not crash."""
    from tests.servers import Postgres

    with skipping_if_missing(), Postgres(fsync="off", max_connections=200) as server:
        yield server


@pytest.fixture
def own_postgres():
    """A server for one test to crash."""
    from tests.servers import Postgres

    with skipping_if_missing(), Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def pgbouncer(postgres):
    """A pooler in transaction mode, before the shared server."""
    from tests.servers import PgBouncer

    with skipping_if_missing(), PgBouncer(postgres) as pooler:
        yield pooler


@pytest.fixture
def postgres_url(postgres):
    """The URL of an empty database."""
    with postgres.database() as url:
        yield url


@pytest.fixture(params=["sqlite", "postgres"])
def cache_url(request, tmp_path):
    """The URL of an empty store that other processes can reach, on each database in turn."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return f"sqlite:///{tmp_path / 'jobs.db'}"
