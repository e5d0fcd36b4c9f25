"""Tasks as plain functions. Each becomes a payload class and a handler, so all that is true of those holds."""

from tplqueue_adapters.tasks._app import App
from tplqueue_adapters.tasks._handle import Handle
from tplqueue_adapters.tasks._job import TaskJob
from tplqueue_adapters.tasks._parameters import provided
from tplqueue_adapters.tasks._task import Task

__all__ = ["App", "Handle", "Task", "TaskJob", "provided"]
