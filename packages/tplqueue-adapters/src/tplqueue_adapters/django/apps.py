"""The app, as `INSTALLED_APPS` finds it."""

from django.apps import AppConfig


class TplqueueConfig(AppConfig):
    name = "tplqueue_adapters.django"
    label = "tplqueue"

    def ready(self) -> None:
        from tplqueue_adapters.django._transport import wire_apps

        wire_apps()
