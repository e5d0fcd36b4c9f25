import os
from typing import Any

database: dict[str, Any]
if url := os.environ.get("DATABASE_URL"):
    from psycopg.conninfo import conninfo_to_dict

    where = conninfo_to_dict(url)
    database = {"ENGINE": "django.db.backends.postgresql", "NAME": where.pop("dbname"), "OPTIONS": where}
else:
    options = {"transaction_mode": "IMMEDIATE"}  # so that the server and the worker wait for each other's writes
    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": "billing.sqlite3", "OPTIONS": options}
DATABASES = {"default": {**database, "CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True}}

INSTALLED_APPS = ["billing", "tplqueue_adapters.django"]
TASKS = {"default": {"BACKEND": "tplqueue_adapters.django.Backend"}}

WEBHOOK_SECRET = os.environ["WEBHOOK_SECRET"]
TIME_ZONE = "Europe/Warsaw"
EMAIL_BACKEND = "django.core.mail.backends.console.EmailBackend"

ALLOWED_HOSTS = ["127.0.0.1", "localhost"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
MIDDLEWARE = ["django.middleware.common.CommonMiddleware"]
ROOT_URLCONF = "billing.views"
