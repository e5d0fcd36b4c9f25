"""The documented two lines, and whatever a test adds through the environment."""

import json
import os

INSTALLED_APPS = ["shop", "tplqueue_adapters.django"]
TASKS = {"default": {"BACKEND": "tplqueue_adapters.django.Backend", "QUEUES": ["default", "mail"]}}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
ROOT_URLCONF = "shop.urls"
SECRET_KEY = "a-secret"

globals().update(json.loads(os.environ["SHOP_SETTINGS"]))
