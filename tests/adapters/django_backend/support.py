"""A Django project for each test. Django can be set up only once, so a test's body runs in a process of its own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[3]
BACKEND = "tplqueue_adapters.django.Backend"


class Site:
    def __init__(self, folder, databases):
        self.folder = folder
        self.settings = {"DATABASES": databases}
        shutil.copytree(Path(__file__).with_name("project"), folder, dirs_exist_ok=True)

    def configure(self, **options):
        self.settings["TASKS"] = {"default": {"BACKEND": BACKEND, "QUEUES": ["default", "mail"], "OPTIONS": options}}

    def python(self, *arguments, status=0):
        env = {name: value for name, value in os.environ.items() if not name.startswith(("TPLQUEUE", "PYTEST"))}
        env |= {"DJANGO_SETTINGS_MODULE": "shop.settings", "SHOP_SETTINGS": json.dumps(self.settings)}
        env["PYTHONPATH"] = os.pathsep.join([str(self.folder), str(ROOT)])
        return python(*arguments, status=status, cwd=self.folder, env=env)

    def run(self, scenario, status=0):
        """Call a function of `shop.scenarios` in the migrated project."""
        return self.python("-m", "shop.scenarios", scenario, status=status)


def python(*arguments, status=0, **options):
    done = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, timeout=100, check=False, **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr
