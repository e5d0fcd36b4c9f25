"""The plugin that gives a worker the tasks that have been defined, Django's and those of apps. It is loaded last."""

from tplqueue_adapters.django._discovery import defined, find_tasks
from tplqueue_adapters.django._handlers import handler_of
from tplqueue_adapters.django._registry import CALLS
from tplqueue_adapters.tasks import App


class _Defined:
    def __tplqueue_plugins__(self) -> list[object]:
        find_tasks()
        apps = (app for app in defined(App) if app.cache is None)
        return [*map(handler_of, CALLS.values()), *(plugin for app in apps for plugin in app.__tplqueue_plugins__())]


tasks = _Defined()
