import importlib

import django

_name = "django.tasks" if django.VERSION >= (6, 0) else "django_tasks"
tasks, signals, exceptions = (importlib.import_module(_name + part) for part in ("", ".signals", ".exceptions"))
task, backend = tasks.task, tasks.default_task_backend
