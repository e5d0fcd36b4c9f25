import pytest

from tests.adapters.django_backend.support import Site


def sqlite(path):
    return {"ENGINE": "django.db.backends.sqlite3", "NAME": str(path)}


def postgresql(url):
    from psycopg.conninfo import conninfo_to_dict

    where = conninfo_to_dict(url)
    names = {"NAME": "dbname", "USER": "user", "PASSWORD": "password", "HOST": "host", "PORT": "port"}
    return {"ENGINE": "django.db.backends.postgresql", **{key: where.get(name, "") for key, name in names.items()}}


@pytest.fixture
def sqlite_site(tmp_path):
    return Site(tmp_path, {"default": sqlite(tmp_path / "db.sqlite3")})


@pytest.fixture
def postgres_site(tmp_path, postgres_url):
    return Site(tmp_path, {"default": postgresql(postgres_url)})


@pytest.fixture(params=["sqlite", "postgres"])
def site(request):
    return request.getfixturevalue(f"{request.param}_site")


@pytest.fixture(params=["sqlite", "postgres"])
def outbox_site(request, tmp_path):
    """A project whose store is apart from its database."""
    site = request.getfixturevalue(f"{request.param}_site")
    site.configure(cache=f"sqlite:///{tmp_path / 'jobs.db'}")
    return site
