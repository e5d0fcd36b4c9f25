import os

from psycopg.conninfo import conninfo_to_dict

_where = conninfo_to_dict(os.environ["BENCHMARK_DATABASE"])
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": _where.pop("dbname"), "OPTIONS": _where}}
DATABASES["default"]["CONN_MAX_AGE"] = 600
INSTALLED_APPS = [__package__, os.environ["BENCHMARK_BACKEND"].rpartition(".")[0]]
TASKS = {"default": {"BACKEND": os.environ["BENCHMARK_BACKEND"]}}
SECRET_KEY = "a-secret"
